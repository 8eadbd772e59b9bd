"""Data that moves in pieces so small that each costs more than its bytes."""

from collections.abc import Iterator

from perflow.process.findings.picture import Finding, Picture
from perflow.process.traffic import TINY_ACCESS_BYTES, TINY_MESSAGE_BYTES
from perflow.text import count, plural, seconds, size

_MANY_A_SECOND = 5000
# Moving this many bytes costs about as much as one more message.
_BYTES_PER_LATENCY = 8192
_MANY_ACCESSES = 1000


def tiny_messages(picture: Picture) -> Iterator[Finding]:
    most_work_s = max(picture.work_s.values())
    cost_s = 0.0
    ranks = [(rank, picture.traffic.ranks[rank.rank]) for rank in picture.ranks]
    tiny = sum(traffic.tiny_transfers for _, traffic in ranks)
    if tiny < _MANY_A_SECOND * picture.runtime_s * len(ranks):
        return
    for rank, traffic in ranks:
        # Waiting for a busier rank, or for a CPU, is not the messages' fault.
        excused_s = max(most_work_s - picture.work_s[rank.rank], rank.waiting_s)
        cost_s += max(0.0, traffic.mpi_s - traffic.setup_s - traffic.file_s - excused_s)
    latencies = sum(traffic.transfers + traffic.bytes / _BYTES_PER_LATENCY for _, traffic in ranks)
    cost_s *= tiny / max(tiny, latencies) / len(ranks)
    if picture.is_notable(cost_s):
        call = max(picture.traffic.tiny_by_call.items(), key=lambda pair: pair[1])[0]
        yield Finding(
            "tiny_messages",
            cost_s,
            f"Many tiny messages: {count(tiny)} of {size(TINY_MESSAGE_BYTES)} or less, most of "
            f"them by {call}.",
            f"That is {count(tiny / len(ranks) / picture.runtime_s)} a second from each rank, so "
            "latency sets the pace.",
            "Pack them into fewer, larger messages. `perflow mpi` shows their peers and tags.",
            function=call,
        )


def tiny_io(picture: Picture) -> Iterator[Finding]:
    files = picture.traffic.tiny_by_file
    # With `io`, what MPI-IO does is there twice: as its own calls, and as the files' calls.
    sides = [
        {path: each for path, each in files.items() if path.startswith("[MPI_") == is_mpi}
        for is_mpi in (False, True)
    ]
    files = max(sides, key=lambda side: sum(each.wall_s for each in side.values()))
    calls = sum(each.calls for each in files.values())
    wall_s = sum(each.wall_s for each in files.values())
    cost_s = min(picture.runtime_s, wall_s / sum(rank.cores for rank in picture.ranks))
    if calls < _MANY_ACCESSES or not picture.is_notable(cost_s):
        return
    path, worst = max(files.items(), key=lambda pair: pair[1].wall_s)
    mean = sum(each.bytes for each in files.values()) / calls
    where = f"through {path[1:-1]}" if path.startswith("[MPI_") else f"on {path}"
    yield Finding(
        "tiny_io",
        cost_s,
        f"Tiny I/O: {count(calls)} reads and writes of {size(mean)} on average, "
        + (where if worst.wall_s > wall_s / 2 else f"over {plural(len(files), 'file')}")
        + ".",
        f"Calls of under {size(TINY_ACCESS_BYTES)} took {seconds(wall_s)}, summed over ranks.",
        "Buffer them into calls of 1 MiB or more, flush less often, and use fewer files.",
    )
