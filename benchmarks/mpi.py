"""What is added to an MPI call, beside EZTrace."""

import shutil
from collections.abc import Iterator

from bench import MPIRUN, Bench, said
from figures import Figure, ratios

_TOOLS = {
    "PerFlow": "",
    "PerFlow with waits": "waits",
    "PerFlow with nompi": "nompi",
    "EZTrace": None,
}


def _output(bench: Bench, program: str, spec: str | None, ranks: int) -> str:
    """Without a SPEC, it is EZTrace's."""
    shutil.rmtree(f"{program}_trace", ignore_errors=True)
    variables = bench.environment(spec) | {"OMPI_MCA_btl": "self" if ranks == 1 else "self,vader"}
    if spec == "waits":  # room for the event of each call, so that it is measured at full cost
        variables["PERFLOW_SPOOL_KB"] = str(512 << 10)
    launcher = [*MPIRUN, ranks] if ranks > 1 else []
    tool = ["eztrace", "-t", "openmpi"] if spec is None else []
    return bench.cost(*launcher, *tool, program, variables=variables).output


def _beside(
    bench: Bench, ranks: int, loops: dict[str, float | None], most: float
) -> Iterator[Figure]:
    program = bench.build("mpi_calls", compiler="mpicc.openmpi")
    rounds = [
        {tool: _output(bench, program, spec, ranks) for tool, spec in _TOOLS.items()}
        for _ in range(bench.rounds)
    ]
    for i, (loop, at_most) in enumerate(loops.items()):
        yield Figure(f"{loop}: plain", [said("plain", r["PerFlow"])[i] for r in rounds], "ns")
        added = {tool: [said("added", each[tool])[i] for each in rounds] for tool in _TOOLS}
        targets = {"PerFlow": at_most, "PerFlow with nompi": at_most and 1}
        for tool, found in added.items():
            yield Figure(f"  added by {tool}", found, "ns", targets.get(tool))
        clocks = [said("clocks", each["PerFlow"])[i] for each in rounds]
        yield Figure("  added by only reading the CPU's counter around each call", clocks, "ns")
        yield Figure("  PerFlow / EZTrace", ratios(added["PerFlow"], added["EZTrace"]), "", most)


def calls(bench: Bench) -> Iterator[Figure]:
    loops: dict[str, float | None] = {"MPI_Test": 6, "MPI_Iprobe": 6}
    return _beside(
        bench, 1, loops | {"each of Send, Recv": 20, "each of Irecv, Isend, Wait": 20}, 1
    )


def ping_pong(bench: Bench) -> Iterator[Figure]:
    return _beside(bench, 2, {"8 bytes one way, in shared memory": None}, 1 / 3)
