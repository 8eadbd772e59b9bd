"""Prints the results of `perflow site check` and `perflow site status`."""

from __future__ import annotations

import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from perflow.render.terminal import heading, print_table, say
from perflow.text import hours, percent, plural, seconds, size

if TYPE_CHECKING:
    from perflow.site.checks import Check
    from perflow.site.install import Installation
    from perflow.site.packages.build import Made
    from perflow.site.status import Status

_STYLES = {"warning": "yellow", "failed": "bold red"}
_USERS_SHOWN = 10
_KINDS_SHOWN = 5


def print_installation(site: Installation) -> None:
    def enable(job: str) -> str:
        return f"systemctl enable --now {site.units}/perflow-{job}.{{service,timer}}"

    say(f"Installed for Slurm {site.slurm_release}", "bold")
    say(f"Settings    {site.config}", indent=2)
    say(f"Store       {site.store or 'in the home of each user'}", indent=2)
    say(f"Spool       {site.spool}", indent=2)
    say(f"Modulefile  {site.modulefile}", indent=2)
    heading("To turn it on")
    if site.store_command:
        say(
            "0. The store cannot be made from here, as under root_squash. On its file server, with "
            f"the path that it has there, run: {site.store_command}",
            "yellow",
            indent=2,
        )
    say(f"1. On every node, add to Slurm's plugstack.conf: include {site.plugstack}", indent=2)
    say(f"2. On every compute node, for late profiles: {enable('collect')}", indent=2)
    say(f"3. On one host, for processing and retention: {enable('process')}", indent=2)
    say(f"4. Run: {Path(sys.executable).with_name('perflow')} site check", indent=2)


def print_packages(made: list[Made], folder: Path) -> None:
    say(f"Made in {folder}", "bold")
    for each in made:
        say(each.path.name, indent=2)
        needs = f"{each.installed_bytes / 1e6:,.1f} MB installed, for glibc {each.glibc} or later"
        say(f"{each.summary}. {needs}.", indent=4)


def print_check(check: Check) -> None:
    say(f"{check.result:8} {check.name:12} {check.found}", _STYLES.get(check.result, ""))
    if check.remedy:
        say(check.remedy, indent=22)


def _print_coverage(status: Status) -> None:
    total = sum(status.steps.values())
    heading(f"Coverage: steps on {plural(status.nodes, 'node')}, once for each node of a step")
    if total:
        rows = [[f"{n:,}", percent(n, total), name] for name, n in status.steps.items() if n]
        print_table(["STEPS", "SHARE", "OUTCOME"], rows, right=[0, 1], indent=2)
    else:
        say("None are counted. Each node's perflow-collect.timer reports them.", indent=2)
    if status.silent_nodes:
        names = ", ".join(status.silent_nodes[:_USERS_SHOWN])
        say(
            f"{plural(len(status.silent_nodes), 'node')} did not report in the last hour: {names}.",
            indent=2,
        )
    runs = status.runs
    say(
        f"Published: {plural(runs.runs, 'run')} of {plural(runs.users, 'user')}, "
        f"{runs.automatic:,} of them automatic, over {hours(runs.core_hours)} core-hours.",
        indent=2,
    )
    if status.omissions:
        reasons = ", ".join(f"{each.reason} {each.runs:,}" for each in status.omissions)
        say(f"Runs with programs that have no stacks: {reasons}.", indent=2)
    if runs.brief_processes:
        say(f"Brief processes that were only counted: {runs.brief_processes:,}.", indent=2)


def _print_waste(status: Status) -> None:
    by_kind: dict[str, float] = defaultdict(float)
    for each in status.waste:
        by_kind[each.kind] += each.core_hours
    if kinds := sorted(by_kind, key=lambda kind: -by_kind[kind])[:_KINDS_SHOWN]:
        heading("Waste: two kinds may cover the same hours")
        rows = [[f"{by_kind[kind]:,.3f}", kind] for kind in kinds]
        print_table(["CORE-HOURS", "FINDING"], rows, right=[0], indent=2)


def _print_storage(status: Status) -> None:
    heading(f"Storage: {size(sum(each.bytes for each in status.storage))}")
    rows = [
        [
            *map(size, (each.bytes, each.tables_bytes, each.samples_bytes, each.binaries_bytes)),
            each.user_name + (" (at the cap)" if each.is_full else ""),
        ]
        for place, each in enumerate(status.storage)
        if place < _USERS_SHOWN or each.is_full
    ]
    if rows:
        print_table(
            ["ALL", "TABLES", "SAMPLES", "BINARIES", "USER"], rows, right=range(4), indent=2
        )
    if status.unreadable_users:
        users = plural(status.unreadable_users, "user")
        say(f"Left out: {users} whose runs you cannot read. Staff can.", indent=2)


def print_status(status: Status) -> None:
    stopped = ", and the kill switch is on" if status.is_stopped else ""
    say(
        f"The mode is {status.mode}{stopped}. These are the last {plural(status.days, 'day')}.",
        "bold",
    )
    if status.steps_days < status.days:
        say(f"Steps are counted over the last {status.steps_days} days, as nodes keep no more.")
    _print_coverage(status)
    runs = status.runs
    heading("Lost")
    say(
        f"{runs.lost_samples:,} of {runs.samples + runs.lost_samples:,} samples; the spool files "
        f"of {runs.lost_processes:,} processes; a node of {plural(runs.missing_nodes, 'run')}.",
        indent=2,
    )
    heading("Overhead")
    say(
        f"Observers took {seconds(runs.observer_s)} and the runtime's samples "
        f"{seconds(runs.handler_s)}, beside {seconds(runs.cpu_s)} of the jobs' CPU time"
        + (
            f", or {100 * (runs.observer_s + runs.handler_s) / runs.cpu_s:.3f} %"
            if runs.cpu_s
            else ""
        )
        + ". The kernel's work for each sample comes on top.",
        indent=2,
    )
    _print_waste(status)
    heading("Backlog")
    if status.steps_in_spools is not None:
        say(
            "In the nodes' spools, running or undelivered: "
            f"{plural(status.steps_in_spools, 'step')}.",
            indent=2,
        )
    ages = [each.oldest_waiting_s for each in status.storage if each.oldest_waiting_s is not None]
    waiting = plural(sum(each.waiting_runs for each in status.storage), "run")
    say(
        "In the store, not processed: "
        f"{waiting}{f', the oldest for {seconds(max(ages))}' if ages else ''}.",
        indent=2,
    )
    _print_storage(status)
