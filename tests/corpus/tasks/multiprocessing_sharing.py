from multiprocessing import Manager, Process, Value
from multiprocessing.shared_memory import SharedMemory


def work(results, counter, memory):
    results["answer"] = 42
    with counter.get_lock():
        counter.value += 1
    memory.buf[:2] = b"hi"


if __name__ == "__main__":
    memory = SharedMemory(create=True, size=16)
    with Manager() as manager:
        results, counter = manager.dict(), Value("i", 0)
        child = Process(target=work, args=(results, counter, memory))
        child.start()
        child.join()
        print(dict(results), counter.value, bytes(memory.buf[:2]))
    memory.close()
    memory.unlink()
