"""What a heap profile adds to a malloc and its free, beside heaptrack and Massif."""

from collections.abc import Iterator

from bench import Bench, said
from figures import Figure, ratios
from perflow.resources import source_library

_PEERS = {"heaptrack": ["heaptrack", "-o", "heaptrack"], "Massif": ["valgrind", "--tool=massif"]}


def figures(bench: Bench) -> Iterator[Figure]:
    program = bench.build("allocate")

    def pair_ns(spec: str | None, *tool: str) -> float:
        variables = bench.environment(spec)
        if spec:
            variables["LD_PRELOAD"] = f"{source_library('heap')}:{variables['LD_PRELOAD']}"
        return said("pair_ns", bench.cost(*tool, program, 41, variables=variables).output)[0]

    added: dict[str, list[float]] = {name: [] for name in ("heap", "heap=exact", *_PEERS)}
    plain = []
    for _ in range(bench.rounds):
        plain.append(pair_ns(None))
        for name, found in added.items():
            whole = pair_ns(None, *_PEERS[name]) if name in _PEERS else pair_ns(name)
            found.append(whole - plain[-1])
    yield Figure("malloc and free, plain", plain, "ns")
    for name, found in added.items():
        yield Figure(f"  added by {name}", found, "ns", 15 if name == "heap" else None)
    for name in _PEERS:
        at_most = 1 if name == "heaptrack" else None
        yield Figure(
            f"  heap=exact / {name}", ratios(added["heap=exact"], added[name]), "", at_most
        )
