"""The job does not fit its cores: it leaves them idle, crowds them, or shares them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from perflow.process.findings.picture import Finding, Picture
from perflow.process.split import RankTime
from perflow.text import format_cpus, name_ranks, percent, plural, seconds

_BRIEF_RUN_S = 0.5
_NOTABLY_IDLE = 0.2
# Beside its rank's busiest, a thread with less than this is a helper.
_HELPER = 0.05


def idle_cores(picture: Picture) -> Iterator[Finding]:
    run = picture.run
    allocated = run["job_cpus"] if run["step_id"] == "batch" else run["cpus_allocated"]
    # Without Slurm nothing is allocated, and what a script's own steps use is in their runs.
    if run["job_id"] is None or picture.launched_others or len(picture.ranks) < run["ranks"]:
        return
    if not allocated or run["elapsed_s"] < _BRIEF_RUN_S:
        return
    # One thread to a core is sound, though Slurm counts each of its hardware threads.
    cores = allocated // max(host["threads_per_core"] or 1 for host in picture.hosts.values())
    used = sum(rank.cores for rank in picture.ranks)
    if cores - used >= max(1, _NOTABLY_IDLE * cores):
        yield Finding(
            "idle_cores",
            run["elapsed_s"] * (cores - used) / cores,
            f"{cores - used} of {cores} allocated cores were idle.",
            f"{plural(len(picture.ranks), 'rank')} kept at most {plural(used, 'thread')} busy, "
            f"and the job held {plural(allocated, 'CPU')}.",
            "Ask for fewer CPUs, or use them: more tasks with srun, or more threads, as with "
            "OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK.",
        )


def copies(picture: Picture) -> Iterator[Finding]:
    alone = [row for row in picture.processes if row["world_size"] == 1 and row["rank"] is not None]
    commands: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for row in alone:
        commands[row["exe"], *row["arguments"]].add(row["rank"])
    ranks = max((sorted(ranks) for ranks in commands.values()), key=len, default=[])
    if len(ranks) > 1:
        is_mpich = alone[0]["mpi_library"] == "MPICH"
        yield Finding(
            "copies",
            picture.run["elapsed_s"] * (len(ranks) - 1) / len(picture.ranks),
            f"This is {len(ranks)} copies of a one-rank job, not one job of {len(ranks)} ranks.",
            "Each ran the same command, and MPI_COMM_WORLD had size 1 in each.",
            f"Launch it with srun --mpi={'pmi2' if is_mpich else 'pmix'}, or with the mpirun of "
            f"the {alone[0]['mpi_library']} that it was built with.",
            ranks,
        )


def _most_crowded(ranks: list[RankTime]) -> tuple[frozenset[int], int]:
    """The set of CPUs with the most busy threads confined to each, and the number of those."""
    masks: list[Counter[frozenset[int]]] = []
    for rank in ranks:
        least_s = _HELPER * max(thread.on_cpu_s + thread.waiting_s for thread in rank.threads)
        busy = [t for t in rank.threads if t.on_cpu_s + t.waiting_s >= least_s]
        masks.append(Counter(frozenset(t.row["cpus"]) for t in busy if t.row["cpus"]))
    demands = {
        cpus: sum(
            min(
                rank.runnable_threads,
                sum(count for mask, count in own.items() if mask <= cpus),
            )
            for rank, own in zip(ranks, masks, strict=True)
        )
        for cpus in {cpus for own in masks for cpus in own}
    }
    return max(demands.items(), key=lambda pair: pair[1] / len(pair[0]), default=(frozenset(), 0))


def contention(picture: Picture) -> Iterator[Finding]:
    worst = max(picture.ranks, key=lambda rank: rank.waiting_s)
    # A rank that waits for a CPU only to go on waiting for a message has lost nothing.
    cost_s = min(worst.waiting_s, picture.runtime_s - max(picture.work_s.values()))
    if not picture.is_notable(cost_s):
        return
    neighbours = [rank for rank in picture.ranks if rank.host == worst.host]
    cpus, crowd = _most_crowded(neighbours)
    victims = [rank.rank for rank in picture.ranks if rank.waiting_s >= worst.waiting_s / 2]
    share = percent(worst.waiting_s, picture.run["elapsed_s"])
    evidence = (
        f"The threads of {name_ranks(victims)} waited for a CPU for up to "
        f"{seconds(worst.waiting_s)}, {share} of the run."
    )
    where = f"CPU{'s' * (len(cpus) > 1)} {format_cpus(cpus)} of {worst.host}"
    if crowd <= len(cpus):
        yield Finding(
            "interference",
            cost_s,
            f"Something else was running on {where}.",
            f"{evidence} The run had only {plural(crowd, 'busy thread')} there.",
            "Look for other processes there, and for a limit on CPU time. Under Slurm, try "
            "--exclusive.",
            victims,
        )
        return
    online = picture.hosts[worst.host]["cpus_online"] or len(cpus)
    allocated = (picture.run["cpus_allocated"] or 0) // picture.run["nodes"]
    capacity = min(online, picture.allocated.get(worst.host) or allocated or online)
    if len(cpus) < capacity and sum(rank.runnable_threads for rank in neighbours) <= capacity:
        yield Finding(
            "bad_binding",
            cost_s,
            f"{crowd} busy threads are bound to {where}, while others are free.",
            f"{evidence} The run could have used {plural(capacity, 'CPU')} there.",
            "Give each thread a core: check --cpus-per-task and --cpu-bind, mpirun's --bind-to, "
            "OMP_PLACES and any taskset.",
            victims,
        )
    else:
        yield Finding(
            "oversubscription",
            cost_s,
            f"{crowd} busy threads share {plural(len(cpus), 'CPU')} on {worst.host}.",
            evidence,
            "Run fewer ranks or threads (OMP_NUM_THREADS, OPENBLAS_NUM_THREADS), or ask for more "
            "CPUs.",
            victims,
        )
