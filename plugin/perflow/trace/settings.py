"""The settings of a trace's analysis, and their limits."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from perflow.errors import UsageError

TOOLS = ("counts", "reuse", "cache", "schedule", "opcodes", "branches", "sharing")
# A line with fewer contended accesses is left out: handing data to another thread takes a few.
LEAST_SHARED_ACCESSES = 100
MOST_WORKERS = 1024
MOST_WAYS = 1024
MOST_L1_LINES = 1 << 18
MOST_LL_LINES = 1 << 26
_LINE_SIZES = [1 << bits for bits in range(2, 13)]
_GEOMETRY = re.compile(
    r"([0-9]{1,12}(?:\.[0-9]{1,6})?) *([kmg]?)(?:i?b)? *, *([0-9]{1,9})(?: *, *([0-9]{1,9}))?"
)


@dataclass(frozen=True)
class Geometry:
    size_bytes: int
    ways: int

    def sets(self, line_bytes: int) -> int:
        return self.size_bytes // (self.ways * line_bytes)


@dataclass(frozen=True)
class AnalysisSettings:
    """With `on_cores`, each worker is a simulated core. Simulated time is in instructions."""

    tools: tuple[str, ...] = ("counts",)
    workers: int = 1
    on_cores: bool = False
    quantum: int = 10_000_000
    max_load_imbalance: float = 2.5
    block_threshold_us: int = 600
    block_scale: int = 100
    max_block: int = 2_500_000
    line_bytes: int = 64
    l1i: Geometry = Geometry(32 << 10, 8)
    l1d: Geometry = Geometry(32 << 10, 8)
    ll: Geometry = Geometry(8 << 20, 16)

    def __post_init__(self) -> None:
        ratio = self.max_load_imbalance
        if not (ratio == 0 or (math.isfinite(ratio) and ratio >= 1)):
            raise UsageError(
                f"--max-load-imbalance is {ratio:g}. Give a ratio of 1 or more, or 0 for no limit."
            )
        if self.line_bytes not in _LINE_SIZES:
            raise UsageError(
                f"a line of {self.line_bytes} bytes is not possible. "
                f"Give a power of two from {_LINE_SIZES[0]} to {_LINE_SIZES[-1]}."
            )
        if "cache" in self.tools:
            self._check("--l1i", self.l1i, MOST_L1_LINES)
            self._check("--l1d", self.l1d, MOST_L1_LINES)
            self._check("--ll", self.ll, MOST_LL_LINES)

    def _check(self, option: str, cache: Geometry, most_lines: int) -> None:
        if not 1 <= cache.ways <= MOST_WAYS:
            raise UsageError(f"{option} has {cache.ways} ways. Give 1 to {MOST_WAYS:,}.")
        if cache.size_bytes > most_lines * self.line_bytes:
            raise UsageError(
                f"{option} has more than {most_lines:,} lines. "
                f"Give {most_lines * self.line_bytes >> 20:,}M or less."
            )
        if not cache.size_bytes or cache.size_bytes % (cache.ways * self.line_bytes):
            raise UsageError(
                f"{option} is {cache.size_bytes:,} bytes, which is no whole number of sets of "
                f"{cache.ways} lines. Give a multiple of {cache.ways * self.line_bytes:,}."
            )


@dataclass(frozen=True)
class Extent:
    """How much of a running program is traced. Records are instructions, loads and stores."""

    most_records: int = 100_000_000
    skipped_records: int = 0
    region: str | None = None
    has_children: bool = True
    stops_at_limit: bool = False


def parse_tools(words: Iterable[str]) -> tuple[str, ...]:
    names = {name.strip().lower() for word in words for name in word.split(",")}
    if unknown := sorted(names - {*TOOLS, "all"}):
        raise UsageError(f'there is no tool "{unknown[0]}". Choose from {", ".join(TOOLS)}.')
    return tuple(tool for tool in TOOLS if {tool, "all"} & names) or AnalysisSettings.tools


def parse_caches(texts: dict[str, str], line_bytes: int | None) -> tuple[dict[str, Geometry], int]:
    """Each is SIZE,WAYS, or as Cachegrind takes it, SIZE,WAYS,LINE. Also returns the line size."""
    caches, lines = {}, {line_bytes} if line_bytes is not None else set()
    for name, text in texts.items():
        if not (match := _GEOMETRY.fullmatch(text.strip().lower())):
            raise UsageError(f'--{name} is "{text}". Give a size and ways, such as 32K,8.')
        unit = 1024 ** " kmg".index(match[2] or " ")
        caches[name] = Geometry(round(float(match[1]) * unit), int(match[3]))
        lines |= {int(match[4])} if match[4] else set()
    if len(lines) > 1:
        sizes = " and ".join(map(str, sorted(lines)))
        raise UsageError(f"lines of {sizes} bytes are asked for. Give all caches one line size.")
    return caches, lines.pop() if lines else AnalysisSettings.line_bytes
