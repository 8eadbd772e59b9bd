"""troubles.py KIND SECONDS plants one trouble in a function named planted."""

import gc
import sys
import threading
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(5000))


def planted(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(50_000): pass  # the planted line  # fmt: skip  # noqa: E701
    return seconds


def gil(seconds):
    threads = [threading.Thread(target=planted, args=(seconds / 3,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def garbage(seconds):
    def planted():
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            gc.collect()

    kept = [[] for _ in range(200_000)]
    planted()
    return kept


def imports(seconds):
    sys.path.insert(0, "lib/site-packages")
    __import__("sluggish")


def starved(seconds, consumes=True):
    import multiprocessing

    with multiprocessing.get_context("fork").Pool(1) as pool:
        for _ in pool.imap(planted, [seconds / 20] * 20):
            spin(seconds / 100 * consumes)


def pool(seconds):
    starved(seconds, consumes=False)


def multiply(seconds):
    import numpy

    matrix, end = numpy.ones((400, 400)), time.monotonic() + seconds
    while time.monotonic() < end:
        matrix @ matrix  # the multiplying line


def blas_threads(seconds):
    import multiprocessing
    import os

    workers = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("spawn").Pool(workers) as pool:
        pool.map(multiply, [seconds] * workers, 1)


def sleep(seconds):
    def planted():
        time.sleep(seconds)  # the sleeping line

    planted()


def allocate(_):
    return [bytearray(1 << 20) for _ in range(50)]  # the allocating line


if __name__ == "__main__":
    globals()[sys.argv[1]](float(sys.argv[2]))
