"""MPI's time by call, for ranks that had no runtime to time their calls."""

from collections import defaultdict

from perflow.model.call_paths import CallPaths
from perflow.process.context import RunContext
from perflow.process.thread_shares import ThreadShares
from perflow.process.time_breakdown import RankTime
from perflow.tables.sources.mpi import MPI_SETUP_CALLS


def ask_for_calls(run: RunContext, shares: ThreadShares) -> None:
    """Before the samples are read."""
    for process in run.facts.processes:
        if process["has_runtime"] is False and process["rank"] is not None:
            shares.ranks[process["rank"]].mpi_calls = defaultdict(float)


def sum_calls(run: RunContext, shares: ThreadShares, paths: CallPaths) -> None:
    """After them, and before the verdict."""
    for number, rank in shares.ranks.items():
        if rank.mpi_calls is None or run.ranks[number].mpi_s:
            rank.mpi_calls = None
            continue
        for wall in rank.walls:
            if wall.category == "mpi" and wall.path_id is not None:
                rank.mpi_calls[paths.mpi_call_of(wall.path_id)] += wall.wall_s
        run.ranks[number].setup_s = sum(rank.mpi_calls.get(call, 0) for call in MPI_SETUP_CALLS)


def write_calls(run: RunContext, shares: ThreadShares, ranks: list[RankTime]) -> None:
    """They divide each rank's part of the verdict. Nothing has counted the calls."""
    rows = []
    for rank in ranks:
        calls = shares.ranks[rank.rank].mpi_calls or {}
        if sampled_s := sum(calls.values()):
            run.ranks[rank.rank].mpi_s = rank.parts["mpi_s"]
            scale = rank.parts["mpi_s"] / sampled_s
            rows += [{"rank": rank.rank, "call": c, "wall_s": s * scale} for c, s in calls.items()]
    run.out.add_rows("mpi_operations", rows)
