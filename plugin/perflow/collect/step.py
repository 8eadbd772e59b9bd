"""A step's folder in the spool: step.facts, the spool files, and step.ended once it is over.

Both small files are NUL-terminated key=value entries. The plugin and `perflow run` write them. An
instrumented program that has neither writes step.facts itself.
"""

import hashlib
import os
import shlex
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from perflow.collect.arguments import kept_arguments
from perflow.config import site_config
from perflow.errors import DamagedFileError
from perflow.proc import boot_id, is_alive, is_locked, pid_namespace
from perflow.store.paths import Store, store_root
from perflow.store.schema import Row, check_version

FACTS = "step.facts"
ENDED = "step.ended"
# `perflow run` holds a lock on it for as long as it lives.
OWNER = "step.owner"
# The name of its spare folder starts with this.
SPARE_PREFIX = ".perflow-spare-"
_KEPT = "step.kept"
_DAY_NS = 24 * 3600 * 10**9


def derive_run_id(*identity: object) -> str:
    """It starts with a letter, so it never parses as a job id."""
    digest = hashlib.sha256(os.fsencode("\0".join(map(str, identity)))).hexdigest()
    return f"r{digest[:15]}"


def write_entries(path: Path, entries: Iterable[tuple[str, object]]) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(
        b"".join(os.fsencode(f"{key}={value}\0") for key, value in [("format", 1), *entries])
    )
    partial.replace(path)


def _read_entries(path: Path) -> dict[str, list[str]]:
    entries = defaultdict(list)
    for entry in os.fsdecode(path.read_bytes()).split("\0")[:-1]:
        key, _, value = entry.partition("=")
        entries[key].append(value)
    version = "".join(entries["format"])
    check_version(int(version) if version.isdecimal() else None, path)
    return entries


def site_entries() -> list[tuple[str, object]]:
    """What the plugin would say of the site."""
    site = site_config()
    return [
        *((key, site[key]) for key in ("binaries_mb", "store_user_mb", "slurm_bin", "staff_group")),
        ("drop_arguments", int(site["keep_arguments"] == "no")),
        ("site_store", site["store"]),
    ]


def _task(entry: str, peaks: dict[int, int]) -> Row:
    task, pid, status, started_ns, ended_ns = map(int, entry.split())
    return {
        "task": task,
        "pid": pid,
        "exit_code": os.WEXITSTATUS(status) if os.WIFEXITED(status) else None,
        "signal": os.WTERMSIG(status) if os.WIFSIGNALED(status) else None,
        "started_ns": started_ns or ended_ns,
        "ended_ns": ended_ns,
        "max_rss_bytes": peaks[task] if 0 < peaks.get(task, 0) < 1 << 52 else None,
    }


@dataclass(frozen=True)
class Step:
    folder: Path
    entries: dict[str, list[str]]

    @classmethod
    def read(cls, folder: Path) -> "Step":
        step = cls(folder, _read_entries(folder / FACTS))
        if step.is_group:
            step.entries.update((key, [str(value)]) for key, value in site_entries())
            if chosen := step.text("PERFLOW_STORE"):
                step.entries["SLURM_PERFLOW_STORE"] = [
                    os.path.join(step.text("directory") or "", chosen)
                ]
        return step

    def text(self, key: str) -> str | None:
        return (self.entries.get(key) or [""])[-1] or None

    def launch_of(self, named: str | None) -> str | None:
        """The launch whose run a process is in, given the one that it names itself."""
        return (named or self.text("PERFLOW_LAUNCH")) if self.in_slurm else None

    def number(self, key: str) -> int | None:
        text = self.text(key) or ""
        return int(text) if text.isdecimal() and len(text) < 20 else None

    def spool_files(self) -> list[Path]:
        return sorted(self.folder.glob("*.spool"))

    def observer_file(self) -> Path | None:
        return min(self.folder.glob("*.observer"), default=None)

    def task_usage(self) -> dict[int, list[float]]:
        """By task: user and system seconds, and bytes read and written, as the kernel counted."""
        try:
            rows = [[*map(int, e.split())] for e in _read_entries(self.folder / ENDED)["usage"]]
            return {n: [user / 1e6, system / 1e6, *moved] for n, user, system, *moved in rows}
        except (FileNotFoundError, DamagedFileError, ValueError, OverflowError):
            return {}

    def tasks(self) -> list[Row]:
        """None are known if the step's end was never seen."""
        try:
            entries = _read_entries(self.folder / ENDED)
            peaks = {int(task): int(size) for task, size in map(str.split, entries["peak"])}
            return [_task(entry, peaks) for entry in entries["task"]]
        except (FileNotFoundError, DamagedFileError, ValueError, OverflowError):
            return []

    @property
    def _is_of_this_boot(self) -> bool:
        # A day's margin, since the clock may have been set after the boot.
        booted_ns = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) - _DAY_NS
        started_ns = self.number("started_ns") or booted_ns
        return self.text("boot_id") in (None, boot_id()) and started_ns >= booted_ns

    @property
    def is_of_this_host(self) -> bool:
        """Hosts may share a TMPDIR, in which one need not see another's locks."""
        return self.text("boot_id") == boot_id() or self.text("system") in (
            None,
            os.uname().nodename,
        )

    @property
    def shares_our_pids(self) -> bool:
        """A pid means something only on its own boot, and in its own namespace."""
        return self._is_of_this_boot and self.number("pid_namespace") in (None, pid_namespace())

    def is_over(self) -> bool:
        """Ended, or left behind when whatever ran it was killed or the node went down.

        A step of which that cannot be known from here is not over.
        """
        if not self.is_of_this_host:
            return False
        if (self.folder / ENDED).exists():
            return True
        if any(map(is_locked, (self.folder / OWNER, *self.spool_files()))):
            return False
        owner_pid = self.number("owner_pid")
        if owner_pid is None or not self._is_of_this_boot:
            return True
        return self.shares_our_pids and not is_alive(owner_pid)

    @property
    def is_group(self) -> bool:
        """Made by an instrumented program for itself."""
        return bool(self.text("instrumented"))

    @property
    def in_slurm(self) -> bool:
        return self.number("job_id") is not None

    @property
    def host(self) -> str:
        return self.text("SLURMD_NODENAME") or self.text("system") or os.uname().nodename

    @property
    def command(self) -> str:
        return shlex.join(self.kept_arguments(None, self.entries.get("argument", [])))

    def kept_arguments(self, exe: str | None, arguments: list[str]) -> list[str]:
        if self.number("drop_arguments"):
            return kept_arguments("program", exe, arguments)
        is_private = self.is_automatic and not self.number("keep_all_arguments")
        return kept_arguments("digest" if is_private else "all", exe, arguments)

    @property
    def is_automatic(self) -> bool:
        return bool(self.number("automatic"))

    @property
    def is_kept(self) -> bool:
        """An instrumented program has run in it, so someone is waiting for it after all."""
        return (self.folder / _KEPT).exists()

    @property
    def min_seconds(self) -> int:
        return 0 if self.is_kept else self.number("min_seconds") or 0

    @property
    def is_in_site_store(self) -> bool:
        return self.store.root == Path(self.text("site_store") or "")

    @property
    def store(self) -> Store:
        environment = {key: self.text(key) or "" for key in ("HOME", "XDG_DATA_HOME")}
        # A relative path means what it meant at submission, where the plugin made it absolute.
        chosen = self.text("PERFLOW_STORE") or ""
        if not chosen.startswith(("/", "~")):
            chosen = self.text("SLURM_PERFLOW_STORE") or ""
        environment["PERFLOW_STORE"] = chosen
        return Store(store_root(environment, self.text("site_store") or ""))

    @property
    def is_joined(self) -> bool:
        """It is a component of `srun a : b`, whose tasks are all in one MPI_COMM_WORLD."""
        return (
            self.text("step_id") != "batch"
            and bool(self.text("PMI_RANK") or self.text("PMIX_RANK"))
            and bool(self.text("SLURM_PERFLOW_NONCE"))
            and (self.number("SLURM_STEP_NUM_TASKS") or 0) > (self.number("tasks") or 1 << 32)
        )

    def run_id(self, launch: str | None = None) -> str:
        """The same on every node of the step, or of the mpirun that `launch` names."""
        job = [self.text("SLURM_CLUSTER_NAME"), self.number("job_id"), self.restart]
        if launch := launch or self.text("instrumented"):
            return derive_run_id(*job, launch)
        if self.is_joined:  # each component has a job id of its own
            return derive_run_id(job[0], self.text("SLURM_PERFLOW_NONCE"))
        # A script has one node, and may have been submitted by something that loads no plugin.
        own = self.folder.name if self.text("step_id") == "batch" else None
        return derive_run_id(*job, self.text("step_id"), own or self.text("SLURM_PERFLOW_NONCE"))

    @property
    def restart(self) -> int:
        return self.number("restart") or self.number("SLURM_RESTART_COUNT") or 0
