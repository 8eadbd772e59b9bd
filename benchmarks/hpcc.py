"""What `--perflow` costs HPCC. No piece of it is like the next, so whole runs take turns."""

from collections.abc import Iterator

from bench import MPIRUN, PERFLOW, SAYS_ITS_TIMES, Bench, said
from figures import Figure, typical
from workloads import floor_library, write_hpcc_input


def _figures(bench: Bench, order: int, runs: int) -> Iterator[Figure]:
    """Each value is of so many runs in each way."""
    write_hpcc_input(bench, order)
    ways = {
        "plain": ([], []),
        "empty": ([], ["env", f"LD_PRELOAD={floor_library(bench)}"]),
        "perflow": ([PERFLOW, "run", "--"], []),
        "nompi": ([PERFLOW, "run", "-e", "nompi", "--"], []),
    }
    variables = {"PERFLOW_STORE": str(bench.empty("turned"))}

    def seconds(outside: list[str], inside: list[str]) -> float:
        command = *outside, *SAYS_ITS_TIMES, *MPIRUN, 2, *inside, "hpcc"
        output = bench.cost(*command, variables=variables).output
        return said("ended", output)[0] - said("began", output)[0]

    rounds = [
        [{way: seconds(*how) for way, how in ways.items()} for _ in range(runs)]
        for _ in range(bench.rounds)
    ]
    yield Figure(f"2 ranks, order {order}: a plain run", [r[0]["plain"] for r in rounds], "s")
    for label, way, over, most in (
        ("  an empty handler / none", "empty", "plain", None),
        ("  the runtime and the observer / empty", "perflow", "empty", 1.03),
        ("  the same with nompi", "nompi", "empty", None),
        ("  the runtime and the observer / plain", "perflow", "plain", None),
    ):
        found = [typical([each[way] / each[over] for each in own]) for own in rounds]
        yield Figure(label, found, "", most)


def figures(bench: Bench) -> Iterator[Figure]:
    """In the longer run, the starts of the runtime and the observer count for less."""
    yield from _figures(bench, 2000, 5)
    yield from _figures(bench, 4000, 2)
