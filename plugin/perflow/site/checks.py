"""`perflow site check`: this node's Slurm, plugin, permissions, PMU and spool, and the store."""

import os
import re
import stat
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from perflow.analysis.events import machine_events
from perflow.config import config_path, is_stopped, plugin_line
from perflow.errors import PerFlowError, explain
from perflow.grammar import parse_config, parse_spec
from perflow.imports import why_duckdb_cannot_run
from perflow.resources import OBSERVER_NAME
from perflow.site.install import is_open_to_all, store_command
from perflow.site.plugin import built_for
from perflow.site.sweep import owned_folders
from perflow.store.paths import group_id, user_name
from perflow.text import size

Config = dict[str, str]

OK, WARNING, FAILED = "ok", "warning", "failed"
_ANSWER_S = 10
_SHARED = re.compile(r"nfs\d?|lustre|gpfs|beegfs|ceph|cifs|panfs|wekafs|9p|fuse(\..*)?")
_REINSTALL = "Run `perflow site install` again."


@dataclass(frozen=True)
class Check:
    name: str
    result: str
    found: str
    remedy: str | None = None


def _policy(config: Config) -> Iterator[Check]:
    if is_stopped(config):
        yield Check("policy", WARNING, "The kill switch is on.", f"Remove {config['kill_switch']}.")
    elif config["mode"] == "off":
        yield Check("policy", WARNING, "The mode is off.", "Set mode = request, or auto.")
    else:
        yield Check("policy", OK, f"The mode is {config['mode']}.")
    limits = ("store_user_mb", "keep_samples_days", "keep_summaries_days")
    if config["mode"] == "auto" and all(config[key] == "0" for key in limits):
        found = "Nothing limits the store's growth."
        yield Check("policy", WARNING, found, "Set store_user_mb and keep_samples_days.")


def _plugin(config: Config) -> Iterator[Check]:
    if not (line := plugin_line()):
        remedy = "Add the `include` line that `perflow site install` prints."
        yield Check("plugin", FAILED, "Slurm's plugstack.conf does not name it.", remedy)
        return
    if line.is_required:
        found = "It is `required`, so a failure to load it would stop every job."
        yield Check("plugin", FAILED, found, f"Make it `optional` in {line.source}.")
    if line.config != config_path():
        found = f"It reads {line.config}, and not the file that is checked here."
        yield Check("plugin", WARNING, found, "Unset PERFLOW_CONFIG.")
    srun = os.path.join(config["slurm_bin"], "srun")
    version = subprocess.run([srun, "--version"], capture_output=True, text=True).stdout
    running = match[1] if (match := re.search(r"(\d+\.\d+)\.", version)) else "unknown"
    if (built := built_for(line.plugin)) == running:
        yield Check("plugin", OK, f"It is built for this Slurm, {running}.")
    else:
        found = f"It is built for Slurm {built or 'of no known release'}, and this is {running}."
        yield Check("plugin", FAILED, found, _REINSTALL)


def _changeable_by_others(path: Path) -> Path | None:
    for part in (path, *path.parents):
        status = part.stat()
        is_writable = (
            status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not status.st_mode & stat.S_ISVTX
        )
        if is_writable or status.st_uid not in (0, os.geteuid()):
            return part
    return None


def _permissions(config: Config) -> Iterator[Check]:
    """Root runs the plugin, and every user the rest."""
    line = plugin_line()
    paths = [config_path(), *([line.plugin] if line else [])]
    paths += [Path(config[key] or f"(no {key} in perflow.conf)") for key in ("runtime", "python")]
    faults = []
    for path in filter(None, paths):
        if not path.exists():
            faults.append(Check("permissions", FAILED, f"{path} is missing.", _REINSTALL))
        elif part := _changeable_by_others(path.resolve()):
            remedy = f"Run: chown root {part}; chmod go-w {part}"
            faults.append(Check("permissions", FAILED, f"Others can replace {path}.", remedy))
        elif os.geteuid() == 0 and not (
            is_open_to_all(path.parent) and path.stat().st_mode & stat.S_IROTH
        ):
            remedy = "Let all read it, and enter the folders above it."
            faults.append(Check("permissions", FAILED, f"Users cannot read {path}.", remedy))
    yield from faults or [Check("permissions", OK, "Users cannot change the installation.")]


def _cpu(_: Config) -> Iterator[Check]:
    """Only the hosts that read runs need DuckDB."""
    if reason := why_duckdb_cannot_run():
        yield Check(
            "CPU", WARNING, reason, "Jobs are still profiled here. Read runs on another host."
        )


def _pmu(_: Config) -> Iterator[Check]:
    cycles, clock = machine_events("cycles,task-clock")
    if cycles.available:
        yield Check("PMU", OK, "Hardware events can be counted.")
    elif clock.available:
        remedy = "Samples still work. In a virtual machine, pass the PMU through."
        yield Check("PMU", WARNING, f"No hardware events: {cycles.reason}.", remedy)


def observer_checks(
    paranoid: int | None, yama: int | None, auto_spec: str | None
) -> Iterator[Check]:
    """Given the node's two settings, and the SPEC of automatic runs if it has those."""
    has_faults = False
    if paranoid is None or paranoid > 2:
        has_faults = True
        spec = None if auto_spec is None else parse_spec(auto_spec)
        is_blind = spec is not None and not set(spec.switches) - {"nompi", "nopreload"}
        found = "Users get no perf events, so running threads have stacks only with the runtime."
        remedy = "Run: sysctl kernel.perf_event_paranoid=2"
        remedy += "; or put `preload` in auto_spec." if is_blind else ""
        yield Check("observer", WARNING, found, remedy)
    if yama:
        has_faults = True
        found = "Yama forbids reading other processes, so sleeping threads have no stacks."
        yield Check("observer", WARNING, found, "Run: sysctl kernel.yama.ptrace_scope=0")
    if not has_faults:
        kernel = "are in the kernel" if (paranoid or 0) < 2 else "have page faults"
        yield Check("observer", OK, f"It can take stacks of threads that run, sleep or {kernel}.")


def _setting(name: str) -> int | None:
    path = Path("/proc/sys/kernel", name)
    return int(path.read_text()) if path.exists() else None


def _observer(config: Config) -> Iterator[Check]:
    path = Path(config["runtime"]).with_name(OBSERVER_NAME) if config["runtime"] else None
    if not path or not os.access(path, os.X_OK):
        yield Check("observer", FAILED, f"{path or OBSERVER_NAME} cannot be run.", _REINSTALL)
        return
    # Root may open events whatever the setting, but not where a seccomp filter forbids them.
    paranoid = (
        _setting("perf_event_paranoid") if machine_events("task-clock")[0].available else None
    )
    auto_spec = config["auto_spec"] if config["mode"] == "auto" else None
    yield from observer_checks(paranoid, _setting("yama/ptrace_scope"), auto_spec)


def file_system(path: Path, mounts: str) -> str:
    """Its type, given the text of /proc/self/mounts."""
    kinds = {}
    for _, place, kind, *_ in map(str.split, mounts.splitlines()):
        kinds[Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), place))] = kind
    return next((kinds[part] for part in (path, *path.parents) if part in kinds), "unknown")


def _spool(config: Config) -> Iterator[Check]:
    spool = Path(config["spool"])
    place = spool if spool.exists() else spool.parent
    status, disk = place.lstat(), os.statvfs(place)
    kind = file_system(
        place.resolve(), Path("/proc/self/mounts").read_text(errors="surrogateescape")
    )
    free = disk.f_bavail * disk.f_frsize
    is_roots = status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022
    local = "Set `spool` to a folder on the node's own disk."
    if place == spool and not (stat.S_ISDIR(status.st_mode) and is_roots):
        remedy = "Make it a folder of root's, with mode 755, and no link."
        yield Check("spool", FAILED, f"Others can write to {spool}, or it is no folder.", remedy)
    elif disk.f_flag & os.ST_RDONLY or _SHARED.fullmatch(kind):
        what = "read-only" if disk.f_flag & os.ST_RDONLY else "shared storage"
        yield Check("spool", FAILED, f"{spool} is on {kind}, which is {what}.", local)
    elif free < 2 * (int(config["spool_mb"]) << 20):
        yield Check("spool", FAILED, f"{spool} has only {size(free)} free.", "Make room there.")
    elif kind in ("tmpfs", "ramfs"):
        yield Check("spool", WARNING, f"{spool} is in memory, which counts as the job's.", local)
    else:
        yield Check("spool", OK, f"{spool} is on {kind}, with {size(free)} free.")


def _store_access(store: Path, staff: str) -> Iterator[Check]:
    status = store.stat()
    if status.st_mode & 0o022 and not status.st_mode & stat.S_ISVTX:
        yield Check(
            "store", FAILED, "Users can replace each other's folders.", f"Run: chmod +t {store}"
        )
    if os.geteuid() == 0 and not status.st_mode & stat.S_IWOTH:
        yield Check(
            "store", WARNING, "New users cannot make their folders.", f"Run: chmod o+rwx,+t {store}"
        )
    if staff and not (status.st_mode & stat.S_ISGID and status.st_gid == group_id(staff)):
        remedy = f"On the file server: chgrp {staff} {store}; chmod g+s {store}"
        yield Check(
            "store", FAILED, f"The group {staff} is not handed down to users' folders.", remedy
        )
    owners = dict(owned_folders(store))
    for path in sorted(store.glob("[!.]*")):
        if path.name != "lost+found" and (
            path not in owners or path.name != user_name(owners[path])
        ):
            found = f"{path} is not a folder of a user of that name, who could store nothing."
            yield Check("store", FAILED, found, "Move it away.")
        elif not staff and path.stat().st_mode & stat.S_IRGRP:
            found = f"The group of {path} can read it, though no staff_group is set."
            yield Check("store", FAILED, found, f"Set staff_group, or run: chmod 700 {path}")
        elif staff and not (
            path.stat().st_gid == status.st_gid and path.stat().st_mode & stat.S_IRGRP
        ):
            remedy = f"On the file server: chgrp -R {staff} {path}; chmod -R g+rX {path}; "
            remedy += f"find {path} -type d -exec chmod g+s {{}} +"
            yield Check("store", WARNING, f"Staff cannot read {path}.", remedy)


def _store(config: Config) -> Iterator[Check]:
    if not config["store"]:
        result = WARNING if config["mode"] == "auto" else OK
        remedy = "Set `store`, for staff's queries and for retention." if result != OK else None
        yield Check("store", result, "Runs go to each user's home.", remedy)
        return
    store = Path(config["store"])
    if not store.exists():
        command = store_command(store, config["staff_group"])
        remedy = f"Mount it on this node. To make it, run on its file server: {command}"
        yield Check("store", FAILED, f"{store} does not exist.", remedy)
        return
    faults = list(_store_access(store, config["staff_group"]))
    with tempfile.NamedTemporaryFile(dir=store, prefix=".check-") as file:
        os.link(file.name, f"{file.name}.link")  # as a commit does
        if os.path.islink(f"{file.name}.link"):
            found = "A hard link becomes a symbolic one here, so each commit takes a rename too."
            remedy = "Nothing is lost. On BeeGFS, sysCreateHardlinksAsSymlinks = false avoids it."
            faults.append(Check("store", WARNING, found, remedy))
        os.unlink(f"{file.name}.link")
    disk = os.statvfs(store)
    yield from faults or [
        Check("store", OK, f"{store} is writable, with {size(disk.f_bavail * disk.f_frsize)} free.")
    ]


_CHECKS: dict[str, tuple[Callable[[Config], Iterator[Check]], str]] = {
    "policy": (_policy, "Check the path of kill_switch."),
    "plugin": (_plugin, _REINSTALL),
    "permissions": (_permissions, _REINSTALL),
    "CPU": (_cpu, _REINSTALL),
    "PMU": (_pmu, "`perflow events` shows more."),
    "observer": (_observer, _REINSTALL),
    "spool": (_spool, "Make its parent folder, on the node's own disk."),
    "store": (
        _store,
        "Mount it on this node, with mode 1777, on a file system that has hard links.",
    ),
}


def _in_time(name: str, config: Config) -> list[Check]:
    check, remedy = _CHECKS[name]
    results: list[Check] = []

    def work() -> None:
        try:
            results.extend(check(config))
        except (OSError, PerFlowError) as error:
            reason = explain(error) if isinstance(error, OSError) else str(error).rstrip(".")
            results.append(Check(name, FAILED, f"{reason}.", remedy))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(_ANSWER_S)
    late = Check(name, FAILED, f"It did not answer in {_ANSWER_S} s.", "Mend its file system.")
    return [late] if thread.is_alive() else results


def run_checks(node: str | None, *, with_step: bool) -> Iterator[Check]:
    from perflow.site.trial import try_a_step_as_anyone

    path = config_path()
    try:
        config = parse_config(path)
    except PerFlowError as error:
        yield Check("settings", FAILED, str(error), "Until it is mended, jobs run unprofiled.")
        return
    if not path:
        remedy = "Run `perflow site install`, and add the `include` line that it prints."
        yield Check("settings", FAILED, "There is no perflow.conf.", remedy)
        return
    yield Check("settings", OK, f"{path} is valid.")
    is_sound = config["mode"] != "off" and not is_stopped(config)
    for name in _CHECKS:
        for check in _in_time(name, config):
            is_sound &= check.result != FAILED
            yield check
    if with_step and is_sound:
        yield Check("step", *try_a_step_as_anyone(config, node))
