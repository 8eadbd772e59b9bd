"""Spends three quarters of its CPU time in Model.heavy, and the rest in light.

split.py SECONDS [threads|fork|spawn|forkserver|asyncio|generator]
"""

import asyncio
import multiprocessing
import sys
import threading
import time


class Model:
    def heavy(self, until):
        while time.thread_time() < until:
            for _ in range(50_000): pass  # heavy's line  # fmt: skip  # noqa: E701


def light(until):
    while time.thread_time() < until:
        for _ in range(50_000): pass  # light's line  # fmt: skip  # noqa: E701


def work(seconds):
    for _ in range(2):
        Model().heavy(time.thread_time() + 0.375 * seconds)
        light(time.thread_time() + 0.125 * seconds)


def generate(seconds):
    for _ in range(2):
        yield work(seconds / 2)


async def serve(seconds):
    await asyncio.sleep(0)
    work(seconds)


async def gather(seconds):
    await asyncio.gather(serve(seconds / 2), serve(seconds / 2))


def main(seconds, way="plain"):
    if way == "plain":
        work(seconds)
    elif way == "generator":
        list(generate(seconds))
    elif way == "asyncio":
        asyncio.run(gather(seconds))
    else:
        kind = threading.Thread if way == "threads" else multiprocessing.get_context(way).Process
        workers = [kind(target=work, args=(seconds / 2,)) for _ in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()


if __name__ == "__main__":
    main(float(sys.argv[1]), *sys.argv[2:])
