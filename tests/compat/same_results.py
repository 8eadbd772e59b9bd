"""Other projects' tests give the same results with PerFlow as without it.

They take many minutes, so only scripts/compat runs them.
"""

import re
from xml.etree import ElementTree

import pytest

from harness.apps import need

# The defaults; and the highest rate, with the wrappers of files and of the heap.
SPECS = "", "freq=10000,io,heap"
CPYTHON_SUITES = (
    *("test_signal", "test_threadsignals", "test_eintr", "test_faulthandler"),
    *("test_threading", "test_thread", "test_threading_local"),
    *("test_subprocess", "test_fork1", "test_wait4", "test_resource"),
    *("test_select", "test_selectors", "test_poll", "test_epoll"),
)
# Those that touch only their own processes and temporary files. The others use devices or the
# network, change the machine's settings, or take all of its memory.
STRESSORS = """
    alarm atomic bad-altstack context dup dynlib eventfd exit-group fifo flock fork fp-error
    funccall futex itimer longjmp malloc membarrier mmap mmapfixed mprotect mremap munmap mutex
    nanosleep personality pipe pkey poll priv-instr pthread ptrace regs rlimit rseq seccomp sem
    session sigabrt sigchld sigfd sigfpe sigio signal signest sigpending sigpipe sigq sigrt sigsegv
    sigsuspend sigtrap sleep stackmmap switch timer timerfd tsc userfaultfd usersyscall vdso vecfp
    vfork wait yield zombie""".split()  # noqa: SIM905


def assert_same(user, outcome):
    """`outcome` runs the program by the function that it is given, and sums up its result."""
    plain = outcome(user.execute)
    for spec in SPECS:
        profiled = outcome(lambda *words, spec=spec, **how: user.profile(*words, spec=spec, **how))
        assert profiled == plain, f"with SPEC {spec!r}"
    assert user.value("select count(*) from runs where cpu_s is not null") == len(SPECS)


@pytest.mark.parametrize("suite", CPYTHON_SUITES)
def test_cpython(user, suite):
    def outcome(run):
        command = "/usr/bin/python3", "-B", "-m", "test", "--junit-xml=results.xml", suite
        result = run(*command, code=None, timeout=900)
        cases = ElementTree.parse(user.folder / "results.xml").iter("testcase")
        verdicts = "failure", "error", "skipped"
        results = {
            case.get("name"): [part.tag for part in case if part.tag in verdicts] for case in cases
        }
        (user.folder / "results.xml").unlink()
        assert results, result.stdout
        return results | {"exit code": result.returncode}

    assert_same(user, outcome)


@pytest.mark.parametrize("stressor", STRESSORS)
def test_stress_ng(user, stressor):
    def outcome(run):
        options = f"--{stressor}=1", "--timeout=2", "--verify", "--temp-path=tmp"
        result = run(need("stress-ng"), *options, code=None)
        said = result.stdout + result.stderr
        complaints = re.findall(r"(?m)^stress-ng: (fail|error|warn):", said)
        return result.returncode, sorted(set(complaints)), " successful run" in said

    assert_same(user, outcome)
