"""What `perflow instrument` adds to a call, beside uftrace, and how it does on real programs."""

import json
import re
from collections.abc import Iterator

from bench import PERFLOW, Bench, Cost, said
from figures import Figure, ratios
from perflow.instrument.program import AVAILABLE

_EVERYTHING = "--min-instructions=0"
_MOST_PLANNINGS = 3


def _run(bench: Bench, *command: object) -> Cost:
    return bench.cost(*command, variables={"PERFLOW_STORE": str(bench.folder / "probes")})


def _instrument(bench: Bench, program: str, name: str, *options: str) -> Cost:
    return bench.perflow(
        bench.folder / "probes", "instrument", _EVERYTHING, "-o", name, *options, "--", program
    )


def _check_counts(bench: Bench, calls: int) -> None:
    """A tool that had missed the function would look cheap."""
    query = "SELECT DISTINCT calls FROM regions WHERE name = 'short_function'"
    ours = _run(bench, PERFLOW, "sql", "--format=json", query).output
    theirs = _run(bench, "uftrace", "report", "--no-pager").output
    if json.loads(ours[ours.index("[") :]) != [{"calls": calls}]:
        raise RuntimeError(f"PerFlow did not count {calls} calls: {ours}")
    if not re.search(rf"\b{calls} +short_function", theirs):
        raise RuntimeError(f"uftrace did not count {calls} calls: {theirs}")


def _calls(bench: Bench) -> Iterator[Figure]:
    program = bench.build("called")
    _instrument(bench, program, "traced")
    _instrument(bench, program, "covered", "--mode=coverage")
    commands = {
        "--mode trace": ["./traced"],
        "--mode coverage": ["./covered"],
        "uftrace": ["uftrace", "record", "--no-libcall", "-P", ".", program],
    }
    added: dict[str, list[float]] = {name: [] for name in commands}
    plain = []
    for _ in range(bench.rounds):
        output = _run(bench, program).output
        plain += said("call_ns", output)
        for name, command in commands.items():
            added[name].append(said("call_ns", _run(bench, *command).output)[0] - plain[-1])
    _check_counts(bench, int(said("calls", output)[0]))
    yield Figure("a call, plain", plain, "ns")
    for name, found in added.items():
        yield Figure(f"  added by {name}", found, "ns", 40 if name == "--mode trace" else None)
    cheaper = ratios(added["uftrace"], added["--mode trace"])
    yield Figure("  uftrace / --mode trace", cheaper, "", at_least=4)


def _patched(bench: Bench, name: str) -> Figure:
    lines = (bench.folder / AVAILABLE).read_text().splitlines()
    done = [line.endswith("\tinstrumented") for line in lines if not line.startswith("#")]
    share = 100 * sum(done) / len(done)
    return Figure(f"{name}: patched, of {len(done):,} functions", [share], "%", at_least=90)


def _lammps(bench: Bench) -> Iterator[Figure]:
    library = "--include-library=lammps"
    plannings = [
        _instrument(bench, "lmp", "lmp.traced", library)
        for _ in range(min(bench.rounds, _MOST_PLANNINGS))
    ]
    yield _patched(bench, "LAMMPS")
    yield Figure("  planning", [cost.wall_s for cost in plannings], "s", 60)
    yield Figure("  planning's memory", [cost.peak_mb for cost in plannings], "MB")
    _instrument(bench, "lmp", "lmp.covered", library, "--mode=coverage")
    loops_s: dict[str, list[float]] = {"lmp": [], "./lmp.traced": [], "./lmp.covered": []}
    for _ in range(bench.rounds):
        for program, found in loops_s.items():
            found += said("Loop time of", _run(bench, program, *bench.lammps("run 250")[1:]).output)
    for program, mode in (("./lmp.traced", "trace"), ("./lmp.covered", "coverage")):
        slower = ratios(loops_s[program], loops_s["lmp"])
        yield Figure(f"  its loop, all in --mode {mode} / plain", slower, "")


def figures(bench: Bench) -> Iterator[Figure]:
    bench.empty("probes")
    yield from _calls(bench)
    _instrument(bench, "hpcc", "hpcc.traced")
    yield _patched(bench, "HPCC")
    yield from _lammps(bench)
