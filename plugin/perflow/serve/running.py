"""The pages of the jobs that are running, which renew themselves."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from perflow.analysis.running import has_local_run, look_at
from perflow.errors import PerFlowError
from perflow.render.html.page import Served, address, cut_name, render_page
from perflow.render.live import hang_sentences, live_tables, live_title
from perflow.render.table import Link, Table
from perflow.slurm.commands import program
from perflow.slurm.live import own_running_jobs
from perflow.text import seconds

_WINDOW_S, _STACKS, _MOST_JOBS = 5, 12, 200
_EVERY_S, _LOOKS = 10, 60


@dataclass(frozen=True)
class _Part:
    title: str
    tables: Sequence[Table]
    sentences: Sequence[str] = ()


def _page(title: str, parts: list[_Part], served: Served) -> str:
    scripts = ["page", "running"]
    return render_page(
        "running", scripts, None, served, title=title, parts=parts, every_s=_EVERY_S, looks=_LOOKS
    )


def jobs_page(served: Served) -> str:
    """The list of runs takes its part from this, so that a slow Slurm does not hold it up."""
    jobs = []
    if shutil.which(program("squeue")):
        with suppress(PerFlowError):  # a workstation may have Slurm's commands and no cluster
            jobs = own_running_jobs()
    rows = [
        [Link(job, address("live", job=job)), cut_name(name), elapsed, limit, nodes]
        for job, elapsed, limit, nodes, name in jobs[:_MOST_JOBS]
    ]
    if has_local_run():
        rows.insert(0, [Link("on this host", address("live")), "perflow run", "", "", ""])
    more = [f"These are the newest {_MOST_JOBS} of {len(jobs):,}."] if jobs[_MOST_JOBS:] else []
    table = Table("", ["Job", "Name", "Elapsed", "Limit", "Nodes"], rows, range(2, 5))
    return _page("Your jobs", [_Part("Running now", [table], more)] if rows else [], served)


def live_page(selector: str | None, served: Served) -> str:
    job, runs = look_at(selector, _WINDOW_S, _STACKS)
    parts = []
    for run in runs:
        said = []
        if hang := run.hang:
            said = [f"Stuck for {seconds(hang.for_s)}.", *(s for s, _ in hang_sentences(run, hang))]
        parts.append(_Part(live_title(job, run), live_tables(run), said))
    return _page(f"Job {job}, live" if job else "Your perflow run, live", parts, served)
