"""Names a process's application: its executable, or the script that an interpreter runs."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

_INTERPRETER = re.compile(r"(python|pypy|R|julia|java)(?:[\d.]+[a-z]*)?")
_LOADER = re.compile(r"ld(-[\w.-]+)?\.so[.\d]*")
# Their options that take the next argument as a value.
_TAKES_VALUE = {
    "python": {"-W", "-X", "--check-hash-based-pycs"},
    "julia": {"-t", "--threads", "-p", "--procs", "-J", "--sysimage", "-L", "--load", "-C"},
    "java": {
        "-cp",
        "-classpath",
        "--class-path",
        "-p",
        "--module-path",
        "--add-modules",
        "--add-opens",
    },
}
_NAMES_PROGRAM = {"python": ("-m",), "R": ("-f", "--file"), "java": ("-jar", "-m", "--module")}
_GIVES_CODE = {"python": ("-c", "-"), "R": ("-e", "--args"), "julia": ("-e", "-E", "--eval")}
# Interpreters that a run is not named after, with the flags that make them take no script.
_SCRIPT_RUNNERS = {
    r"(ba|da|z|k|t?c)?sh": "cs",
    r"(perl|ruby|node|lua|tclsh|octave|Rscript)[\d.]*": "eEp",
}
# What libraries start to do a script's work. Most start an interpreter with no script at all.
_WORKER = re.compile(
    r"(\w+\.)*(loky\.backend|multiprocessing)\.\w+|pyspark\.(daemon|worker)|(default|setup)_worker\.py"
)


@dataclass(frozen=True)
class App:
    name: str
    interpreter: str | None

    @property
    def may_be_worker(self) -> bool:
        return bool(self.interpreter) and any(
            pattern.fullmatch(self.name) for pattern in (_INTERPRETER, _WORKER)
        )


def _program(interpreter: str, arguments: list[str]) -> str | None:
    """The script, module, jar or class that an interpreter was asked to run."""
    rest = iter(arguments)
    for argument in rest:
        if interpreter == "python" and (
            packed := re.fullmatch(r"-[BbdEIiOPqSsuv]*([cm])(.*)", argument)
        ):
            argument = f"-m={packed[2]}".removesuffix("=") if packed[1] == "m" else "-c"
        option, _, value = argument.partition("=")
        if option in _NAMES_PROGRAM.get(interpreter, ()):
            program = value or next(rest, "")
            if program != "mpi4py":  # it only runs the program that follows
                return os.path.basename(program) or None
        elif option in _GIVES_CODE.get(interpreter, ()):
            return None
        elif argument in _TAKES_VALUE.get(interpreter, ()):
            next(rest, None)
        elif not argument.startswith(("-", "@")) and interpreter != "R":
            return os.path.basename(argument.rstrip("/")) or None
    return None


def app_of(exe: str, arguments: list[str]) -> App:
    name = os.path.basename(exe)
    if not (match := _INTERPRETER.fullmatch(name)):
        return App(name, None)
    interpreter = "python" if match[1] == "pypy" else match[1]
    return App(_program(interpreter, arguments[1:]) or name, interpreter)


def shell_script(name: str, arguments: Sequence[str]) -> str | None:
    """The name of the script that a shell, or an interpreter like one, was asked to run."""
    for runner, flags in _SCRIPT_RUNNERS.items():
        for argument in arguments[1:] if re.fullmatch(runner, name) else ():
            if not re.fullmatch(rf"-[^\W{flags}]+|--(login|norc|noprofile|vanilla)", argument):
                is_path = re.fullmatch(r"[\w./+][\w./+-]*", argument)
                return os.path.basename(argument) if is_path else None
    return None


def without_loader(exe: str | None, arguments: list[str]) -> tuple[str | None, list[str]]:
    """For a program that was started as `ld.so [OPTION]... PROGRAM`, its own."""
    place = 1
    while place < len(arguments) and arguments[place].startswith("--"):
        place += 1 if arguments[place] in ("--inhibit-cache", "--") else 2
    if place < len(arguments) and _LOADER.fullmatch(os.path.basename(exe or "")):
        return arguments[place], arguments[place:]
    return exe, arguments
