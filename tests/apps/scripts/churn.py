"""Calls, threads, forks and code come and go for some seconds. Daemon threads run as it exits."""

import gc
import hashlib
import os
import sys
import threading
import time

DATA = bytes(1 << 16)


class Node:
    def __init__(self, depth):
        self.children = [Node(depth - 1) for _ in range(2)] if depth else []
        self.cycle = self

    def __iter__(self):
        yield self
        for child in self.children:
            yield from child


def descend(depth):
    return descend(depth - 1) + 1 if depth else len(hashlib.sha256(DATA).digest())


def stir():
    scope = {"Node": Node}
    exec("def made():\n    return sum(1 for _ in Node(5))", scope)
    try:
        sorted(range(50), key=lambda n: 1 / (n - 49))
    except ZeroDivisionError:
        return scope["made"]() + descend(300)


def forever():
    while True:
        stir()


end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    threads = [threading.Thread(target=lambda: [stir() for _ in range(20)]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if not (child := os.fork()):
        stir()
        os.execv(sys.executable, [sys.executable, "-S", "-c", "sum(range(10000))"])
    assert os.waitpid(child, 0)[1] == 0
    gc.collect()
for _ in range(3):
    threading.Thread(target=forever, daemon=True).start()
time.sleep(0.02)
print("done")
