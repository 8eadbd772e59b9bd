"""The three views of `perflow mpi`, each as text, as data and as a picture."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from perflow.analysis.mpi_tree import METRICS, Line
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope
from perflow.analysis.sources.mpi import CallTime, Pair, Sizes, Wait, Waiting
from perflow.analysis.units import Display
from perflow.render.data import print_json
from perflow.render.mpi import print_matrix, print_sizes, print_tree, with_unit
from perflow.render.report import print_title, title_of
from perflow.render.sources.mpi import call_table, wait_tables
from perflow.render.terminal import say, show


@dataclass(frozen=True)
class View(ABC):
    record: ClassVar[type]

    run: Run
    scope: Scope
    display: Display
    notes: list[str]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def records(self) -> Sequence[object]:
        """The rows of its CSV."""

    @abstractmethod
    def _data(self) -> dict[str, object]: ...

    @abstractmethod
    def _print(self, *, whole: bool) -> None: ...

    def _plot(self, path: Path) -> bool:
        return False

    def print_data(self) -> None:
        print_json({"run_id": self.run.run_id, **self._data(), "notes": self.notes})

    def print_text(self, *, whole: bool = False) -> None:
        print_title(self.run, self.scope)
        self._print(whole=whole)
        if self.notes:
            print()
        for note in self.notes:
            say(note, "yellow")

    def save(self, folder: Path) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        text, data, plot = (folder / f"{self.name}.{suffix}" for suffix in ("txt", "json", "png"))
        with open(text, "w", encoding="utf-8") as file, redirect_stdout(file):
            self.print_text(whole=True)
        with open(data, "w", encoding="utf-8") as file, redirect_stdout(file):
            self.print_data()
        return [text, data, plot] if self._plot(plot) else [text, data]


@dataclass(frozen=True)
class TrafficView(View):
    record: ClassVar[type] = Line

    metric: str
    top: int
    lines: list[Line]  # in bytes or seconds
    calls: list[CallTime]
    sizes: list[Sizes]
    waiting: Waiting

    @property
    def name(self) -> str:
        return METRICS[self.metric]

    def records(self) -> list[Line]:
        """Programs get no unit that was not asked for."""
        unit = self.display.memory if self.metric == "bytes" else self.display.timing
        return [line.in_unit(unit) for line in self.lines] if unit else self.lines

    def _data(self) -> dict[str, object]:
        data = {"tree": self.records(), "calls": self.calls, "sizes": self.sizes}
        return data | vars(self.waiting)

    def _print(self, *, whole: bool) -> None:
        display = self.display
        unit_for = display.memory_for if self.metric == "bytes" else display.timing_for
        units = {line.call: unit_for(line.mean or 0) for line in self.lines if not line.depth}
        if lines := [line.in_unit(units[line.call]) for line in self.lines]:
            print()
            print_tree(lines, display.precision, None if whole else self.top)
        time = with_unit(display.timing_for, display.precision)
        volume = with_unit(display.memory_for, display.precision)
        calls = call_table(self.calls, self.run.elapsed_s, time, volume)
        show(replace(calls, title="Time in each call"))
        print_sizes(self.sizes)
        for table in wait_tables(self.waiting, time):
            show(table)

    def _plot(self, path: Path) -> bool:
        from perflow.render.plots import plot_traffic

        if not self.lines:
            return False
        most = max(line.sum or 0 for line in self.lines)
        if self.metric == "bytes":
            unit, what = self.display.memory_for(most), "Data"
        else:
            unit, what = self.display.timing_for(most), "Time"
        plot_traffic(path, title_of(self.run, self.scope), self.lines, unit, what, self.sizes)
        return True


@dataclass(frozen=True)
class MatrixView(View):
    record: ClassVar[type] = Pair

    pairs: list[Pair]

    @property
    def name(self) -> str:
        return "mpi_matrix"

    def records(self) -> list[Pair]:
        return self.pairs

    def _data(self) -> dict[str, object]:
        return {"matrix": self.pairs}

    def _print(self, *, whole: bool) -> None:
        if self.pairs:
            print_matrix(self.pairs, self.run.ranks, self.display)
        else:
            say("No point-to-point message is recorded.")

    def _plot(self, path: Path) -> bool:
        from perflow.render.plots import plot_matrix

        if self.pairs:
            unit = self.display.memory_for(max(pair.bytes for pair in self.pairs))
            plot_matrix(path, title_of(self.run, self.scope), self.pairs, self.run.ranks, unit)
        return bool(self.pairs)


@dataclass(frozen=True)
class WaitsView(View):
    record: ClassVar[type] = Wait

    waiting: Waiting

    @property
    def name(self) -> str:
        return "mpi_waits"

    def records(self) -> list[Wait]:
        return self.waiting.waits

    def _data(self) -> dict[str, object]:
        return vars(self.waiting)

    def _print(self, *, whole: bool) -> None:
        time = with_unit(self.display.timing_for, self.display.precision)
        for table in wait_tables(self.waiting, time):
            show(table)
        if not self.waiting.waits:
            say("No wait is recorded. A run has them with --perflow=waits.")
