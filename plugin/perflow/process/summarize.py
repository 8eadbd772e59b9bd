"""The second stage: a batch's node files and names become the tables that SQL reads."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from perflow.process import sampled_mpi
from perflow.process.batch import Batch
from perflow.process.context import NodeContext, RunContext, RunWriter, Summarizer
from perflow.process.facts import RunFacts
from perflow.process.growth import add_growth
from perflow.process.profile import Profile
from perflow.process.source_locations import Names, Variables, read_names
from perflow.process.symbolize import NAMES_FILE, VARIABLES_FILE
from perflow.process.verdict import write_verdict
from perflow.process.waits.blame import assign_blame
from perflow.sources import source_modules
from perflow.store import pending
from perflow.store.nodefile import NodeFile
from perflow.store.tablefile import TableWriter
from perflow.tables.catalog import PASSED_THROUGH, TABLES

logger = logging.getLogger(__name__)


def _nodes(run: RunContext, profile: Profile, start_ns: int) -> Iterator[NodeContext]:
    facts = run.facts
    ends = [*facts.first_ids[1:], len(facts.processes)]
    folds = any(len(file.table("interpreter")) for file in facts.nodes)
    for file, step, first, end in zip(facts.nodes, facts.steps, facts.first_ids, ends, strict=True):
        logger.info("Summarizing run %s on %s", run.out.run_id, step["host"])
        processes = facts.processes[first:end]
        ranks = [-1 if p["rank"] is None else p["rank"] for p in processes]
        with file.kept_open():
            yield NodeContext(
                file=file,
                step=step,
                processes=processes,
                first_id=first,
                rank_of=np.array(ranks, np.int64),
                start_us=(start_ns + step["clock_offset_ns"]) // 1000,
                frames=profile.read_frames(file, folds=folds),
                paths=profile.paths,
                out=run.out,
            )


def _summarize_run(run: RunContext, names: Names) -> None:
    facts, out = run.facts, run.out
    # The waits come first, since matching messages shows how far each node's clock is off.
    blame = assign_blame(out.run_id, facts)
    facts.correct_clocks(blame.offsets_ns())
    start_ns, end_ns = facts.span_ns or (0, 0)
    span_us = start_ns // 1000, end_ns // 1000
    profile = Profile(out, names, facts.events, span_us, blame, facts.threads)
    sources: list[Summarizer] = [m.SUMMARIZER(run) for m in source_modules("process").values()]
    sampled_mpi.ask_for_calls(run, profile.shares)
    for node in _nodes(run, profile, start_ns):
        profile.add_node(node)
        add_growth(node)
        for node_table, table in PASSED_THROUGH.items():
            for batch in node.file.batches(node_table):
                node.pass_through(table, batch)
        for source in sources:
            source.add_node(node)
    for source in sources:
        source.finish()
    profile.finish({row["event"] for row in facts.counters if row["value"] is not None})
    facts.add_samples(profile.samples_by_process, profile.weight_us_by_process)
    if blame.table is not None:
        out.write("waits", blame.table)

    tables = facts.tables()
    (row,) = tables.pop("runs")
    row["unsymbolized_s"] = profile.unsymbolized_s
    row["waits_recorded_share"] = blame.recorded_share
    if blame.until_ns is not None:
        row["waits_until_s"] = (blame.until_ns - start_ns) / 1e9
    sampled_mpi.sum_calls(run, profile.shares, profile.paths)
    write_verdict(run, row, tables["ranks"], profile.shares)
    for rank in tables["ranks"]:
        rank["mpi_s"] = run.ranks[rank["rank"]].mpi_s or None
    for table, rows in tables.items():
        out.add_rows(table, rows)
    out.add_rows("runs", [row])  # last, since only a run that has its row there is published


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

        def write(table: str, rows: pa.Table) -> None:
            writers[table].add(rows)

        for run_id, paths in batch.runs.items():
            try:
                # One that is gone was found damaged, and set aside.
                if nodes := [NodeFile(path) for path in paths if path.exists()]:
                    run = RunContext(RunFacts(nodes), variables, RunWriter(run_id, write))
                    _summarize_run(run, names)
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
