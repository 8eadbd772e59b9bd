"""Numbers and users' text, as a terminal should show them."""

import re
import signal
from datetime import datetime

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """A job's name or a symbol must not be able to steer the terminal."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def seconds(value: float | None) -> str:
    if value is None:
        return "?"
    if value < 600:
        return f"{value:.2f} s" if value >= 0.1 else f"{value:.3f} s"
    minutes, rest = divmod(round(value), 60)
    return (
        f"{minutes} min {rest:02} s"
        if minutes < 60
        else f"{minutes // 60:,} h {minutes % 60:02} min"
    )


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f} %" if whole else ""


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


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def instant(value: datetime | None) -> str:
    return f"{value.astimezone():%Y-%m-%d %H:%M:%S}" if value else "?"


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
