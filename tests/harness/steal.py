"""A virtual machine's host may take its CPUs away, and then no program keeps its timing."""

import os
import shutil
import time
from pathlib import Path

import pytest

ATTEMPTS = 3
# Of one CPU, over a test.
HARMLESS, HOPELESS = 0.01, 0.08


def stolen_s():
    fields = Path("/proc/stat").read_text().split(maxsplit=9)
    return int(fields[8]) / os.sysconf("SC_CLK_TCK")


def meter():
    """Returns a function that gives the share of a CPU that has been stolen since."""
    began, before_s = time.monotonic(), stolen_s()
    return lambda: (stolen_s() - before_s) / (time.monotonic() - began)


def run_undisturbed(test, arguments, folder, *, is_all_timing):
    """A test that misses a figure while time is stolen starts over. It skips if much always was."""
    if (folder / "store").exists():  # a fixture made its runs, and starting over would lose them
        return test(**arguments)
    shares = []
    while True:
        stolen = meter()
        try:
            return test(**arguments)
        except AssertionError as error:
            if not is_all_timing and "±" not in str(error):
                raise
            shares.append(stolen())
            if len(shares) == ATTEMPTS and min(shares) >= HOPELESS:
                failure = str(error).partition("\n")[0]
                pytest.skip(f"the host kept taking {min(shares):.0%} of a CPU or more: {failure}")
            if len(shares) == ATTEMPTS or shares[-1] < HARMLESS:
                raise
        for name in ("store", "out"):
            shutil.rmtree(folder / name, ignore_errors=True)
