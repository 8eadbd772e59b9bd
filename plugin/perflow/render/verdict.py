"""The top of the report: where the time went, and what to try."""

from dataclasses import dataclass

from perflow.analysis.report import Report, Verdict
from perflow.analysis.sources.gpus import GpuSection
from perflow.analysis.sources.mpi import MpiSection
from perflow.analysis.sources.observer import ObserverSection
from perflow.render.terminal import heading, say
from perflow.tables.verdicts import PARTS, Part
from perflow.text import bar, percent, seconds

# A run that was blocked for this part of its time is shown no efficiencies.
ASLEEP = 0.9


@dataclass(frozen=True)
class PopMetric:
    label: str
    share: float
    meaning: str


def member_noun(report: Report) -> str:
    return "rank" if report.uses_mpi else "task"


def parts_title(report: Report) -> str:
    is_mean = report.scope.is_whole and report.run.ranks > 1
    return "Where the time went" + (f", averaged over {member_noun(report)}s" if is_mean else "")


def shown_parts(report: Report) -> list[Part]:
    has_gpus = report.section(GpuSection).gpus or (report.verdict and report.verdict.parts["gpu_s"])
    applies = {"mpi": report.uses_mpi, "gpu": bool(has_gpus)}
    return [part for part in PARTS if applies.get(part.name, True)]


def efficiencies(report: Report) -> list[PopMetric]:
    """Those that apply to the run."""
    verdict = report.verdict
    if not verdict or verdict.busy_cores <= 1:
        return []
    if verdict.parts["blocked_s"] >= ASLEEP * verdict.elapsed_s:
        return []
    known = [
        (
            "Load balance",
            verdict.load_balance,
            "The mean core's work over the busiest one's",
        ),
        (
            "Communication efficiency",
            verdict.communication_efficiency if report.uses_mpi else None,
            "Share of the run that the busiest core worked",
        ),
        (
            "Parallel efficiency",
            verdict.parallel_efficiency,
            f"Share of the time of the {verdict.busy_cores:,} cores in use that was useful work",
        ),
    ]
    return [PopMetric(label, share, text) for label, share, text in known if share is not None]


def held(report: Report) -> str:
    return "available" if report.run.job_id is None else "allocated"


def _print_efficiencies(report: Report, verdict: Verdict) -> None:
    named = ", ".join(f"{each.label} {100 * each.share:.0f} %" for each in efficiencies(report))
    if named and verdict.busy_cores < (report.run.cpus_allocated or 0):
        named += f" on the {verdict.busy_cores:,} cores in use"
    sentences = [named.capitalize()]
    if verdict.unused_cores is not None:
        sentences.append(
            f"{100 * verdict.unused_cores:.0f} % of the {held(report)} cores' time unused"
        )
    if text := "; ".join(filter(None, sentences)):
        say(f"{text}.", indent=2)


def _print_parts(report: Report, verdict: Verdict) -> None:
    heading(parts_title(report))
    setup_s = report.section(MpiSection).setup_s
    for part in shown_parts(report):
        spent_s = verdict.parts[part.column]
        line = f"{part.label:17} {seconds(spent_s):>12} {percent(spent_s, verdict.elapsed_s):>8}  "
        line += bar(spent_s, verdict.elapsed_s)
        if part.name == "mpi" and setup_s > verdict.elapsed_s / 20:
            line += f"  ({seconds(setup_s)} to start and end)"
        if part.name == "waiting_for_cpu" and (verdict.stolen_s or 0) > verdict.elapsed_s / 200:
            line += f"  ({seconds(verdict.stolen_s)} taken by the virtual machine's host)"
        say(line.rstrip(), "" if spent_s >= verdict.elapsed_s / 200 else "dim", indent=2)
    if report.scope.is_whole:
        _print_efficiencies(report, verdict)
    hidden_s = sum(verdict.parts[column] for column in ("system_s", "blocked_s", "io_s"))
    places = report.section(ObserverSection).blocked_and_system
    hidden_s -= sum(each.wall_s for each in places if each.wait not in (None, "file"))
    if hidden_s > max(0.5, 0.3 * verdict.elapsed_s) and not report.run.io_recorded:
        say("File calls were not timed: --perflow=io tells them from system and blocked.", indent=2)


def print_verdict(report: Report) -> None:
    if not report.verdict:
        return
    _print_parts(report, report.verdict)
    heading("Findings, by seconds lost" if report.findings else "Findings: none")
    for number, finding in enumerate(report.findings, 1):
        cost = f"[{seconds(finding.cost_s)}] " if finding.cost_s else ""
        say(f"{number}. {cost}{finding.message}", "bold yellow", indent=2)
        say(finding.evidence, indent=5)
        say(f"Next: {finding.next_step}", indent=5)
