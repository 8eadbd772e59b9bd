"""Makes functions with exec, all at the same addresses. Each one's caller shows its parity."""

import sys
import time

TEXT = """def made_{0:05}():
    for _ in range(20_000): pass
"""


def even(function):
    function()


def odd(function):
    function()


number = 0
while time.thread_time() < float(sys.argv[1]):
    scope = {}
    exec(TEXT.format(number), scope)
    (odd if number % 2 else even)(scope.pop(f"made_{number:05}"))
    number += 1
