"""A job in five lines, for the end of its output."""

from perflow.analysis.efficiency.result import Efficiency
from perflow.analysis.report import StoredFinding
from perflow.render.efficiency import gpu_use, time_limit
from perflow.text import percent, plural, seconds, size


def _cores(result: Efficiency) -> str:
    used = result.used
    if not used.cores:
        return "not measured"
    held = f" of {used.cores + used.idle_cores}" if used.idle_cores is not None else ""
    share = "" if used.cpu_share is None else f"; {percent(used.cpu_share, 1)} of CPU time used"
    return f"{used.cores}{held} busy{share}"


def _memory(result: Efficiency) -> str:
    used, asked = result.used.memory_bytes, result.requested.memory_bytes
    if not used:
        return "not measured"
    where = " on the fullest node" if (result.requested.nodes or 1) > 1 else ""
    return size(used) + (f" of {size(asked)}" if asked else "") + where


def _next(job: str, result: Efficiency) -> str:
    report = f"`perflow report {job}` says more."
    if result.array:  # its other tasks may need more
        return f"`perflow efficiency {result.job}` has the array's request. {report}"
    return f"Request {' '.join(result.options)}. {report}" if result.options else report


def epilogue_lines(job: str, result: Efficiency, findings: list[StoredFinding]) -> list[str]:
    limit = f" of {time_limit(result.requested.time_s)}" if result.requested.time_s else ""
    more = f" And {plural(len(findings) - 1, 'other')}." if findings[1:] else ""
    return [
        f"PerFlow: job {job} {result.state or 'ended'} after {seconds(result.used.time_s)}{limit}",
        f"  Cores    {_cores(result)}" + (f"; {gpu_use(result)}" if result.requested.gpus else ""),
        f"  Memory   {_memory(result)}",
        f"  Finding  {findings[0].message if findings else 'none'}{more}",
        f"  Next     {_next(job, result)}",
    ]
