"""The pictures that `perflow mpi -o` writes."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from perflow.analysis.mpi_tree import Line
from perflow.analysis.sources.mpi import Pair, Sizes
from perflow.analysis.units import Unit
from perflow.text import printable, size

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")
_MOST_BARS = 24
_MOST_CELLS = 512


def _figure(title: str, height: float) -> Figure:
    figure = Figure(figsize=(9, height), dpi=120, layout="constrained")
    figure.suptitle(printable(title), parse_math=False)
    return figure


def _draw_sums(axes: Any, lines: list[Line], unit: Unit, what: str) -> None:
    labels = [printable(line.label.removeprefix("|_")) for line in lines]
    bars = axes.barh(
        range(len(lines)),
        [(line.sum or 0) / unit.size for line in lines],
        color=[("#0072B2", "#9ECAE1")[line.depth] for line in lines],
    )
    axes.bar_label(bars, [f" {line.count:,} ×" for line in lines], fontsize=8)  # noqa: RUF001
    axes.set_yticks(range(len(lines)), labels, parse_math=False)
    axes.invert_yaxis()
    axes.margins(x=0.12, y=0.02)
    axes.set_xlabel(f"{what}, summed over ranks ({unit.name})")


def _draw_sizes(axes: Any, sizes: list[Sizes]) -> None:
    labels = ["more" if row.up_to_bytes is None else size(row.up_to_bytes) for row in sizes]
    below = np.zeros(len(sizes))
    for name, colour in zip(
        ("messages", "collectives", "one_sided", "file_accesses"), _COLOURS, strict=True
    ):
        if any(counts := [getattr(row, name) for row in sizes]):
            axes.bar(labels, counts, bottom=below, color=colour, label=name.replace("_", " "))
            below += counts
    axes.set(xlabel="Size, up to", ylabel="Transfers")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.tick_params("x", rotation=90 * (len(sizes) > 8))
    axes.legend(frameon=False)


def plot_traffic(
    path: Path, title: str, lines: list[Line], unit: Unit, what: str, sizes: list[Sizes]
) -> None:
    """`lines` are in bytes or seconds. Peers get bars too where there are few."""
    shown = [line for line in lines if line.depth < 2]
    if len(shown) > _MOST_BARS:
        shown = [line for line in lines if not line.depth][:_MOST_BARS]
    heights = [1 + 0.25 * len(shown), *([2.6] if sizes else [])]
    figure = _figure(title, sum(heights) + 0.5)
    panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    _draw_sums(panels[0], shown, unit, what)
    if sizes:
        _draw_sizes(panels[1], sizes)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, format="png")


def plot_matrix(path: Path, title: str, pairs: list[Pair], ranks: int, unit: Unit) -> None:
    senders, receivers, sent = np.array([(p.sender, p.receiver, p.bytes) for p in pairs]).T
    ranks = int(max(ranks, senders.max() + 1, receivers.max() + 1))
    width = math.ceil(ranks / _MOST_CELLS)
    cells = np.zeros((math.ceil(ranks / width),) * 2)
    np.add.at(cells, (senders // width, receivers // width), sent / unit.size)
    figure = _figure(title, 7.5)
    axes = figure.subplots()
    end = len(cells) * width - 0.5
    image = axes.imshow(
        np.where(cells > 0, cells, np.nan),
        extent=(-0.5, end, end, -0.5),
        vmin=0,
        interpolation="nearest",
    )
    axes.set(xlabel="Receiving rank", ylabel="Sending rank")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    figure.colorbar(image, label=f"Sent point to point ({unit.name})")
    figure.savefig(path, format="png")
