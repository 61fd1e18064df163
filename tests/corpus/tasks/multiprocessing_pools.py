import multiprocessing
from concurrent.futures import ProcessPoolExecutor

if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
            print(method, list(pool.map(abs, [-1, -2, -3])))
