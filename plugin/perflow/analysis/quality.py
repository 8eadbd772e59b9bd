"""Writes the report's notes on data quality: what is missing from a run, and why."""

from dataclasses import dataclass

from perflow.analysis.runs import Run
from perflow.errors import UsageError
from perflow.grammar import parse_spec
from perflow.model.scripts import GENERATED
from perflow.text import plural

_ENOUGH_SAMPLES = 100
_OUTSIDE = "The runtime stepped aside there, and only samples from outside go on."
_OMISSIONS = {
    "static": "The program is linked statically, so it loads no runtime and has no stacks.",
    "setuid": "The program is setuid or setgid, so it may not be looked into, and has no stacks.",
    "32-bit": "A program is a 32-bit one, so it has no stacks.",
    "container": "What ran in a container has no stacks, since the runtime is not inside it.",
    "excluded": "The site excludes a program of this run from profiling, so it has no stacks.",
    "stopped": "The site turned profiling off during the run. Later processes have no stacks.",
    "seccomp": f"A process forbade system calls that sampling needs, with seccomp. {_OUTSIDE}",
    "no_clock": f"A process turned off the CPU's time-stamp counter. {_OUTSIDE}",
    "signal_stack": f"A process set a signal stack that samples cannot share. {_OUTSIDE}",
    "valgrind": "What ran under Valgrind has only Valgrind's stacks. `perflow valgrind` stores "
    "its results.",
    "no_room": "The spool reached the site's cap, so later samples and processes are missing.",
    "no_perf": "The node denies perf events, so threads without the runtime have no stacks while "
    "they run. --perflow loads the runtime; `perflow site check` has the site's remedy.",
    "no_reads": "A process may not be read from outside, by Yama's rule or its own wish, so its "
    "sleeps have no stacks.",
    "gpus_unread": "Slurm gave it GPUs, and their driver did not answer, so some or all of their "
    "use is unknown. NVIDIA's libnvidia-ml.so.1 must be where slurmd's programs find it.",
    "facts_lost": "Its node lost power before the step's facts had reached the disk. This is what "
    "was saved of that node's part, without its job's name, account or limits.",
    "own_counters": "The job uses hardware counters itself, so PerFlow left them to it.",
    "observer_limit": "Some threads or processes were past the observer's limits, and are only in "
    "the totals. A higher `ulimit -l` on the node allows more.",
    "observer_lost": "The observer was killed or stopped, or did not start. What had no runtime is "
    "only in the totals from then on.",
}


@dataclass(frozen=True)
class Quality:
    complete_samples: int
    truncated_samples: int
    incomplete_samples: int
    elided_samples: int
    user_s: float | None
    system_s: float | None
    handler_s: float | None
    unlined_s: float
    slowdown: int
    ranks_profiled: int
    sampled_events: list[str]
    unreadable_modules: list[str]
    most_unsymbolized_module: str | None
    spawned_ranks: list[int]
    max_sample_hz: int | None
    has_heap: bool


def _share(part: float, whole: float) -> str:
    return "Under 0.1 %" if part < whole / 1000 else f"{100 * part / whole:.1f} %"


def _was_asleep(run: Run, quality: Quality) -> bool:
    """Then more samples would tell nothing more."""
    return quality.user_s is not None and quality.user_s < (run.elapsed_s or 0) / 20


def _gaps(run: Run, quality: Quality) -> list[str]:
    notes = [_OMISSIONS[why] for why in run.omissions if why in _OMISSIONS]
    spent_s = (quality.user_s or 0) + (quality.system_s or 0)
    if run.brief_processes or (run.brief_cpu_s or 0) > max(0.1, spent_s / 20):
        how_many = f"{run.brief_processes:,} brief" if run.brief_processes else "Brief"
        remedy = " --perflow samples them too." if run.automatic else ""
        notes.append(
            f"{how_many} processes, with {run.brief_cpu_s or 0:.2f} s of CPU time, were only "
            f"counted.{remedy}"
        )
    if run.nodes_reported < run.nodes:
        notes.append(
            f"Only {run.nodes_reported} of {run.nodes} nodes have reported. The others join "
            "when their steps end, or when `perflow collect` runs on them."
            + (
                " One whose part was briefer than the site's minimum never does."
                if run.automatic
                else ""
            )
        )
    elif (missing := run.ranks - quality.ranks_profiled) and run.suspended_s is not None:
        notes += (
            []
            if run.omissions
            else [f"{missing} of {run.ranks} ranks ran too little to have a sample."]
        )
    elif missing and not run.omissions:
        notes.append(
            f"{missing} of {run.ranks} ranks did not load the sampler. A static or setuid program "
            "cannot, nor one that is started without LD_PRELOAD, under a launcher's seccomp "
            "filter, or out of the spool's reach."
        )
    elif run.samples < _ENOUGH_SAMPLES and not missing and not _was_asleep(run, quality):
        notes.append(
            f"With {plural(run.samples, 'sample')}, shares are rough. Only time on a CPU is "
            "sampled: run for longer, or raise freq=."
        )
    if spawned := quality.spawned_ranks:
        notes.append(
            f"The ranks from {spawned[0]} on were spawned, and are in another world. They are "
            "numbered after the first world's, and their calls have no peers and no waits."
        )
    if run.lost_samples:
        notes.append(f"{run.lost_samples:,} samples were lost: the spool or its disk was full.")
    if run.lost_records:
        notes.append(
            "Some MPI calls, files, regions, pauses or allocations found no room in the spool, and "
            "are missing."
        )
    if run.lost_processes:
        notes.append(
            f"{run.lost_processes} processes left no readable spool file, and are missing."
        )
    if quality.user_s and quality.user_s > 0.5 and run.cpu_s < 0.9 * quality.user_s:
        notes.append(
            f"Samples cover {run.cpu_s:.2f} s of {quality.user_s:.2f} s of user CPU time. The rest "
            + (
                "was in brief processes and threads, or before the observer reached a thread."
                if run.method == "nopreload"
                else "was in very brief processes, in threads that could not be interrupted, or in "
                "threads that shared a core and missed the kernel's tick."
            )
        )
    if quality.slowdown:
        notes.append(
            f"To fit the spool, the rate fell to 1/{2**quality.slowdown} by the end. Later samples "
            "weigh more, so seconds are right."
        )
    return notes


def _stacks(run: Run, quality: Quality) -> list[str]:
    notes = []
    if quality.truncated_samples:
        share = _share(quality.truncated_samples, run.samples)
        notes.append(f"{share} of stacks were too deep, and start at [truncated].")
    if quality.incomplete_samples > run.samples / 200:
        remedy = (
            "Build with -fno-omit-frame-pointer, or drop unwind=fp."
            if run.unwind == "fp"
            else "Some code has no unwind tables."
        )
        share = _share(quality.incomplete_samples, run.samples)
        notes.append(f"{share} of stacks stop short, and start at [incomplete]. {remedy}")
    if quality.elided_samples:
        share = _share(quality.elided_samples, run.samples)
        notes.append(f"{share} of stacks found the table of call paths full, and show [elided].")
    if quality.unreadable_modules:
        notes.append(
            f"No copy of {', '.join(quality.unreadable_modules)} as it ran was found, so its "
            "addresses have no names. It may have been rebuilt before the step ended."
        )
    elif run.unsymbolized_s > run.cpu_s / 20:
        module = quality.most_unsymbolized_module
        where = f"most of all in {module}. Its debug symbols would name it"
        if module == GENERATED:
            where = (
                "most of all in generated code. A perf map or a jitdump would name it: Julia "
                "writes one with ENABLE_JITPROFILING=1, and Node.js with --perf-basic-prof"
            )
        elif not module:
            where = "in code that is in no known file"
        notes.append(f"{_share(run.unsymbolized_s, run.cpu_s)} of the time has no symbol, {where}.")
    return notes


def _sampling(run: Run, quality: Quality) -> list[str]:
    if run.spec is None:  # an import
        return []
    try:
        spec = parse_spec(run.spec)
    except UsageError:
        return []
    notes = []
    if "freq" in (run.spec or "").lower() and spec.hz > (run.requested_hz or spec.hz):
        notes.append(f"The site caps the rate at {run.requested_hz:,} Hz.")
    if (most_hz := quality.max_sample_hz) and most_hz < 2 * (run.requested_hz or 0):
        notes.append(
            f"The kernel throttles sampling above {most_hz:,} Hz (perf_event_max_sample_rate), so "
            "the rate was held to half of that. If it lowered that limit during the run, samples "
            "and counts may fall short."
        )
    if run.automatic:
        notes.append("The site profiled this run automatically. --perflow=off opts out.")
    elif len(quality.sampled_events) > 1:
        notes.append(
            f"Threads were sampled by different events: {', '.join(quality.sampled_events)}. The "
            "timer takes over where a thread gets no descriptor, or is switched out very often."
        )
    elif run.sampled_event and run.sampled_event != spec.events[0]:
        notes.append(
            f"{spec.events[0]} could not be sampled, so {run.sampled_event} was. "
            "`perflow events` on a node says why."
        )
    if any(item.startswith(("heap", "mem")) for item in spec.switches) and not quality.has_heap:
        notes.append(
            "No heap was recorded, since libperflow_heap.so was not loaded. By hand, put "
            "$(perflow path heap) first in LD_PRELOAD."
        )
    if "io" in spec.switches and not run.io_recorded:
        notes.append(
            "No file calls were recorded, since libperflow_io.so was not loaded. By hand, add "
            "$(perflow path io) to LD_PRELOAD."
        )
    if {"waits", "nompi"} <= set(spec.switches):
        notes.append("No waits were recorded, since nompi turns MPI's accounting off.")
    return notes


def quality_notes(run: Run, quality: Quality) -> list[str]:
    if not run.is_sampled:
        return []
    return [*_gaps(run, quality), *_sampling(run, quality), *_stacks(run, quality)]
