"""A pytest plugin: with --strict-skips, a test fails if it skips for a reason not listed here.

CI sets the option, so that a package which is missing cannot pass for a green run.
"""

import re

import pytest

# Each is a regular expression for the start of a reason. They are what no script can install.
ALLOWED = (
    # The processor
    "this machine cannot count ",
    "this machine samples loads",
    "this machine has a PMU",
    "this machine runs no 32-bit program",
    "it needs two CPUs",
    "its pages must be of 4 KiB",
    "it is x86-64's assembly",
    "only x86-64 can turn its clock off",
    "libpfm4 knows only its own architecture",
    # What the kernel, or a container around the tests, permits
    "this machine allows no ",
    "this machine gives no (FUSE|memory cgroup)",
    "this machine cannot make a network namespace",
    "this machine has a seccomp filter already",
    "with swap, nothing is killed",
    "(it needs|several users need|a network namespace needs) root",
    "a setuid program of another user's needs root",
    "other users cannot run this Python",
    # The scheduler
    "the host kept taking ",
    "this time, the kernel's ticks found the thread",
    # Optional inputs
    r"\.\./shared/data has no DynamoRIO traces",
    "the LULESH samples are not beside this checkout",
    "pyslurm is not installed",  # it builds only against one release of Slurm
    "conda-forge's .* is not installed",  # it needs micromamba, which PerFlow does not
    "speedscope's schema is not downloaded",  # it needs npm, which PerFlow does not
)


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips", action="store_true", help="fail on a skip that harness/skips.py lacks"
    )


def _judge(report, config):
    if report.skipped and config.getoption("strict_skips"):
        is_expected_failure = hasattr(report, "wasxfail")
        reason = "xfail" if is_expected_failure else report.longrepr[2].removeprefix("Skipped: ")
        if not any(re.match(allowed, reason) for allowed in ALLOWED):
            report.outcome = "failed"
            report.longrepr = f"It skipped for a reason that harness/skips.py lacks: {reason}"
            vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _judge((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _judge((yield), collector.config)
