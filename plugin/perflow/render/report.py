"""The report, on one screen."""

import os
import re
from collections.abc import Mapping

from perflow.analysis.call_tree import CallTree
from perflow.analysis.efficiency.result import Efficiency
from perflow.analysis.report import Report, Resources
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope
from perflow.analysis.sources.gpus import GpuSection
from perflow.render.efficiency import array_lines, print_request
from perflow.render.runs import ending, print_runs
from perflow.render.sections import section_tables
from perflow.render.table import Table
from perflow.render.terminal import heading, print_table, say, show
from perflow.render.verdict import member_noun, print_verdict
from perflow.symbols.names import short_name
from perflow.text import count, instant, percent, plural, seconds, size

_BLOCKS = "▁▂▃▄▅▆▇█"
_LONGEST_COMMAND = 300
_DEEPEST_INDENT = 40
_MOST_TASKS_LISTED = 10


def _some(names: list[str], most: int = 4) -> str:
    ordered = sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))
    return ", ".join(ordered if len(names) <= most else [*ordered[: most - 1], f"… {ordered[-1]}"])


def title_of(run: Run, scope: Scope) -> str:
    parts = [run.app or "?", f"job {run.step}" if run.step else "", f"run {run.run_id}"]
    parts += [f"rank {scope.rank}" if scope.rank is not None else ""]
    parts += [f"thread {scope.thread}" if scope.thread is not None else ""]
    return " · ".join(part for part in parts if part)


def print_title(run: Run, scope: Scope) -> None:
    say(title_of(run, scope), "bold")


def _memory(machine: Resources) -> str:
    if not machine.max_rss_bytes:
        return ""
    mapped = f", {size(machine.max_virtual_bytes)} virtual" if machine.max_virtual_bytes else ""
    text = f"up to {size(machine.max_rss_bytes)} resident in a process{mapped}"
    if machine.node_memory_bytes:
        where = "on the fullest node" if machine.hosts[1:] else "in all"
        if machine.max_rss_bytes > machine.node_memory_bytes:
            where += ", without mapped files"
        text = f"{size(machine.node_memory_bytes)} {where}; {text}"
    sizes = machine.resident_over_time
    line = "".join(_BLOCKS[round((len(_BLOCKS) - 1) * each / max(1, *sizes))] for each in sizes)
    # Any process grows as it starts. A line that is level from then on would be a solid bar.
    is_level = all(block in _BLOCKS[-2:] for block in line[1 + len(line) // 8 : -1])
    return text if is_level else f"{text}  {line}"


def facts_of(report: Report) -> dict[str, str]:
    run, machine, quality = report.run, report.machine, report.quality
    command = run.command or ""
    job = {"name": run.job_name, "partition": run.partition, "account": run.account, "tag": run.tag}
    size_parts = [plural(run.ranks, member_noun(report))]
    if run.threads and run.threads > 1:
        size_parts[0] += f" of up to {run.threads} threads"
    if machine.hosts:
        size_parts[0] += f" on {plural(run.nodes, 'node')} ({_some(machine.hosts)})"
    if run.cpus_allocated:
        size_parts.append(
            f"{plural(run.cpus_allocated, 'CPU')} ({_some(machine.cpu_models) or 'unknown'})"
        )
    if gpus := report.section(GpuSection).gpus:
        size_parts.append(plural(len(gpus), "GPU"))
    used = (
        [f"{seconds(quality.user_s)} user, {seconds(quality.system_s)} system"]
        if quality.system_s is not None
        else []
    )
    split = ", ".join(
        f"{percent(c.cpu_s, report.cpu_s)} {c.category}"
        for c in report.categories
        if c.cpu_s > report.cpu_s / 2000 and not report.verdict
    )
    timing = f"{seconds(run.elapsed_s)} from {instant(run.started_at)}"
    timing += f", besides {seconds(run.suspended_s)} suspended" if run.suspended_s else ""
    timing += f", {ending(run)}" if run.state else ""
    facts = {
        "Command": command
        if len(command) <= _LONGEST_COMMAND
        else command[:_LONGEST_COMMAND] + "…",
        "Labels": ", ".join(f"{key} {value}" for key, value in job.items() if value),
        "Elapsed": timing
        if run.elapsed_s is not None
        else f"unknown; written {instant(run.started_at)}",
        "Size": ", ".join(size_parts),
        "Used": "; ".join(used),
        "Memory": _memory(machine),
        "Sampled": f"{seconds(report.cpu_s)}: {split}" if split else "",
    }
    return {label: text for label, text in facts.items() if text}


def _ratio(events: Mapping[str, int | None], over: str, under: str) -> float | None:
    top, bottom = events.get(over), events.get(under)
    return top / bottom if top is not None and bottom else None


def _print_functions(report: Report) -> None:
    functions = report.functions
    if report.stripped:
        functions = [each for each in report.named_functions if each.self_s >= report.cpu_s / 200]
    if not functions:
        return
    heading("Hottest named functions" if report.stripped else "Hottest functions")
    counted = [counter.event for counter in report.counters if counter.value is not None]
    has_ipc = {"cycles", "instructions"} <= set(counted)
    hidden = {"task-clock", "cpu-clock"} | ({"cycles", "instructions"} if has_ipc else set())
    events = [event for event in counted if event not in hidden]
    columns = [
        "SELF",
        "SELF %",
        "TOTAL %",
        *(["IPC"] if has_ipc else []),
        *(event.upper() for event in events),
    ]
    rows = []
    for function in functions:
        ipc = _ratio(function.events, "instructions", "cycles")
        rows.append(
            [
                seconds(function.self_s),
                percent(function.self_s, report.cpu_s),
                percent(function.total_s, report.cpu_s),
                *(["" if ipc is None else f"{ipc:.2f}"] if has_ipc else []),
                *(count(function.events[event]) for event in events),
                short_name(function.function),
                function.module,
            ]
        )
    last = len(columns)
    print_table(
        [*columns, "FUNCTION", "MODULE"], rows, right=range(last), cut=[last, last + 1], indent=2
    )


def debug_info_advice(report: Report) -> str:
    modules = report.needs_debug_info
    return f"Build {' and '.join(modules)} with -g to see source lines." if modules else ""


def _print_lines(report: Report) -> None:
    rows = [
        [
            seconds(line.self_s),
            percent(line.self_s, report.cpu_s),
            f"{os.path.basename(line.file)}:{line.line}",
            short_name(line.function),
        ]
        for line in report.lines
        if line.self_s >= report.cpu_s / 1000
    ]
    if report.stripped and sum(line.self_s for line in report.lines) < report.cpu_s / 10:
        rows = []  # they are of the few libraries that have lines, and say nothing of the rest
    if rows or report.needs_debug_info:
        heading("Hottest lines")
    show(Table("", ["SELF", "SELF %", "LINE", "FUNCTION"], rows, [0, 1], [3]))
    if advice := debug_info_advice(report):
        say(advice, indent=2)


def _flop_rates(report: Report) -> list[str]:
    kinds = {"fpops": "", "dpops": " in double precision", "spops": " in single precision"}
    return [
        f"{count(counter.value / report.run.elapsed_s)} FLOP/s{kinds[counter.event]}"
        for counter in report.counters
        if counter.event in kinds and counter.value is not None and report.run.elapsed_s
    ]


def counter_lines(report: Report) -> list[str]:
    shown = []
    for counter in report.counters:
        if counter.value is not None:
            marks = ["scaled"] if counter.status == "scaled" else []
            marks += (
                [f"unavailable in {plural(counter.ranks_without, 'rank')}"]
                if counter.ranks_without
                else []
            )
            marks += ["summed over unlike CPUs"] if counter.encodings > 1 else []
            shown.append(
                f"{counter.event} {count(counter.value)}"
                + (f" ({', '.join(marks)})" if marks else "")
            )
    if ipc := _ratio(
        {counter.event: counter.value for counter in report.counters}, "instructions", "cycles"
    ):
        shown.append(f"IPC {ipc:.2f}")
    shown += _flop_rates(report)
    missing = ", ".join(counter.event for counter in report.counters if counter.value is None)
    return [*filter(None, [", ".join(shown), missing and f"{missing}: unavailable where this ran"])]


def quality_summary(report: Report) -> str:
    run, quality = report.run, report.quality
    summary = plural(run.samples, "sample") + (
        f" of {run.sampled_event}" if run.sampled_event else ""
    )
    if run.sample_hz:
        summary += f" at {run.sample_hz:,.{0 if run.sample_hz >= 10 else 2}f} Hz"
    if run.samples and run.unwind:
        summary += f"; {percent(quality.complete_samples, run.samples)} of stacks complete"
    if run.samples:
        summary += f"; {percent(run.cpu_s - run.unsymbolized_s, run.cpu_s)} of the time named"
    return summary + "."


def print_report(report: Report, request: Efficiency | None = None) -> None:
    print_title(report.run, report.scope)
    for label, text in facts_of(report).items():
        say(f"{label:8} {text}", indent=2)
    print_verdict(report)
    if request:
        print_request(request)
    tables = section_tables(report)
    leading = [table for table in tables if table.leads]
    for table in leading:
        show(table)
    _print_functions(report)
    if report.functions and not any(table.has_lines for table in leading):
        _print_lines(report)
    for table in tables:
        if not table.leads:
            show(table)
    if report.counters:
        heading("Counters" if report.scope.thread is None else "Counters, of all threads")
    for line in counter_lines(report):
        say(line, indent=2)
    heading("Data quality")
    say(quality_summary(report), indent=2)
    for note in report.notes:
        say(note, "yellow", indent=2)


def print_overview(
    selector: str, runs: list[Run], outside_s: float | None, request: Efficiency | None
) -> None:
    say(f"{selector} has {plural(len(runs), 'run')}", "bold")
    array = request.array if request and len({run.job_id for run in runs}) > 1 else None
    if not array or len(runs) <= _MOST_TASKS_LISTED:
        print_runs(runs, indent=2)
    for line in array_lines(array) if array else ():
        say(line, indent=2)
    if outside_s is not None:
        say(f"Outside any step: {seconds(outside_s)}", indent=2)
    if request:
        print_request(request)


def print_calls(run: Run, tree: CallTree) -> None:
    print_title(run, tree.scope)
    title = f"Callers of {tree.callers_of}" if tree.callers_of else "Call tree"
    time = "wall" if tree.time == "wall" else "CPU"
    heading(f"{title} in {time} time, down to {tree.least_percent:g} %")
    rows = []
    for call in tree.calls:
        margin = " " * min(call.depth, _DEEPEST_INDENT) + (
            f"[{call.depth}] " if call.depth > _DEEPEST_INDENT else ""
        )
        arrow = "← " if tree.callers_of and call.depth else ""
        own = seconds(call.self_s) if call.self_s and not arrow else ""
        name = margin + arrow + short_name(call.function)
        rows.append(
            [
                seconds(call.total_s),
                percent(call.total_s, tree.total_s),
                own,
                name,
                call.module or "",
            ]
        )
    print_table(
        ["TOTAL", "TOTAL %", "SELF", "FUNCTION", "MODULE"],
        rows,
        right=range(3),
        cut=[3, 4],
        indent=2,
    )
