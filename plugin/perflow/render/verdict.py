"""The top of the report: where the time went, and what to try."""

from perflow.analysis.report import Report, Verdict
from perflow.render.terminal import heading, say
from perflow.store.schema import MPI_SETUP_CALLS
from perflow.text import bar, percent, seconds

LABELS = {
    "compute_s": "compute",
    "mpi_s": "MPI",
    "spin_s": "spinning",
    "io_s": "I/O",
    "system_s": "system",
    "waiting_for_cpu_s": "waiting for a CPU",
    "blocked_s": "blocked",
    "unexplained_s": "unexplained",
}


def _print_efficiencies(report: Report, verdict: Verdict) -> None:
    named = {
        "Load balance": verdict.load_balance,
        "communication": verdict.communication_efficiency,
        "parallel efficiency": verdict.parallel_efficiency,
    }
    sentences = [", ".join(f"{n} {100 * v:.0f} %" for n, v in named.items() if v is not None)]
    if verdict.unused_cores is not None:
        whose = "available" if report.run.job_id is None else "allocated"
        sentences.append(f"{100 * verdict.unused_cores:.0f} % of the {whose} cores' time unused")
    if text := "; ".join(filter(None, sentences)):
        say(f"{text}.", indent=2)


def _print_parts(report: Report, verdict: Verdict) -> None:
    is_mean = report.scope.is_whole and report.run.ranks > 1
    heading("Where the time went" + ", averaged over ranks" * is_mean)
    setup_s = sum(call.mean_s for call in report.mpi if call.call in MPI_SETUP_CALLS)
    for name, label in LABELS.items():
        spent_s = getattr(verdict, name)
        line = f"{label:17} {seconds(spent_s):>12} {percent(spent_s, verdict.elapsed_s):>8}  "
        line += bar(spent_s, verdict.elapsed_s)
        if name == "mpi_s" and setup_s > verdict.elapsed_s / 20:
            line += f"  ({seconds(setup_s)} to start and end)"
        say(line.rstrip(), "" if spent_s >= verdict.elapsed_s / 200 else "dim", indent=2)
    if report.scope.is_whole:
        _print_efficiencies(report, verdict)
    hidden_s = verdict.system_s + verdict.blocked_s + verdict.io_s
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
