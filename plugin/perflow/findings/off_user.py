"""The job sleeps, or is in the kernel, for much of its time, and for one kind of reason."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.places import (
    WAITS,
    TimedPath,
    blamed_function,
    in_function,
    main_call,
    total_s,
)
from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.model.busiest import representatives
from perflow.model.scripts import IMPORTS
from perflow.symbols.names import is_system_module
from perflow.text import count, plural, seconds, size

_TOTALS = """SELECT run_id, avg(blocked_s + system_s + io_s) AS seconds FROM rank_verdicts
    GROUP BY ALL"""
_PATHS = """SELECT state, wait, is_fault, coalesce(frames, []) AS frames,
        coalesce(modules, []) AS modules, sum(wall_s) / len($ranks::INTEGER[]) AS seconds
    FROM wall_stacks
    WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank) AND state != 'running'
        AND coalesce(category, 'compute') IN ('compute', 'io')
    GROUP BY state, wait, is_fault, frames, modules ORDER BY ALL"""
_FILES = """SELECT count(DISTINCT path) AS files, coalesce(sum(opens), 0)::BIGINT AS opens,
        coalesce(sum(writes) FILTER (syncs > 0), 0)::BIGINT AS synced_writes,
        coalesce(sum(syncs) FILTER (interface = 'posix'), 0)::BIGINT AS syncs
    FROM files WHERE run_id = $run"""
_BUSIEST_IN_KERNEL = """SELECT program, system_s, bytes_read + bytes_written AS bytes FROM programs
    WHERE run_id = $run AND processes IS NOT NULL ORDER BY system_s DESC, program LIMIT 1"""

_LIBC = r"_*(GI_+)?(libc_)?"
_SYNC = re.compile(rf"{_LIBC}(f(data)?sync|msync|sync(fs|_file_range)?)")
_METADATA = re.compile(
    rf"{_LIBC}((IO_new_)?f(re)?open|open(at|dir)?|creat|(IO_new_)?f?close|closedir|[fl]?x?stat(at|x)?"
    r"|f?access(at)?|unlink(at)?|remove|rename(at2?)?|mk(dir(at)?|o?stemp)|rmdir|readdir|getdents"
    r"|readlink(at)?|realpath|f?ch(mod|own)(at)?|f?utimens(at)?)(64)?(_nocancel|_2)?"
)
_MAPPING = re.compile(rf"{_LIBC}(mmap(64)?|munmap|mremap|madvise|s?brk)")
_KINDS = {"timer": "sleep", "poll": "sleep", "lock": "lock", "socket": "network"}
_NEXT_STEPS = {
    "timer": "Shorten that sleep, or wait for the event itself.",
    "poll": "See what it polls for, and how long its timeouts are.",
    "lock": "See which thread or process should release it.",
    "socket": "See what is at the other end. Fetch data before the job, or many items at once.",
    "file": "--perflow=io names the files. Try fewer, larger calls, or a local disk.",
    "pipe": "See what is at its other end, and whether it expects input.",
    "paging": "Ask for more memory, or read mapped files in order.",
}


@dataclass(frozen=True)
class _Total:
    seconds: float


@dataclass(frozen=True)
class _Files:
    files: int
    opens: int
    synced_writes: int
    syncs: int


@dataclass(frozen=True)
class _Program:
    program: str
    system_s: float
    bytes: int | None


@dataclass(frozen=True)
class _Path(TimedPath):
    state: str
    wait: str | None
    is_fault: bool | None

    @property
    def reason(self) -> str | None:
        """A key of _NEXT_STEPS or of _WORDS. None for what is not this rule's to explain."""
        if any(each in IMPORTS for each in zip(self.frames, self.modules, strict=True)):
            return None
        if self.first_frame(_SYNC.fullmatch):
            return "fsync"
        if self.wait in (None, "file") and self.first_frame(_METADATA.fullmatch):
            return "small_files"
        if self.state == "blocked" and "Sys.sleep" in self.frames:  # R sleeps in select
            return "timer"
        if self.state == "blocked":
            return self.wait if self.wait in _NEXT_STEPS else None
        return "page_faults" if self.is_fault or self.first_frame(_MAPPING.fullmatch) else "system"

    @property
    def call(self) -> str | None:
        """The function of the C library's that the program called."""
        place = len(self.frames)
        while place and is_system_module(self.modules[place - 1]):
            place -= 1
        return next((name for name in self.frames[place:] if "+0x" not in name), None)


_Words = tuple[str, str, str]  # a finding's message, evidence and next step


def _fsync(run: RunTables, paths: list[_Path], where: str) -> _Words:
    (files,) = run.query(_Files, _FILES)
    call = main_call(paths, _SYNC.fullmatch)
    return (
        f"Forcing data to disk with {call}{where} took {run.share(total_s(paths))}.",
        f"It made {count(files.syncs)} such calls for {count(files.synced_writes)} writes."
        if files.syncs
        else "Each such call waits for the disk. --perflow=io counts them.",
        f"Call {call} once, when a file is complete, and not after each write. In a database, "
        "commit many rows at a time.",
    )


def _small_files(run: RunTables, paths: list[_Path], where: str) -> _Words:
    (files,) = run.query(_Files, _FILES)
    counted = f"It used {plural(files.files, 'path')}, with {plural(files.opens, 'open')}."
    return (
        f"Opening, closing and looking up files{where} took {run.share(total_s(paths))}.",
        f"Most of that is in {main_call(paths, _METADATA.fullmatch)}. "
        + (counted if files.files else "--perflow=io names the files."),
        "Keep many small files in one, such as HDF5, SQLite or tar, or on a local disk. If it "
        "polls for a file, sleep between the tries.",
    )


def _page_faults(run: RunTables, paths: list[_Path], where: str) -> _Words:
    faults_s = total_s(path for path in paths if path.is_fault)
    mapping_s = total_s(paths) - faults_s
    return (
        f"{'Page faults' if faults_s >= mapping_s else 'Mapping memory'}{where} took "
        f"{run.share(total_s(paths))}.",
        f"The kernel worked for {seconds(faults_s)} on pages that were touched for the first time"
        + (f", and for {seconds(mapping_s)} to map and unmap them." if mapping_s else "."),
        "Allocate large arrays once, and reuse them. Or have malloc keep what is freed: set "
        "MALLOC_MMAP_MAX_=0 and MALLOC_TRIM_THRESHOLD_=4000000000.",
    )


def _system(run: RunTables, paths: list[_Path], where: str) -> _Words:
    share = run.share(total_s(paths))
    if where:
        calls: dict[str | None, float] = defaultdict(float)
        for path in paths:
            calls[path.call] += path.seconds
        call = max(calls, key=lambda name: calls[name])
        is_most = call and calls[call] > total_s(paths) / 2
        return (
            f"System calls{where} took {share}.",
            f"Most of that is in {(call or '').lstrip('_')}."
            if is_most
            else "They are of several kinds.",
            "Make fewer, larger calls. `perflow report --tree` shows each.",
        )
    programs = run.query(_Program, _BUSIEST_IN_KERNEL)
    return (
        f"The kernel worked for {share}"
        + "".join(f", most of all for {each.program}" for each in programs)
        + ".",
        "That is the time of system calls and page faults."
        + "".join(f" It read and wrote {size(each.bytes)}." for each in programs if each.bytes),
        "Make fewer, larger calls, and reuse memory. "
        + (
            "With --perflow, the report names the function."
            if run.row.method == "nopreload"
            else "`perflow report --tree` shows where."
        ),
    )


_WORDS = {
    "fsync": _fsync,
    "small_files": _small_files,
    "page_faults": _page_faults,
    "system": _system,
}


def _asleep(run: RunTables, paths: list[_Path], where: str) -> _Words:
    wait, whose = paths[0].reason or "", f" of a {run.noun}" if run.ranks[1:] else ""
    verb = "slept" if wait == "timer" else f"waited for {WAITS[wait]}"
    return (
        f"It {verb}{where}, for {run.share(total_s(paths))}.",
        f"No thread{whose} ran in those {seconds(total_s(paths))}.",
        _NEXT_STEPS[wait],
    )


@rule("blocked", *_KINDS.values(), *_WORDS)
def off_user_time(run: RunTables) -> Iterator[Finding]:
    def is_large(cost_s: float) -> bool:
        """Time in which only some ranks sleep, and the rest wait for them, is an imbalance."""
        return run.is_large(cost_s) and run.is_large(cost_s - run.uneven_s)

    if run.row.launched_others or not is_large(run.rows(_Total, _TOTALS)[0].seconds):
        return
    by_reason = defaultdict(list)
    for path in run.query(_Path, _PATHS, ranks=representatives([r.rank for r in run.ranks])):
        by_reason[path.reason].append(path)
    for reason, paths in by_reason.items():
        if reason and is_large(cost_s := total_s(paths)):
            placed = [path for path in paths if path.frames]
            function = blamed_function(placed) if total_s(placed) >= cost_s / 2 else None
            yield Finding(
                reason if reason in _WORDS else _KINDS.get(reason, "blocked"),
                cost_s,
                *_WORDS.get(reason, _asleep)(run, paths, in_function(function)),
                function=function,
                explains=("tiny_io",) if reason in ("fsync", "small_files") else (),
            )


RULES = (off_user_time,)
