"""A running job, from what its nodes saw in their spools."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from perflow.analysis.hangs import Hang, RankState, find_hang
from perflow.model.app import app_of
from perflow.model.attribution import own_places
from perflow.model.call_paths import UNKNOWN, CallPath, CallPaths, Function
from perflow.model.categories import mpi_call
from perflow.model.folding import Folded, fold
from perflow.model.scripts import NAMED_MODULE
from perflow.store.paths import UserFolder
from perflow.store.schema import Row
from perflow.symbols.names import module_name
from perflow.symbols.resolver import Resolver

# A rank whose last poll found nothing this recently is still polling.
_POLLING_S = 0.25
_CURRENT_S = 1.0


@dataclass(frozen=True)
class HotStack:
    frames: list[str]  # outermost first, down to the MPI call if there is one
    cpu_s: float
    ranks: list[int]


@dataclass(frozen=True)
class LiveGpu:
    host: str
    gpu: int
    uuid: str
    model: str | None
    busy_fraction: float | None
    used_memory_bytes: int | None
    memory_bytes: int | None
    power_w: float | None


@dataclass(frozen=True)
class LiveRun:
    run_id: str
    step: str
    app: str
    elapsed_s: float
    window_s: float
    cpu_s: float
    ranks: list[RankState]
    stacks: list[HotStack]
    hang: Hang | None
    gpus: list[LiveGpu]


def _name_addresses(
    folder: UserFolder, answers: list[Row]
) -> dict[tuple[str, str | None, int], tuple[Function, ...]]:
    wanted = defaultdict(set)
    for answer in answers:
        for _, module, address in answer["frames"]:
            if module >= 0:
                wanted[tuple(answer["modules"][module])].add(address)
    names: dict[tuple[str, str | None, int], tuple[Function, ...]] = {}
    for (path, key), addresses in wanted.items():
        with Resolver(folder, path, key) as resolver:
            for address in addresses:
                functions = resolver.locate(address).functions
                names[path, key, address] = tuple((name, module_name(path)) for name in functions)
    return names


def _program_part(path: CallPath) -> list[str]:
    """Its frames, without the insides of an MPI call or of a wait for a GPU."""
    waits = (place + 1 for place, kind in enumerate(path.categories) if kind in ("mpi", "gpu"))
    end = next(waits, len(path.functions))
    return [name for name, _ in path.functions[:end]]


def _own_function(path: CallPath) -> str | None:
    own = own_places([module for _, module in path.functions])
    computing = [place for place in own if path.categories[place] == "compute"]
    return path.functions[computing[-1]][0] if computing else None


def _state(process: Row) -> RankState:
    call = process["mpi"] or {}
    is_polling = bool(call) and call["is_fruitless"] and call["since_s"] < _POLLING_S
    is_inside = is_polling or bool(call.get("is_inside"))
    current = Counter(
        _own_function(path)
        for path, _, age_s in process["samples"]
        if age_s < _CURRENT_S and (path.categories[-1] == "mpi") == is_inside
    )
    site = _own_function(call["site"]) if call.get("site") else None
    sampled = current.most_common(1)[0][0] if current else None
    state = RankState(
        rank=process["rank"],
        host=process["host"],
        pid=process["pid"],
        call=call["call"] if is_inside else None,
        peer=call["peer"] if is_inside and call["peer"] >= 0 else None,
        tag=call["tag"] if is_inside and call["tag"] >= 0 else None,
        is_polling=is_polling,
        for_s=call["quiet_s" if is_polling else "since_s"] if call else None,
        quiet_s=call.get("quiet_s"),
        function=site or sampled if is_inside else sampled,
        blocked_in=None if is_inside or sampled else process["blocked_in"],
        last_call=None if is_inside else call.get("call"),
        last_call_from=None if is_inside else site,
    )
    return state if is_inside else _seen_from_outside(state, process)


def _mpi_call(path: CallPath) -> str | None:
    return next(filter(None, (mpi_call(name) for name, _ in path.functions)), None)


def _seen_from_outside(state: RankState, process: Row) -> RankState:
    """Adds where it sleeps. Without the runtime, its stack also gives its MPI call."""
    path = None
    if sleep := process["sleep"]:
        path = sleep["path"]
        function = path and (_own_function(path) or path.functions[-1][0])
        blocked_in = process["blocked_in"] or "the kernel"
        state = replace(state, wait=sleep["wait"], function=function, blocked_in=blocked_in)
        state = state if process["mpi"] else replace(state, for_s=sleep["for_s"])
    elif process["samples"] and not state.blocked_in:
        path = min(process["samples"], key=lambda sample: sample[2])[0]
        state = replace(state, function=state.function or _own_function(path))
    if path and path.categories[-1] == "gpu":
        return replace(state, wait="gpu", function=_own_function(path))
    if path and not process["mpi"] and (call := _mpi_call(path)):
        return replace(state, call=call, function=_own_function(path))
    return state


def _live_run(processes: list[Row], gpus: list[LiveGpu], window_s: float, top: int) -> LiveRun:
    seconds: dict[tuple[str, ...], float] = defaultdict(float)
    ranks = defaultdict(set)
    for process in processes:
        for path, weight_s, _ in process["samples"]:
            frames = tuple(_program_part(path))
            seconds[frames] += weight_s
            ranks[frames].add(process["rank"])
    hottest = sorted(seconds, key=lambda frames: -seconds[frames])[:top]
    # Of a rank's processes, the one that uses MPI, or that the rest wait for, or the busiest.
    ordered = sorted(processes, key=lambda p: (bool(p["mpi"]), bool(p["sleep"]), p["cpu_s"]))
    chosen = {process["rank"]: process for process in ordered}
    states = [_state(chosen[rank]) for rank in sorted(chosen)]
    main = max(processes, key=lambda process: (bool(process["mpi"]), process["cpu_s"]))
    return LiveRun(
        run_id=main["run_id"],
        step=main["step"],
        app=app_of(main["exe"] or "?", main["arguments"]).name,
        elapsed_s=max(process["elapsed_s"] for process in processes),
        window_s=window_s,
        cpu_s=sum(seconds.values()),
        ranks=states,
        stacks=[
            HotStack(list(frames), seconds[frames], sorted(ranks[frames])) for frames in hottest
        ],
        hang=find_hang(states),
        gpus=sorted(gpus, key=lambda gpu: (gpu.host, gpu.gpu)),
    )


def live_runs(folder: UserFolder, answers: list[Row], window_s: float, top: int) -> list[LiveRun]:
    """`answers` are those of perflow.collect.live_probe. A script that only waits is left out."""
    names = _name_addresses(folder, answers)
    paths = CallPaths()
    by_run, gpus = defaultdict(list), defaultdict(list)
    for answer in answers:
        for row in answer["gpus"]:
            for run_id in row.pop("runs"):
                gpus[run_id].append(LiveGpu(**row))
        folded: list[Folded] = []
        for parent, module, address in answer["frames"]:
            functions = names[*answer["modules"][module], address] if module >= 0 else (UNKNOWN,)
            language = "native"
            if module == NAMED_MODULE:
                language, function, holder = answer["named"][address]
                functions = ((function, holder),)
            above = folded[parent] if parent >= 0 else Folded()
            folded.append(fold(paths, above, functions, language))
        nodes = [each.node for each in folded]
        found = {node: paths[paths.path_id(node, 0)] for node in set(nodes)}
        for process in answer["processes"]:
            samples = [(found[nodes[frame]], *rest) for frame, *rest in process["samples"]]
            call = process["mpi"]
            if call and call["site"] is not None:
                call = call | {"site": found[nodes[call["site"]]]}
            if sleep := process["sleep"]:
                sleep["path"] = None if sleep["frame"] is None else found[nodes[sleep["frame"]]]
            by_run[process["run_id"]].append(process | {"samples": samples, "mpi": call})
    runs = [_live_run(own, gpus[run_id], window_s, top) for run_id, own in by_run.items()]
    busy = [run for run in runs if run.step not in ("batch", "interactive") or run.cpu_s > 0.1]
    return sorted(busy or runs, key=lambda run: -run.elapsed_s)
