"""The pictures that `perflow mpi -o` writes."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from perflow.analysis.mpi_tree import Line
from perflow.analysis.sources.mpi import Pair, Sizes
from perflow.analysis.units import Unit
from perflow.text import printable, size

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = {
    "messages": "#0072B2",
    "collectives": "#E69F00",
    "one_sided": "#009E73",
    "file_accesses": "#CC79A7",
}
_PALE = "#9ECAE1"
# A heat map's colours, from the least to the most.
_RAMP = np.array([(198, 219, 239), (66, 146, 198), (8, 48, 107)])
_MOST_BARS = 24
_MOST_CELLS = 512
# In pixels.
_WIDTH, _ROW, _BARS_LEFT, _BARS_WIDTH, _MAP_SIDE = 1080, 28, 330, 520, 768


class _Picture:
    def __init__(self, title: str, height: int) -> None:
        self.image = Image.new("RGB", (_WIDTH, height), "white")
        self.draw = ImageDraw.Draw(self.image)
        self.write(_WIDTH / 2, _ROW, title, "mm", 20)

    def write(self, x: float, y: float, text: str, anchor: str = "lm", points: int = 15) -> None:
        shown = (
            printable(text).encode("ascii", "backslashreplace").decode()
        )  # all that the font has
        self.draw.text((x, y), shown, "black", ImageFont.load_default(points), anchor)

    def bar(self, y: int, label: str, parts: Sequence[tuple[float, str]], figure: str) -> None:
        """Each of `parts` is a share of the longest bar, and its colour."""
        self.write(_BARS_LEFT - 10, y, label, "rm")
        x = float(_BARS_LEFT)
        for share, colour in parts:
            if share:
                self.draw.rectangle((x, y - 10, x + share * _BARS_WIDTH, y + 10), colour)
                x += share * _BARS_WIDTH
        self.write(x + 8, y, figure)


def _draw_sums(picture: _Picture, y: int, lines: list[Line], unit: Unit, what: str) -> None:
    picture.write(_BARS_LEFT, y, f"{what}, summed over ranks", points=17)
    most = max(line.sum or 0 for line in lines) or 1
    for row, line in enumerate(lines, 1):
        amount, colour = line.sum or 0, _PALE if line.depth else _COLOURS["messages"]
        figure = f"{amount / unit.size:,.2f} {unit.name}, count {line.count:,}"
        picture.bar(
            y + row * _ROW, line.label.removeprefix("|_"), [(amount / most, colour)], figure
        )


def _draw_sizes(picture: _Picture, y: int, sizes: list[Sizes]) -> None:
    picture.write(_BARS_LEFT, y, "Transfers, by size", points=17)
    kinds = [kind for kind in _COLOURS if any(getattr(row, kind) for row in sizes)]
    for place, kind in enumerate(kinds):
        x = _BARS_LEFT + 190 + 135 * place
        picture.draw.rectangle((x, y - 6, x + 12, y + 6), _COLOURS[kind])
        picture.write(x + 18, y, kind.replace("_", " "))
    totals = [sum(getattr(row, kind) for kind in kinds) for row in sizes]
    for place, (row, total) in enumerate(zip(sizes, totals, strict=True), 1):
        label = "more" if row.up_to_bytes is None else f"up to {size(row.up_to_bytes)}"
        parts = [(getattr(row, kind) / max(totals), _COLOURS[kind]) for kind in kinds]
        picture.bar(y + place * _ROW, label, parts, f"{total:,}")


def plot_traffic(
    path: Path, title: str, lines: list[Line], unit: Unit, what: str, sizes: list[Sizes]
) -> None:
    """`lines` are in bytes or seconds. Peers get bars too where there are few."""
    shown = [line for line in lines if line.depth < 2]
    if len(shown) > _MOST_BARS:
        shown = [line for line in lines if not line.depth][:_MOST_BARS]
    picture = _Picture(title, _ROW * (len(shown) + 4 + (len(sizes) + 2 if sizes else 0)))
    _draw_sums(picture, 3 * _ROW, shown, unit, what)
    if sizes:
        _draw_sizes(picture, (len(shown) + 5) * _ROW, sizes)
    picture.image.save(path, "png")


def _heat(shares: np.ndarray, width: int, height: int) -> Image.Image:
    """What is 0 stays white."""
    stops = np.linspace(0, 1, len(_RAMP))
    colours = np.stack([np.interp(shares, stops, channel) for channel in _RAMP.T], axis=-1)
    colours[shares == 0] = 255
    return Image.fromarray(colours.astype(np.uint8)).resize(
        (width, height), Image.Resampling.NEAREST
    )


def plot_matrix(path: Path, title: str, pairs: list[Pair], ranks: int, unit: Unit) -> None:
    senders, receivers, sent = np.array([(p.sender, p.receiver, p.bytes) for p in pairs]).T
    ranks = int(max(ranks, senders.max() + 1, receivers.max() + 1))
    width = math.ceil(ranks / _MOST_CELLS)
    cells = np.zeros((math.ceil(ranks / width),) * 2)
    np.add.at(cells, (senders // width, receivers // width), sent / unit.size)
    left, top, most = 130, 3 * _ROW, cells.max()
    right, bottom = left + _MAP_SIDE, top + _MAP_SIDE
    picture = _Picture(title, bottom + 3 * _ROW)
    picture.image.paste(_heat(cells / (most or 1), _MAP_SIDE, _MAP_SIDE), (left, top))
    picture.draw.rectangle((left - 1, top - 1, right, bottom), outline="black")
    for rank in range(0, ranks, 1 << max(0, (ranks - 1).bit_length() - 4)):
        offset = (rank + 0.5) / (len(cells) * width) * _MAP_SIDE
        picture.write(left - 8, top + offset, str(rank), "rm", 13)
        picture.write(left + offset, bottom + 14, str(rank), "mm", 13)
    picture.write(left - 8, top - 18, "Sending rank", "rm")
    picture.write((left + right) / 2, bottom + 44, "Receiving rank", "mm")
    scale = np.linspace(1, 0, 256, endpoint=False)[:, None]
    picture.image.paste(_heat(scale, 24, _MAP_SIDE), (right + 30, top))
    picture.write(_WIDTH - 16, top - 18, f"Sent point to point ({unit.name})", "rm")
    for share in (0, 0.25, 0.5, 0.75, 1):
        picture.write(right + 62, bottom - share * _MAP_SIDE, f"{share * most:,.2f}")
    picture.image.save(path, "png")
