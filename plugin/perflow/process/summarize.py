"""The second stage: a batch's node files and names become the tables that SQL reads."""

import logging
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from perflow.collect.probes import Coverage
from perflow.process.batch import Batch
from perflow.process.carried import NodeRows
from perflow.process.facts import RunFacts
from perflow.process.findings.picture import Picture
from perflow.process.findings.rules import finding_rows
from perflow.process.memory import add_growth, add_named
from perflow.process.places import Names, Variables, read_names
from perflow.process.profile import Profile
from perflow.process.sums import Emit
from perflow.process.symbolize import NAMES_FILE, VARIABLES_FILE
from perflow.process.traffic import Traffic
from perflow.process.verdict import can_be_judged, rank_times, verdict_rows
from perflow.process.waits.blame import Blame, assign_blame
from perflow.store import pending
from perflow.store.nodefile import NodeFile
from perflow.store.schema import TABLES, Row, from_rows
from perflow.store.tablefile import TableWriter

logger = logging.getLogger(__name__)


def _judged(
    facts: RunFacts, tables: dict[str, list[Row]], profile: Profile, traffic: Traffic, blame: Blame
) -> dict[str, list[Row]]:
    """The verdict and the findings."""
    ranks = rank_times(facts, tables, profile.moments, traffic)
    verdicts = verdict_rows(tables["runs"][0], facts.processes, ranks)
    if not verdicts:
        return {}
    picture = Picture(
        run=tables["runs"][0],
        verdict=verdicts["verdicts"][0],
        tables=tables,
        processes=facts.processes,
        launched_others=any(step["launched_others"] for step in facts.steps),
        ranks=[rank for rank in ranks if can_be_judged(rank, tables["runs"][0])],
        traffic=traffic,
        paths=profile.paths,
        moments=profile.moments,
        waits=blame.table,
        compute_events=profile.compute_events(),
        compute_instructions=profile.compute_instructions,
        allocated={step["host"]: step["cpus"] for step in facts.steps if step["kind"] != "mpirun"},
    )
    return verdicts | {"findings": finding_rows(picture)}


def _summarize_run(
    run_id: str, nodes: list[NodeFile], names: Names, variables: Variables, emit: Emit
) -> None:
    facts = RunFacts(nodes)
    blame = assign_blame(run_id, facts)
    facts.correct_clocks(blame.offsets_ns())
    start_ns, end_ns = facts.span_ns or (0, 0)
    profile = Profile(run_id, names, facts.events, (start_ns // 1000, end_ns // 1000), blame, emit)
    traffic, coverage = Traffic(run_id, emit), Coverage()
    ends = [*facts.first_ids[1:], len(facts.processes)]
    for node, step, first, end in zip(nodes, facts.steps, facts.first_ids, ends, strict=True):
        logger.info("Summarizing run %s on %s", run_id, step["host"])
        processes = facts.processes[first:end]
        rank_of = np.array([-1 if p["rank"] is None else p["rank"] for p in processes], np.int64)
        parents, places = profile.add_node(node, step, processes, rank_of)
        traffic.add_node(node, first, rank_of)
        start_us = (start_ns + step["clock_offset_ns"]) // 1000
        carried = NodeRows(run_id, first, rank_of, start_us, emit)
        carried.carry_all(node)
        for loops in node.batches("loop"):
            carried.carry("loops", loops)
        coverage.add_rows(node.rows("instrumented"))
        add_named(node, carried, parents, places, variables)
        add_growth(node, processes, start_us)
    profile.finish({row["event"] for row in facts.counters if row["value"] is not None})
    facts.add_samples(profile.samples_by_process, profile.weight_us_by_process)

    tables = facts.tables()
    tables["runs"][0]["unsymbolized_s"] = profile.unsymbolized_s
    if blame.until_ns is not None:
        tables["runs"][0]["waits_until_s"] = (blame.until_ns - start_ns) / 1e9
    for row in tables["ranks"]:
        row["mpi_s"] = traffic.ranks[row["rank"]].mpi_s or None
    tables["parallel_regions"] = profile.parallel.regions
    tables["parallel_threads"] = profile.parallel.threads
    tables["instrumented"] = coverage.rows()
    tables["path_waits"] = profile.moments.charge()
    if blame.table is not None:
        emit("waits", blame.table)
    tables |= _judged(facts, tables, profile, traffic, blame)
    # `runs` comes last, since only a run that has its row there is published.
    for table, rows in sorted(tables.items(), key=lambda item: item[0] == "runs"):
        emit(table, from_rows(TABLES[table], (row | {"run_id": run_id} for row in rows)))


def summarize(batch: Batch, symbolized: Path, output: Path) -> None:
    """Read the folder that `symbolize` wrote, and write one file for each table into `output`."""
    names = read_names(symbolized / NAMES_FILE)
    variables = Variables(symbolized / VARIABLES_FILE)
    output.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        writers = {
            table: stack.enter_context(TableWriter(output / f"{table}.parquet", columns))
            for table, columns in TABLES.items()
        }

        def emit(table: str, rows: pa.Table) -> None:
            writers[table].add(rows)

        for run_id, paths in batch.runs.items():
            try:
                # One that is gone was found damaged, and set aside.
                if nodes := [NodeFile(path) for path in paths if path.exists()]:
                    _summarize_run(run_id, nodes, names, variables, emit)
            except FileNotFoundError:
                logger.info("A file of run %s went while it was read", run_id)
            except (LookupError, ValueError, TypeError, ArithmeticError) as error:
                pending.reject(batch.folder, run_id, [path.stem for path in paths])
                logger.warning(
                    "the files in %s make no run (%r), and are left out. "
                    "`perflow process --again all` tries them again.",
                    paths[0].parent,
                    error,
                )
