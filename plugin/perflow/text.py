"""Numbers and users' text, as a terminal or a spreadsheet should show them."""

import re
import signal
from collections.abc import Iterable
from datetime import datetime

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """A job's name or a symbol must not be able to steer the terminal."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_text(cell: str) -> str:
    """So that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def seconds(value: float | None) -> str:
    if value is None:
        return "?"
    if value < 600:
        return f"{value:.2f} s" if abs(value) >= 0.1 else f"{value:z.3f} s"
    minutes, rest = divmod(round(value), 60)
    return (
        f"{minutes} min {rest:02} s"
        if minutes < 60
        else f"{minutes // 60:,} h {minutes % 60:02} min"
    )


def hours(value: float | None) -> str:
    """Such as of cores or GPUs, without the unit. Only none at all reads as 0."""
    if value is None:
        return "?"
    if value >= 9.95 or value <= 0:
        return f"{value:z,.0f}"
    return f"{value:.2g}" if value >= 1e-4 else "under 0.0001"


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:z.1f} %" if whole else ""


def bar(part: float, whole: float, width: int = 30) -> str:
    return "#" * round(width * min(1, part / whole)) if whole > 0 else ""


def format_cpus(cpus: Iterable[int]) -> str | None:
    """0-3,8, as the kernel writes a list of CPUs."""
    spans: list[list[int]] = []
    for cpu in sorted(set(cpus)):
        if spans and cpu == spans[-1][1] + 1:
            spans[-1][1] = cpu
        else:
            spans.append([cpu, cpu])
    return ",".join(f"{a}-{b}" if b > a else str(a) for a, b in spans) or None


def parse_cpus(text: str | None) -> frozenset[int]:
    """What format_cpus was given."""
    spans = (span.split("-") for span in text.split(",")) if text else ()
    return frozenset(cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1))


def list_ranks(ranks: Iterable[int], most: int = 6) -> str:
    ranks = set(ranks)
    spans = (format_cpus(ranks) or "").split(",")
    return ",".join(spans[:most]) + (f" and others ({len(ranks)} in all)" if spans[most:] else "")


def name_ranks(ranks: Iterable[int]) -> str:
    """rank 3, or ranks 0-3,8."""
    ranks = set(ranks)
    return f"{'ranks' if len(ranks) > 1 else 'rank'} {list_ranks(ranks)}"


def _scaled(value: float, base: int, prefixes: tuple[str, ...]) -> str:
    for prefix in prefixes:
        if value < 999.5 or prefix == prefixes[-1]:
            break
        value /= base
    return (
        f"{value:.0f} {prefix}".rstrip()
        if value >= 100 or prefix == prefixes[0]
        else f"{value:#.3g} {prefix}"
    )


def count(value: float) -> str:
    return _scaled(value, 1000, ("", "k", "M", "G", "T", "P"))


def size(value: float) -> str:
    return _scaled(value, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def signed_size(value: float) -> str:
    return ("-" if value < 0 else "+" if value > 0 else "") + size(abs(value))


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def instant(value: datetime | None) -> str:
    return f"{value.astimezone():%Y-%m-%d %H:%M:%S}" if value else "?"


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
