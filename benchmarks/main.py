"""What PerFlow costs, each figure beside its peer from the same run."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import automatic
import endings
import heap
import hpcc
import interpreters
import mpi
import probes
import samples
import scale
import served
import starts
import traces
import turns
import workloads
from bench import Bench
from figures import Figure
from perflow.collect.host import host_facts
from perflow.grammar import probe_event

BENCHMARKS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "handler": samples.handler,
    "samples": samples.whole_cost,
    "start": starts.processes_and_threads,
    "memory": starts.memory,
    "help": starts.command,
    "mpi": mpi.calls,
    "ping-pong": mpi.ping_pong,
    "calibration": turns.calibration,
    "turns": turns.figures,
    "hpcc": hpcc.figures,
    "workloads": workloads.beside_peers,
    "python-frames": interpreters.frames,
    "python-peers": interpreters.slowdown,
    "python-shares": interpreters.shares,
    "auto": automatic.figures,
    "auto-turns": turns.automatic,
    "observer": automatic.observer,
    "auto-steps": automatic.steps,
    "srun": endings.srun_s_return,
    "srun-hour": endings.after_an_hour,
    "report": endings.first_report,
    "heap": heap.figures,
    "probes": probes.figures,
    "history": scale.history,
    "million": scale.million,
    "serve": served.figures,
    "growth": scale.growth,
    "ranks": scale.ranks,
    "tenfold": scale.samples_and_threads,
    "trace": traces.figures,
    "trace-reader": traces.reader,
    "page": scale.page,
    "bytes": scale.bytes_of_a_sample,
}


def _machine() -> str:
    host = host_facts()
    source = next((e for e in ("cycles", "task-clock") if not probe_event(e).errno), "cpu-timer")
    return (
        f"{host['cpu_model']}, {os.cpu_count()} CPUs, Linux {host['kernel']}, samples by {source}"
    )


def _print_scorecard(figures: list[dict[str, object]]) -> None:
    judged = [figure for figure in figures if figure["met"] is not None]
    missed = [figure for figure in judged if not figure["met"]]
    print(f"\n== {len(judged) - len(missed)} of {len(judged)} targets met")
    for figure in missed:
        print(f"missed in {figure['benchmark']}: {str(figure['what']).strip()}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", action="extend", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--rounds", type=int, choices=range(1, 101), default=5, metavar="N")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures there too")
    parser.add_argument("--keep", type=Path, help="a folder to leave the stores in, and reuse")
    arguments = parser.parse_args()
    print(machine := _machine())
    figures: list[dict[str, object]] = []
    failures: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix="perflow-bench-") as temporary:
        bench = Bench((arguments.keep or Path(temporary)).resolve(), arguments.rounds)
        bench.folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.only or BENCHMARKS:
            print(f"\n== {name}", flush=True)
            try:
                for figure in BENCHMARKS[name](bench):
                    print(figure, flush=True)
                    facts = {"benchmark": name, "median": figure.median, "met": figure.is_met}
                    figures.append(facts | asdict(figure))
            except (FileNotFoundError, RuntimeError) as error:
                failures[name] = str(error)
                print(f"{name} could not run: {error}", file=sys.stderr)
            if arguments.json:
                whole = {"machine": machine, "figures": figures, "failures": failures}
                arguments.json.write_text(json.dumps(whole, indent=1))
    _print_scorecard(figures)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
