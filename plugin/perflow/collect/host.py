"""Facts of this machine and of a step's memory cgroup. One that cannot be read is None."""

import os
import re
from pathlib import Path

from perflow.store.schema import Row

_CPU = Path("/sys/devices/system/cpu/cpu0")


def _read(path: Path) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read(1 << 14)
    except OSError:
        return ""


def _find(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1].strip() if match else None


def cpu_model(cpuinfo: str) -> str | None:
    """aarch64 gives no name, only the numbers of the maker and the core."""
    maker = _find(r"^CPU implementer\s*: (.+)", cpuinfo)
    part = _find(r"^CPU part\s*: (.+)", cpuinfo)
    return _find(r"^model name\s*: (.+)", cpuinfo) or (maker and f"aarch64 {maker} {part}")


def host_facts() -> Row:
    cpuinfo = _read(Path("/proc/cpuinfo"))
    siblings = _read(_CPU / "topology/thread_siblings").strip().replace(",", "")
    huge_pages = _read(Path("/sys/kernel/mm/transparent_hugepage/enabled"))
    most_hz = _find(r"^(\d+)", _read(Path("/proc/sys/kernel/perf_event_max_sample_rate")))
    return {
        "cpu_model": cpu_model(cpuinfo),
        "kernel": os.uname().release,
        "microcode": _find(r"^microcode\s*: (.+)", cpuinfo),
        "governor": _read(_CPU / "cpufreq/scaling_governor").strip() or None,
        "cpus_online": os.cpu_count(),
        "threads_per_core": int(siblings, 16).bit_count() if siblings else None,
        "huge_pages": _find(r"\[(\w+)\]", huge_pages),
        "max_sample_hz": int(most_hz) if most_hz else None,
    }


def memory_facts(cgroups: list[str], root: Path = Path("/sys/fs/cgroup")) -> Row:
    """From lines of a task's /proc/self/cgroup, where Slurm gave the step a cgroup of its own."""
    for line in cgroups:
        if not (match := re.fullmatch(r"\d+:(memory|):/(.*/step_[^/]+)(/.*)?", line)):
            continue
        folder = root / match[1] / match[2]
        peak = _read(folder / "memory.peak") or _read(folder / "memory.max_usage_in_bytes")
        # Version 1 counts a kill only in the task's own cgroup.
        paths = [folder / "memory.events", *folder.glob("**/memory.oom_control")]
        kills = [int(n) for path in paths if (n := _find(r"^oom_kill (\d+)", _read(path)))]
        if peak or kills:
            return {
                "peak_memory_bytes": int(peak) if peak else None,
                "oom_kills": sum(kills) if kills else None,
            }
    return {}
