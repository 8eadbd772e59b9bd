"""A pytest plugin that retries a missed timing, if the host or a daemon took the CPUs away.

A test says which of its checks depend on the clock, with `timed` or `timing`. Only those raise
TimingMiss, and only TimingMiss is retried: a crash or a wrong count fails at once.
"""

import contextlib
import inspect
import numbers
import os
import shutil
import time
from pathlib import Path

import pytest

ATTEMPTS = 3
# Shares of one CPU that the host took during a test.
HARMLESS, HOPELESS = 0.01, 0.08
# The same for the processes that ran before the tests began, such as a daemon that trims memory.
HARMLESS_DAEMONS = 0.02
_DAEMONS = [
    path for path in Path("/proc").glob("[0-9]*/stat") if path.parent.name != str(os.getpid())
]
RETRY = "timing retry"


class TimingMiss(AssertionError):
    """A figure that depends on how the program was scheduled is outside its tolerance."""


class timed:
    """Like pytest.approx, for a figure that depends on the clock."""

    __hash__ = None

    def __init__(self, expected, **tolerance):
        self.expected = expected
        self._approx = pytest.approx(expected, **tolerance)

    def __repr__(self):
        return repr(self._approx)

    def __eq__(self, actual):
        __tracebackhide__ = True
        if not isinstance(actual, numbers.Number):
            return False  # a missing figure is not a matter of timing
        if actual != self._approx:
            raise TimingMiss(f"{actual} is not {self._approx}")
        return True


@contextlib.contextmanager
def timing():
    """The assertions in this block hold only if the program had its CPUs to itself.

    A command that fails in it is still not retried: `User.execute` raises no AssertionError.
    """
    try:
        yield
    except AssertionError as error:
        raise TimingMiss(str(error)) from error


def stolen_s():
    fields = Path("/proc/stat").read_text().split(maxsplit=9)
    return int(fields[8]) / os.sysconf("SC_CLK_TCK")


def daemons_s():
    ticks = 0
    for path in _DAEMONS:
        with contextlib.suppress(OSError):
            ticks += sum(map(int, path.read_bytes().rpartition(b")")[2].split()[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


def meter(taken_s):
    """Returns a function that gives the share of a CPU that has been taken since."""
    began, before_s = time.monotonic(), taken_s()
    return lambda: (taken_s() - before_s) / (time.monotonic() - began)


def run_with_retries(test, folder, report_retry):
    """Calls `test`, again after a TimingMiss under steal. Skips if much was stolen every time."""
    if (folder / "store").exists():  # a fixture made its runs, and starting over would lose them
        return test()
    shares = []
    while True:
        stolen, by_daemons = meter(stolen_s), meter(daemons_s)
        try:
            return test()
        except TimingMiss as miss:
            shares.append(stolen())
            failure = str(miss).partition("\n")[0]
            if len(shares) == ATTEMPTS and min(shares) >= HOPELESS:
                pytest.skip(f"the host kept taking {min(shares):.0%} of a CPU or more: {failure}")
            daemons = by_daemons()
            if len(shares) == ATTEMPTS or (shares[-1] < HARMLESS and daemons < HARMLESS_DAEMONS):
                raise
            report_retry(
                f"the host took {shares[-1]:.0%} of a CPU, and daemons {daemons:.0%}: {failure}"
            )
        for name in ("store", "out"):
            shutil.rmtree(folder / name, ignore_errors=True)


def pytest_pyfunc_call(pyfuncitem):
    given = pyfuncitem.funcargs
    if "tmp_path" not in given or hasattr(pyfuncitem.obj, "hypothesis"):
        return None
    arguments = {name: given[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    run_with_retries(
        lambda: pyfuncitem.obj(**arguments),
        given["tmp_path"],
        # A property travels with the test's report, also from a worker of pytest-xdist.
        lambda reason: pyfuncitem.user_properties.append((RETRY, reason)),
    )
    return True


def pytest_terminal_summary(terminalreporter):
    retries = [
        f"RETRIED {report.nodeid}: {reason}"
        for outcome in ("passed", "failed", "skipped")
        for report in terminalreporter.getreports(outcome)
        for name, reason in getattr(report, "user_properties", ())
        if name == RETRY
    ]
    if retries:
        terminalreporter.section("timings that were missed and tried again")
        terminalreporter.write_line("\n".join(retries))
