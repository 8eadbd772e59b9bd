"""A script's slowest lines, what its time was spent on, and how well its frames could be read."""

from dataclasses import dataclass, field

from perflow.analysis.query import Connection, fetch
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope
from perflow.analysis.section import ReportSection

LANGUAGE_NAMES = {"python": "Python", "r": "R", "java": "Java"}
_SUPPORTED = {"python": "CPython 3.8 to 3.15", "r": "R 4", "java": "HotSpot 11 to 22"}
_NOTABLY_UNREAD = 0.05


@dataclass(frozen=True)
class Seconds:
    """Summed over all threads and ranks. docs/schema.md has their meanings, under script_lines."""

    script_s: float
    native_s: float
    import_s: float
    garbage_s: float
    compile_s: float
    system_s: float
    blocked_s: float

    @property
    def running_s(self) -> float:
        own_s = self.script_s + self.import_s + self.garbage_s + self.compile_s
        return own_s + self.native_s + self.system_s


@dataclass(frozen=True)
class ScriptLine(Seconds):
    function: str
    module: str
    file: str | None
    line: int | None
    language: str


@dataclass(frozen=True)
class ScriptTime(Seconds):
    gil_s: float | None
    outside_s: float  # of running_s, in stacks that have no frame of the script


@dataclass(frozen=True)
class Interpreter:
    language: str
    version: str | None
    supported: bool
    stacks: int
    unread: int

    @property
    def note(self) -> str | None:
        name = " ".join(filter(None, (LANGUAGE_NAMES.get(self.language), self.version)))
        if not self.supported:
            return (
                f"This build of {name} is not one that PerFlow can read, so {self.stacks:,} stacks "
                f"have only native frames. It reads {_SUPPORTED.get(self.language)}."
            )
        if self.unread <= max(10, _NOTABLY_UNREAD * self.stacks):
            return None
        return (
            f"{self.unread:,} of {self.stacks:,} stacks in {name} have only native frames. They "
            "changed before they could be read, or found the spool full."
        )


@dataclass(frozen=True)
class InterpreterSection(ReportSection):
    interpreters: list[Interpreter] = field(default_factory=list)
    script_time: ScriptTime | None = None
    script_lines: list[ScriptLine] = field(default_factory=list)

    def notes(self, run: Run) -> list[str]:
        if run.interpreter and run.interpreter != "julia" and run.cpu_s and not self.interpreters:
            return [
                f"Only native frames are shown: {run.interpreter}'s own functions and compiled "
                "libraries, not the functions of the program that it interprets."
            ]
        return [note for each in self.interpreters if (note := each.note)]


def report_section(connection: Connection, scope: Scope, top: int) -> InterpreterSection:
    interpreters = fetch(connection, Interpreter, "interpreters", **vars(scope))
    if not interpreters or not scope.is_whole:  # lines are stored for the run as a whole
        return InterpreterSection(interpreters)
    return InterpreterSection(
        interpreters,
        next(iter(fetch(connection, ScriptTime, "script_time", run=scope.run)), None),
        fetch(connection, ScriptLine, "script_lines", run=scope.run, top=top),
    )
