"""The memory sampler as a library, built as the manual says and run with no `perflow run`."""

import re

import pytest

from harness.apps import ROOT, SOURCES, need
from harness.user import User, needs_event

pytestmark = needs_event("page-faults")


def build(user, compiler, source):
    need("pkg-config")
    script = f"""export PKG_CONFIG_PATH=$(perflow path pkgconfig)
        flags=$(pkg-config --cflags --libs perflow)
        {compiler} -Wall -Werror -D_GNU_SOURCE {source} -pthread $flags"""
    user.execute("sh", "-ec", script)
    return user.folder / "a.out"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(User(tmp_path_factory.mktemp("library")), "cc", SOURCES / "own_sampler.c")


def numbers(user, program, case):
    done = user.execute(program, case, code=None)
    if done.returncode == 77:
        pytest.skip("this machine samples loads")
    assert done.returncode == 0, done.stderr
    return [[int(word) for word in line.split()] for line in done.stdout.splitlines()]


def test_each_thread_s_faults_in_the_region_reach_the_callback(user, program):
    assert numbers(user, program, "region") == [[0, 1000, 1000, 1000, 0], [1000, 0]]
    assert not user.store.exists()


def test_what_a_slow_callback_loses_is_counted(user, program):
    ((seen, lost),) = numbers(user, program, "overflow")
    assert 0 < seen < 30_000 <= seen + lost < 30_020


def test_misuse_and_denial_are_errors(user, apps, program):
    user.execute(program, "misuse")
    user.execute(apps.deny_perf, program, "denied")


def test_it_works_in_a_profiled_program_too(user, program):
    user.profile(program, "misuse")


@pytest.mark.parametrize("compiler", ["cc", "c++ -xc++"])
def test_the_manual_s_example(user, compiler):
    blocks = re.findall(r"```c\n(.*?)```", (ROOT / "docs/memory.md").read_text(), re.DOTALL)
    (user.folder / "app.c").write_text(next(text for text in blocks if "sampler_start" in text))
    printed = user.execute(build(user, compiler, "app.c")).stdout
    assert re.search(r"^0x[0-9a-f]+ touched 0x[0-9a-f]+", printed, re.MULTILINE)
