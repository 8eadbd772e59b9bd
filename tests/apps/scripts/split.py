"""Spends three quarters of its CPU time in Model.heavy, and the rest in light.

split.py SECONDS [threads|fork|spawn|forkserver|asyncio|generator|greenlet]
"""

import sys
import threading
import time
from importlib import import_module  # each import takes time that is in neither function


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
    await import_module("asyncio").sleep(0)
    work(seconds)


async def gather(seconds):
    await import_module("asyncio").gather(serve(seconds / 2), serve(seconds / 2))


def main(seconds, way="plain"):
    if way == "plain":
        work(seconds)
    elif way == "generator":
        list(generate(seconds))
    elif way == "greenlet":
        import_module("greenlet").greenlet(work).switch(seconds)
    elif way == "asyncio":
        import_module("asyncio").run(gather(seconds))
    else:
        kind = (
            threading.Thread
            if way == "threads"
            else import_module("multiprocessing").get_context(way).Process
        )
        workers = [kind(target=work, args=(seconds / 2,)) for _ in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()


if __name__ == "__main__":
    main(float(sys.argv[1]), *sys.argv[2:])
