"""Finds the function to blame for some seconds. Findings and `perflow diff` both use it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from perflow.model.categories import category_below, is_openmp_runtime
from perflow.model.scripts import is_own_script
from perflow.symbols.names import is_system_module, is_unnamed

Frames = tuple[str, ...]  # outermost first

# A function stands for its caller if it holds this much of the caller's seconds.
_HOLDS = 0.7
# Nearly everything is below these, so they answer only for their own time.
_ROOTS = ("_start", "main", "MAIN__", "<module>", "<top level>")


def own_places(modules: Sequence[str | None]) -> list[int]:
    """Which frames of a path are the user's: a script's own, or else all but the system's."""
    scripts = [place for place, module in enumerate(modules) if is_own_script(module)]
    return scripts or [
        place for place, module in enumerate(modules) if module and not is_system_module(module)
    ]


def own_frames(frames: Sequence[str], modules: Sequence[str | None]) -> Frames:
    """A call path with only the user's frames. One that has none keeps its leaf.

    Stripped code goes to its nearest named caller, or without one to its program or library.
    """
    places = own_places(modules) or range(len(frames))[-1:]
    named = tuple(
        frames[place] for place in places if not is_unnamed(frames[place], modules[place])
    )
    return named or tuple(modules[place] or frames[place] for place in places[:1])


def own_frames_outside_waits(frames: Sequence[str], modules: Sequence[str | None]) -> Frames:
    """The same, above any call into MPI or wait for a GPU, and without an OpenMP runtime's."""
    kept = []
    for frame, module in zip(frames, modules, strict=True):
        if category_below("compute", frame, module or "") in ("mpi", "gpu"):
            break
        kept += [] if is_openmp_runtime(module) else [(frame, module)]
    names, holders = zip(*kept or [(frames[-1], modules[-1])], strict=True)
    return own_frames(names, holders)


def answerable(frames: Frames) -> dict[str, int]:
    """The functions that may be blamed for a path, with their depths."""
    start = max((i + 1 for i, name in enumerate(frames[:-1]) if name in _ROOTS), default=0)
    return {name: depth for depth, name in enumerate(frames) if depth >= start}


def _within(seconds: Mapping[Frames, float]) -> tuple[dict[str, float], dict[str, float]]:
    """For each function: the seconds in and below it, and the mean depth of those."""
    sums: dict[str, float] = defaultdict(float)
    depths: dict[str, float] = defaultdict(float)
    weights: dict[str, float] = defaultdict(float)
    for frames, spent_s in seconds.items():
        for name, depth in answerable(frames).items():
            sums[name] += spent_s
            depths[name] += abs(spent_s) * depth
            weights[name] += abs(spent_s)
    return sums, {name: depths[name] / (weights[name] or 1) for name in sums}


def responsible_function(
    seconds: Mapping[Frames, float], *, sign: int = 0, of_s: float | None = None
) -> tuple[str, float] | None:
    """The deepest function that accounts for most of a time difference, and the seconds it holds.

    `seconds` is by call path, and may be negative. The difference is `of_s`, or else the largest
    that any function holds: the largest gain if `sign` is 1, the largest loss if it is -1.
    """
    sums, depths = _within(seconds)
    candidates = (held for held in sums.values() if held * sign >= 0)
    if not (whole_s := of_s or max(candidates, key=abs, default=0)):
        return None
    holders = [name for name, held in sums.items() if _HOLDS <= held / whole_s <= 1 / _HOLDS]
    if not holders:
        return None
    # Depths are rounded so that a tie does not depend on the order of the sums.
    name = max(holders, key=lambda name: (round(depths[name], 6), name))
    return name, sums[name]
