"""The report's tables of GPUs, and of what the host ran while they were idle."""

from collections.abc import Callable

from perflow.analysis.report import Report
from perflow.analysis.sources.gpus import Gpu, GpuSection, IdleCause
from perflow.render.table import Table
from perflow.render.verdict import member_noun
from perflow.symbols.names import short_name
from perflow.tables.sources.gpus import BETWEEN, END, START
from perflow.text import count, list_ranks, percent, seconds, size

_MOST_ROWS = 16
_WHEN = {START: "before its first use", BETWEEN: "between uses", END: "after its last use"}
_ACTIVITIES = {None: "compute", "mpi": "MPI", "io": "I/O"}


def _share(fraction: float | None) -> str:
    return "" if fraction is None else percent(fraction, 1)


def _memory(gpu: Gpu) -> str:
    if gpu.peak_memory_bytes is None:
        return ""
    return size(gpu.peak_memory_bytes) + (
        f" of {size(gpu.memory_bytes)}" if gpu.memory_bytes else ""
    )


def _model(gpu: Gpu) -> str:
    marks = ["shared"] if gpu.is_shared else []
    marks += ["never used"] if gpu.is_used is False else []
    return " ".join([gpu.model or gpu.uuid, *(f"({mark})" for mark in marks)])


def _gpu_table(report: Report, gpus: list[Gpu]) -> Table:
    title = "GPUs"
    if len(gpus) > _MOST_ROWS:
        title = f"The least and the most busy of its {len(gpus):,} GPUs"
        gpus = sorted(gpus, key=lambda gpu: gpu.busy_fraction or 0)
        gpus = gpus[: _MOST_ROWS // 2] + gpus[-_MOST_ROWS // 2 :]
    cells: dict[str, Callable[[Gpu], str]] = {
        "BUSY": lambda gpu: _share(gpu.busy_fraction),
        "SMS": lambda gpu: _share(gpu.sm_fraction),
        "TENSOR": lambda gpu: _share(gpu.tensor_fraction),
        "THROTTLED": lambda gpu: _share(gpu.throttled_fraction or None),
        "MEMORY": _memory,
        "POWER": lambda gpu: "" if gpu.power_w is None else f"{gpu.power_w:,.0f} W",
        "ENERGY": lambda gpu: "" if gpu.energy_j is None else _energy(gpu.energy_j),
        f"{member_noun(report).upper()}S": lambda gpu: (
            list_ranks(gpu.ranks) if gpu.ranks and report.run.ranks > 1 else ""
        ),
    }
    shown = [name for name, cell in cells.items() if any(map(cell, gpus))]
    rows = [[g.host, str(g.gpu), *(cells[name](g) for name in shown), _model(g)] for g in gpus]
    last = 2 + len(shown)
    return Table(title, ["NODE", "GPU", *shown, "MODEL"], rows, range(1, last), [last], leads=True)


def _energy(joules: float) -> str:
    text = count(joules)
    return f"{text}J" if text[-1].isalpha() else f"{text} J"


def _idle_table(causes: list[IdleCause], held_s: float) -> Table:
    rows = [
        [
            seconds(each.idle_s),
            percent(each.idle_s, held_s),
            _WHEN[each.phase],
            _ACTIVITIES.get(each.activity, each.activity or "") if each.function else "",
            short_name(each.function or "(no stack)"),
        ]
        for each in causes
        if each.idle_s >= held_s / 100
    ]
    columns = ["IDLE", "OF GPU TIME", "WHEN", "IN", "FUNCTION"]
    return Table("What the host ran while a GPU was idle", columns, rows, [0, 1], [4], leads=True)


def report_tables(report: Report, *, is_page: bool) -> list[Table]:
    section = report.section(GpuSection)
    if not section.gpus:
        return []
    held_s = sum(bool(gpu.is_used) for gpu in section.gpus) * (report.run.elapsed_s or 0)
    return [_gpu_table(report, section.gpus), _idle_table(section.gpu_idle, held_s)]
