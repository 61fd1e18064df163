import queue
import threading
from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(64) as pool:
    barrier = threading.Barrier(64)
    print(sorted(pool.map(lambda _: barrier.wait(), range(64)))[-1])
mailbox = queue.Queue()
threading.Timer(0.01, mailbox.put, ["timer"]).start()
print(mailbox.get())
