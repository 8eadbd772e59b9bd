"""Help, and completion in a real bash."""

import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

from harness.apps import need
from perflow.cli import main

ROOT = Path(__file__).parents[2]


def commands(group=main.perflow, words=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield (*words, name), command
        if hasattr(command, "list_commands"):
            yield from commands(command, (*words, name))


def test_help_imports_no_command(user):
    said = user.execute(sys.executable, "-X", "importtime", "-m", "perflow", "--help")
    assert [line.split()[-1] for line in said.stderr.splitlines() if "perflow.cli." in line] == [
        "perflow.cli.main"
    ]
    assert "..." not in said.stdout.split("Options:")[1]


def test_the_manual_has_every_command_and_each_option_has_help():
    manual = " ".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    for words, command in commands():
        assert command.name == words[-1]
        assert " ".join(words) in manual
        options = [each for each in command.params if each.param_type_name == "option"]
        assert [each.name for each in options if not each.help] == [], words
        if len(words) > 1:
            assert not command.get_short_help_str(65).endswith("..."), words


def test_numpy_starts_no_threads_and_the_user_s_program_is_not_told_so(user):
    del user.environment["OPENBLAS_NUM_THREADS"]
    given = user.profile("env").stdout
    assert "OPENBLAS_NUM_THREADS" not in given
    assert "ARROW_DEFAULT_MEMORY_POOL" not in given
    program = """import os, perflow.imports; perflow.imports.tune_imports(); import numpy
print(len(os.listdir("/proc/self/task")))"""
    assert user.execute(sys.executable, "-c", program).stdout == "1\n"


def test_a_mistyped_command(user):
    assert "Did you mean 'report'?" in user.perflow("reprot", code=2).stderr


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("rep\t--form\tjs\t", "report --format json"),
        ("site ch\t", "site check"),
        ("diff tag:ba\tla\t", "diff tag:baseline last"),
        ("run -e cycles,l1dc\t", "run -e cycles,l1dcm"),
        ("run -e heap=e\t-- ./some_p\t", "run -e heap=exact -- ./some_program"),
    ],
)
def test_bash_completes(user, typed, completed):
    if "tag:" in typed:
        user.profile("true", spec="tag=baseline")
        user.perflow("list")
    (user.folder / "some_program").touch()
    (user.folder / "rc").write_text(
        'eval "$(perflow completion bash)"; perflow() { echo "$*" >words; exit; }; PS1=ready'
    )
    terminal, theirs = pty.openpty()
    with user.start(
        need("bash"), "--rcfile", "rc", "-i", stdin=theirs, stdout=theirs, stderr=subprocess.STDOUT
    ) as shell:
        shown = b""
        while b"ready" not in shown and select.select([terminal], [], [], 60)[0]:
            shown += os.read(terminal, 1000)
        os.write(terminal, f"perflow {typed}\n".encode())
        shell.wait(60)
    os.close(terminal), os.close(theirs)
    assert (user.folder / "words").read_text().strip() == completed
