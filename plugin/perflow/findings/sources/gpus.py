"""A run's GPUs are unused, crowded, short of memory or too hot."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from perflow.findings.gpu_waits import Gpu, idle_gpus, lost
from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.text import percent, plural, size

_LEAST_RUN_S = 1.0
_LITTLE_MEMORY, _FULL_MEMORY = 0.15, 0.9
_OVERHEATED = 0.2


def _name(gpu: Gpu) -> str:
    return f"GPU {gpu.gpu} of {gpu.host}"


def _crowded(gpus: list[Gpu]) -> Gpu | None:
    """One with several ranks, on a node where another has none."""
    by_host = defaultdict(list)
    for gpu in gpus:
        by_host[gpu.host].append(gpu)
    beside_unused = (
        gpu for own in by_host.values() if any(g.is_used is False for g in own) for gpu in own
    )
    fullest = max(
        beside_unused, key=lambda gpu: len(gpu.ranks or ()) * bool(gpu.is_used), default=None
    )
    if fullest and fullest.is_used and len(fullest.ranks or ()) > 1:
        return fullest
    return None


@rule("gpu_unused", "gpu_partly_used", "gpu_crowded")
def unused_gpus(run: RunTables) -> Iterator[Finding]:
    gpus, elapsed_s = run.rows(Gpu, "gpus"), run.row.elapsed_s
    unused = [gpu for gpu in gpus if gpu.is_used is False]
    if not unused or run.row.launched_others or elapsed_s < _LEAST_RUN_S:
        return
    # Without Slurm, a GPU that the command leaves alone is free for others.
    is_held = run.row.job_id is not None
    hours = len(unused) * elapsed_s / 3600
    cost_s = elapsed_s * len(unused) / len(gpus)
    cost = lost(hours) if is_held else ""
    if crowded := _crowded(gpus):
        ranks = crowded.ranks or []
        yield Finding(
            "gpu_crowded",
            cost_s,
            f"{run.name_ranks(ranks).capitalize()} are crowded on one GPU, while "
            f"{len(unused)} of the {len(gpus)} {'are' if unused[1:] else 'is'} never used.",
            f"They all used {_name(crowded)}.{cost}",
            "Give each its own, with srun's --gpus-per-task=1 or by choosing the device from "
            "SLURM_LOCALID.",
            ranks,
            gpu_hours=hours,
        )
    elif len(unused) == len(gpus):
        has_context = any(gpu.ranks for gpu in gpus)
        yield Finding(
            "gpu_unused",
            cost_s * is_held,
            f"{run.row.app} never used its {plural(len(gpus), 'GPU') if gpus[1:] else 'GPU'}.",
            (
                "It opened one, and was never seen to run anything there."
                if has_context
                else "Nothing was seen to run there."
            )
            + cost,
            "Check that this build supports GPUs, and is told to use one. Or ask for none.",
            gpu_hours=hours * is_held,
        )
    else:
        yield Finding(
            "gpu_partly_used",
            cost_s * is_held,
            f"It used only {len(gpus) - len(unused)} of its {len(gpus)} GPUs.",
            f"{', '.join(map(_name, unused[:3]))}{' and more' if unused[3:] else ''} "
            f"{'were' if unused[1:] else 'was'} never used.{cost}",
            "Ask for fewer GPUs. A program uses several only if it is told to, as with torchrun or "
            "a rank for each.",
            gpu_hours=hours * is_held,
        )


@rule("gpu_memory_full", "gpu_memory_low")
def gpu_memory(run: RunTables) -> Iterator[Finding]:
    shares = {
        gpu.peak_memory_bytes / gpu.memory_bytes: gpu
        for gpu in run.rows(Gpu, "gpus")
        if gpu.is_used and not gpu.is_shared and gpu.memory_bytes and gpu.peak_memory_bytes
    }
    if not shares or run.row.launched_others:
        return
    share, fullest = max(shares), shares[max(shares)]
    held = f"{size(fullest.peak_memory_bytes or 0)} of {size(fullest.memory_bytes or 0)}"
    if share >= _FULL_MEMORY:
        yield Finding(
            "gpu_memory_full",
            0.0,
            f"The memory of {_name(fullest)} was nearly full: {held}.",
            f"That is {percent(share, 1)}. TensorFlow, JAX and vLLM take most of a card at their "
            "start, whatever they need.",
            "A larger input may not fit. Use smaller batches, or ask for a larger GPU.",
            fullest.ranks or [] if run.ranks[1:] else [],
            gpu_hours=0.0,
        )
    elif share < _LITTLE_MEMORY:
        yield Finding(
            "gpu_memory_low",
            0.0,
            f"It used little GPU memory: at most {held}.",
            f"That is {percent(share, 1)} of {fullest.model or 'the card'}.",
            "Try larger batches. Or ask for a smaller GPU or a MIG instance.",
            gpu_hours=0.0,
        )


@rule("gpu_throttled")
def gpu_throttled(run: RunTables) -> Iterator[Finding]:
    """A busy card is meant to reach its power cap, so that alone is no finding."""
    hot = [
        g
        for g in run.rows(Gpu, "gpus")
        if g.is_used and (g.overheated_fraction or 0) >= _OVERHEATED
    ]
    if hot and not run.row.launched_others:
        worst = max(hot, key=lambda gpu: gpu.overheated_fraction or 0)
        hot_s = fmean(gpu.overheated_fraction or 0 for gpu in hot) * run.row.elapsed_s
        yield Finding(
            "gpu_throttled",
            hot_s / 2,  # the hardware's own slowdown halves the clock
            f"{_name(worst)} was throttled for heat or by its power supply, for "
            f"{percent(worst.overheated_fraction or 0, 1)} of the run.",
            f"Its UUID is {worst.uuid}.{lost(hours := len(hot) * hot_s / 2 / 3600)}",
            f"Tell your administrator, and meanwhile submit with --exclude={worst.host}.",
            gpu_hours=hours,
        )


RULES = (unused_gpus, idle_gpus, gpu_memory, gpu_throttled)
