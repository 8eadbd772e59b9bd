"""A running job, on one screen."""

from collections import defaultdict

from perflow.analysis.hangs import Hang, RankState
from perflow.analysis.live import HotStack, LiveRun
from perflow.render.table import Table
from perflow.render.terminal import heading, say, show
from perflow.symbols.names import short_name
from perflow.text import list_ranks, name_ranks, percent, plural, seconds, size

# With more ranks than this, those that do the same share a line.
_MOST_LINES = 32
_FRAMES_SHOWN = 5


def _doing(state: RankState, *, with_peer: bool = True) -> str:
    where = short_name(state.function) if state.function else None
    if state.call:
        parts = {"peer": state.peer, "tag": state.tag} if with_peer else {}
        details = ", ".join(f"{name} {value}" for name, value in parts.items() if value is not None)
        text = f"{'polling with' if state.is_polling else 'in'} {state.call}"
        return text + (f" ({details})" if details else "") + (f", from {where}" if where else "")
    if state.wait == "gpu" and state.blocked_in != "stopped":
        text = "waiting for a GPU" + (f", in {where}" if where else "")
    elif state.wait and state.blocked_in != "stopped":
        text = f"blocked in {where or state.blocked_in} ({state.wait})"
    elif state.blocked_in:
        text = "stopped" if state.blocked_in == "stopped" else f"blocked in {state.blocked_in}"
    else:
        text = f"running {where}" if where else "running"
    if state.last_call and (state.blocked_in or not where):
        origin = f" from {short_name(state.last_call_from)}" if state.last_call_from else ""
        text += f", after {state.last_call}{origin}"
    return text


def hang_sentences(run: LiveRun, hang: Hang) -> list[tuple[str, bool]]:
    """Each with whether it points at the cause."""
    states, sentences = {state.rank: state for state in run.ranks}, []
    if hang.different:
        verb = "differ" if hang.different[1:] else "differs"
        first = states[hang.different[0]]
        who = f"{name_ranks(hang.different).capitalize()} {verb}: rank {first.rank}"
        sentences.append((f"{who} (pid {first.pid} on {first.host}) is {_doing(first)}.", True))
    verb = "are" if hang.waiting[1:] else "is"
    doing = _doing(states[hang.waiting[0]], with_peer=not hang.waiting[1:])
    sentences.append((f"{name_ranks(hang.waiting).capitalize()} {verb} {doing}.", False))
    if hang.cycle:
        ring = [
            *map(str, hang.cycle[:16]),
            *(["…"] if len(hang.cycle) > 16 else []),
            str(hang.cycle[0]),
        ]
        sentences.append((f"Each of these waits for the next: {' → '.join(ring)}.", True))
    return sentences


def _rank_table(states: list[RankState]) -> Table:
    each = len(states) <= _MOST_LINES
    groups = defaultdict(list)
    for state in states:
        groups[state.rank if each else None, _doing(state, with_peer=each)].append(state)
    rows = []
    for (_, doing), members in groups.items():
        hosts = {state.host for state in members}
        times = [state.for_s for state in members if state.for_s is not None]
        rows.append(
            [
                list_ranks(state.rank for state in members),
                plural(len(hosts), "node") if len(hosts) > 1 else members[0].host,
                seconds(min(times)) if times else "",
                doing,
            ]
        )
    return Table("Each rank now", ["RANK", "NODE", "FOR", "DOING"], rows, [2], [3])


def _gpu_table(run: LiveRun) -> Table:
    """Of many, the least busy."""
    gpus = run.gpus
    if len(gpus) > _MOST_LINES:
        gpus = sorted(gpus, key=lambda gpu: gpu.busy_fraction or 0)[:_MOST_LINES]
    rows = [
        [
            gpu.host,
            str(gpu.gpu),
            "" if gpu.busy_fraction is None else percent(gpu.busy_fraction, 1),
            " of ".join(size(n) for n in (gpu.used_memory_bytes, gpu.memory_bytes) if n is not None)
            if gpu.used_memory_bytes is not None
            else "",
            "" if gpu.power_w is None else f"{gpu.power_w:,.0f} W",
            gpu.model or gpu.uuid,
        ]
        for gpu in gpus
    ]
    title = "GPUs" if gpus is run.gpus else f"The least busy of {len(run.gpus):,} GPUs"
    columns = ["NODE", "GPU", "BUSY", "MEMORY", "POWER", "MODEL"]
    return Table(f"{title} in the last {run.window_s:g} s", columns, rows, range(1, 5), [5])


def _chain(stack: HotStack) -> str:
    names = [short_name(name) for name in stack.frames]
    names = names[names.index("main") :] if "main" in names else names
    return " ← ".join(names[::-1][:_FRAMES_SHOWN])


def live_title(job: str | None, run: LiveRun) -> str:
    parts = [run.app, f"job {job}.{run.step}" if job else "", plural(len(run.ranks), "rank")]
    return " · ".join(filter(None, [*parts, f"running for {seconds(run.elapsed_s)}"]))


def live_tables(run: LiveRun) -> list[Table]:
    rows = [[percent(s.cpu_s, run.cpu_s), list_ranks(s.ranks, 3), _chain(s)] for s in run.stacks]
    title = f"Hottest stacks of the last {run.window_s:g} s"
    stacks = Table(title, ["CPU", "RANKS", "STACK"], rows, [0], [2])
    return [_rank_table(run.ranks), _gpu_table(run), stacks]


def print_live(job: str | None, run: LiveRun) -> None:
    say(live_title(job, run), "bold")
    if run.hang:
        heading(f"Stuck for {seconds(run.hang.for_s)}")
        for sentence, is_cause in hang_sentences(run, run.hang):
            say(sentence, "bold yellow" if is_cause else "", indent=2)
    for table in live_tables(run):
        show(table)
    if not run.stacks:
        heading(f"No thread has run in the last {run.window_s:g} s.")
