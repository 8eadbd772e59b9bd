"""What to request next time. A request is lowered only where the whole need is known."""

import math
from dataclasses import dataclass, replace

from perflow.analysis.efficiency.usage import N, Request, Usage, most

_MIB, _GIB = 1 << 20, 1 << 30
# A request is raised if the job came this near to it, and kept if lowering it would save little.
_NEAR_LIMIT = 0.9
_WORTH_LOWERING = 0.8
_KILLED = {
    "OUT_OF_MEMORY": "was killed for memory, so its need is not known. This doubles the limit.",
    "TIMEOUT": "reached its time limit, so its need is not known. This doubles the limit, "
    "which will not help if it hung.",
}


@dataclass(frozen=True)
class Suggestion:
    """Memory is for one node. What is not to change has its requested value."""

    tasks: int | None
    tasks_per_node: int | None
    cpus_per_task: int | None
    cpus: int | None
    memory_bytes: int | None
    time_s: float | None
    notes: list[str]
    gpus: int | None = None


def _round_up(value: float, steps: tuple[tuple[float, int], ...]) -> int:
    step = next(step for below, step in steps if value < below)
    return math.ceil(value / step) * step


def _round_memory(size: float) -> int:
    return _round_up(size, ((2 * _GIB, 128 * _MIB), (8 * _GIB, 512 * _MIB), (math.inf, _GIB)))


def _spell_memory(size: int) -> str:
    mib = math.ceil(size / _MIB)
    return f"{mib}M" if mib % 1024 else f"{mib // 1024}G"


def _round_time(seconds: float) -> float:
    return float(_round_up(seconds, ((3600, 300), (6 * 3600, 900), (math.inf, 3600))))


def _choose(requested: N | None, used: float, with_margin: N, *, may_lower: bool) -> N | None:
    if requested is None:
        return with_margin if may_lower else None
    if used > _NEAR_LIMIT * requested:
        return max(requested, with_margin)
    return with_margin if may_lower and with_margin <= _WORTH_LOWERING * requested else requested


def _memory_used(usage: Usage) -> int:
    limit = usage.request.memory_bytes if usage.state == "OUT_OF_MEMORY" else None
    return max(usage.memory_bytes or 0, limit or 0)


def _memory(requested: int | None, usages: list[Usage], *, may_lower: bool) -> int | None:
    """Mapped files get room, or the job would crawl. As page cache, they never raise a request."""
    used = max(map(_memory_used, usages))
    mapped = max(usage.process_bytes for usage in usages)
    needed = max(used, min(mapped, requested or mapped))
    return _choose(requested, used, _round_memory(1.25 * needed + 128 * _MIB), may_lower=may_lower)


def _time(requested: float | None, used_s: float, *, may_lower: bool) -> float | None:
    return _choose(requested, used_s, _round_time(1.5 * used_s + 120), may_lower=may_lower)


def _obstacle(tasks: list[Usage]) -> str | None:
    """Why the whole need is not known. An array's few failures say nothing against the rest."""
    whose = "A task" if tasks[1:] else "The job"
    if gap := next((task.gap for task in tasks if task.gap), None):
        return f"{whose} was not seen whole: {gap}."
    stopped = [task for task in tasks if task.state != "COMPLETED"]
    if any(task.state != "FAILED" for task in stopped) or 2 * len(stopped) >= len(tasks):
        return f"{whose} did not run to its end."
    return None


def _as_requested(request: Request, tasks: list[Usage]) -> Suggestion:
    count = most(task.shape.tasks for task in tasks if task.shape)
    each = max(1, request.cpus // count) if request.cpus and count else None
    per_node = most(task.shape.tasks_per_node for task in tasks if task.shape)
    return Suggestion(
        count, per_node, each, request.cpus, request.memory_bytes, request.time_s, [], request.gpus
    )


def _after_kill(kept: Suggestion, tasks: list[Usage], states: list[str]) -> Suggestion:
    memory, time_s = kept.memory_bytes, kept.time_s
    if "OUT_OF_MEMORY" in states and (limit := memory or max(map(_memory_used, tasks))):
        memory = _round_memory(2 * limit)
    if "TIMEOUT" in states:
        time_s = _round_time(2 * (time_s or max(task.job.elapsed_s for task in tasks)))
    subject = "A task" if tasks[1:] else "It"
    notes = [f"{subject} {_KILLED[state]}" for state in states]
    return replace(kept, memory_bytes=memory, time_s=time_s, notes=notes)


def _fewer_cpus(kept: Suggestion, usages: list[Usage]) -> Suggestion:
    shapes = [usage.shape for usage in usages if usage.shape]
    if len(shapes) < len(usages):
        return kept
    tasks = max(shape.tasks for shape in shapes)
    # One thread to a core is sound, though Slurm counts each of its hardware threads.
    each = max(s.cores_per_task for s in shapes) * max(u.threads_per_core for u in usages)
    if kept.cpus is not None and tasks * each >= kept.cpus:
        return kept
    per_node = max(shape.tasks_per_node for shape in shapes)
    return replace(
        kept, tasks=tasks, tasks_per_node=per_node, cpus_per_task=each, cpus=tasks * each
    )


def _within_sruns(result: Suggestion, kept: Suggestion, tasks: list[Usage]) -> Suggestion:
    """A step that asks for more than its job has does not start."""
    fixed = {option for task in tasks for option in task.srun_options or ()}
    is_narrower = result.cpus != kept.cpus
    is_smaller = (result.memory_bytes or 0) < (kept.memory_bytes or 0)
    notes = list(result.notes)
    advice = "An srun in the script has its own {0}. If you change that too, {0}={1} is enough."
    if is_narrower and "--cpus-per-task" in fixed:
        notes.append(advice.format("--cpus-per-task", result.cpus_per_task))
        result = replace(kept, memory_bytes=result.memory_bytes)
    if is_smaller and "--mem" in fixed:
        notes.append(advice.format("--mem", _spell_memory(result.memory_bytes or 0)))
        result = replace(result, memory_bytes=kept.memory_bytes)
    if (is_narrower or is_smaller) and any(task.srun_options is None for task in tasks):
        notes.append("If an srun in the script has its own --cpus-per-task or --mem, lower it too.")
    return replace(result, notes=notes)


def _fewer_gpus(result: Suggestion, usages: list[Usage]) -> Suggestion:
    """In words only: the option that asked for them is not known, nor the type that it names."""
    used = most(usage.gpus.used for usage in usages if usage.gpus)
    if used is None or result.gpus is None or used >= result.gpus:
        return result
    note = (
        f"It used {used} of {result.gpus} GPUs. Lower the number in your --gres or --gpus, and "
        "keep its type."
        if used
        else "It used no GPU. If it is not meant to, leave out your --gres or --gpus."
    )
    return replace(result, gpus=used, notes=[note, *result.notes])


def evidence_of(comparable: list[Usage], tasks: list[Usage]) -> list[Usage]:
    """The comparable jobs that count. A timeout that a success followed was most likely a hang."""
    completed = (u.job.started_at for u in (*tasks, *comparable) if u.state == "COMPLETED")
    newest = max(completed, default=None)
    return [
        usage
        for usage in comparable
        if usage.state in ("COMPLETED", "OUT_OF_MEMORY")
        or (usage.state == "TIMEOUT" and (not newest or usage.job.started_at > newest))
    ]


def suggest(
    request: Request, tasks: list[Usage], others: list[Usage], doubt: str | None = None
) -> Suggestion:
    """For a job or an array's tasks, given comparable jobs and any other reason for doubt."""
    usages, kept = [*tasks, *others], _as_requested(request, tasks)
    if killed := [state for state in _KILLED if any(task.state == state for task in tasks)]:
        return _after_kill(kept, tasks, killed)
    obstacle = _obstacle(tasks) or doubt
    notes = [f"{obstacle} Its need is not known, so nothing is lowered."] if obstacle else []
    may_lower = not obstacle and all(task.memory_bytes and task.shape for task in tasks)
    # Under --mem each step takes all of the job's memory, so they would wait for each other.
    if may_lower and any(task.has_steps_side_by_side for task in tasks):
        notes.append("Its steps run side by side, so its CPUs and memory are left as they are.")
        may_lower = False
    result = _fewer_cpus(kept, usages) if may_lower else kept
    result = replace(
        result, memory_bytes=_memory(request.memory_bytes, usages, may_lower=may_lower), notes=notes
    )
    result = _within_sruns(result, kept, tasks)
    result = result if obstacle else _fewer_gpus(result, usages)
    bursts_s = [u.shape.burst_s if u.shape and result.cpus != kept.cpus else 0 for u in usages]
    used_s = max(u.job.elapsed_s + more_s for u, more_s in zip(usages, bursts_s, strict=True))
    return replace(result, time_s=_time(request.time_s, used_s, may_lower=not obstacle))


def sbatch_options(request: Request, suggested: Suggestion) -> list[str]:
    """Those that differ from the request, with the ones that they depend on."""
    options = []
    is_narrower = suggested.cpus != request.cpus
    before, after = request.memory_bytes or 0, suggested.memory_bytes or 0
    # Memory may have been given for each CPU.
    has_memory = after and (is_narrower or after != before)
    # Slurm may put more tasks on one node than its memory was measured for.
    is_pinned = (request.nodes or 1) > 1 and (is_narrower or after < before) and suggested.tasks
    if is_pinned:
        options += [f"--nodes={request.nodes}", f"--ntasks-per-node={suggested.tasks_per_node}"]
    if is_narrower or is_pinned:
        options += [f"--ntasks={suggested.tasks}", f"--cpus-per-task={suggested.cpus_per_task}"]
    if has_memory:
        options.append(f"--mem={_spell_memory(after)}")
    if suggested.time_s and suggested.time_s != request.time_s:
        hours, minutes = divmod(math.ceil(suggested.time_s / 60), 60)
        days = f"{hours // 24}-" if hours >= 24 else ""
        options.append(f"--time={days}{hours % 24:02}:{minutes:02}:00")
    return options
