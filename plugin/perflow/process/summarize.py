"""The second stage: a batch's node files and names become the tables that SQL reads."""

import logging
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from perflow.process.batch import Batch
from perflow.process.facts import RunFacts
from perflow.process.places import Names, read_names
from perflow.process.profile import Emit, Profile
from perflow.process.symbolize import NAMES_FILE
from perflow.store.nodefile import NodeFile
from perflow.store.schema import TABLES, from_rows
from perflow.store.tablefile import TableWriter

logger = logging.getLogger(__name__)


def _summarize_run(run_id: str, nodes: list[NodeFile], names: Names, emit: Emit) -> None:
    facts = RunFacts(nodes)
    start_ns, end_ns = facts.span_ns or (0, 0)
    profile = Profile(run_id, names, facts.events, (start_ns // 1000, end_ns // 1000), emit)
    ends = [*facts.first_ids[1:], len(facts.processes)]
    for node, step, first, end in zip(nodes, facts.steps, facts.first_ids, ends, strict=True):
        logger.info("Summarizing run %s on %s", run_id, step["host"])
        ranks = [process["rank"] for process in facts.processes[first:end]]
        profile.add_node(node, step["events"], first, ranks)
    profile.finish({row["event"] for row in facts.counters if row["value"] is not None})
    facts.add_samples(profile.samples_by_process, profile.weight_us_by_process)
    tables = facts.tables()
    tables["runs"][0]["unsymbolized_s"] = profile.unsymbolized_s
    for table, rows in tables.items():
        emit(table, from_rows(TABLES[table], (row | {"run_id": run_id} for row in rows)))


def summarize(batch: Batch, symbolized: Path, output: Path) -> None:
    """Read the folder that `symbolize` wrote, and write one file for each table into `output`."""
    names = read_names(symbolized / NAMES_FILE)
    output.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        writers = {
            table: stack.enter_context(TableWriter(output / f"{table}.parquet", columns))
            for table, columns in TABLES.items()
        }

        def emit(table: str, rows: pa.Table) -> None:
            writers[table].add(rows)

        for run_id, paths in batch.runs.items():
            # One that is gone was found damaged, and set aside.
            if nodes := [NodeFile(path) for path in paths if path.exists()]:
                _summarize_run(run_id, nodes, names, emit)
