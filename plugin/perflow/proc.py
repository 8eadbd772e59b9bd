"""What the kernel says of a process."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Stat:
    state: str
    parent: int
    started_ticks: int


def stat_of(pid: int) -> Stat | None:
    """None if the process is gone, or /proc hides it."""
    try:
        # The name comes before these, and may hold anything.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
        return Stat(fields[0].decode(), int(fields[1]), int(fields[19]))
    except (OSError, IndexError):
        return None
