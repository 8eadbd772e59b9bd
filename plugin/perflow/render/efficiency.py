"""Shows what jobs requested beside what they used, in full or in a report's few lines."""

from perflow.analysis.efficiency.arrays import ArraySummary
from perflow.analysis.efficiency.result import Efficiency, Saving
from perflow.render.table import Table
from perflow.render.terminal import heading, say, show
from perflow.text import hours, instant, list_ranks, percent, plural, seconds, size


def _size(value: int | None) -> str:
    return size(value) if value else ""


def time_limit(value: float | None) -> str:
    """Slurm's limits are whole minutes."""
    parts = zip(divmod(round((value or 0) / 60), 60), ("h", "min"), strict=True)
    return " ".join(f"{n:,} {unit}" for n, unit in parts if n)


def _count(value: int | None, noun: str) -> str:
    return plural(value, noun) if value else ""


def _share(part: float | None, whole: float | None) -> str:
    return percent(part, whole or 0) if part is not None else ""


def _title(result: Efficiency) -> str:
    kind = "Array" if result.array else "Job" if result.job.isdecimal() else "Run"
    ending = plural(result.array.tasks, "task") if result.array else result.state
    return " · ".join(filter(None, [f"{kind} {result.job}", result.name, ending]))


def _resource_table(result: Efficiency) -> Table:
    asked, used, suggested = result.requested, result.used, result.suggested
    rows = [
        [
            "Cores",
            _count(asked.cpus, "CPU"),
            f"{used.cores} busy" if used.cores else "",
            _share(used.cpu_share, 1),
            _count(suggested.cpus, "CPU"),
        ],
        [
            "Memory on a node",
            *map(_size, (asked.memory_bytes, used.memory_bytes)),
            _share(used.memory_bytes, asked.memory_bytes),
            _size(suggested.memory_bytes),
        ],
        [
            "Time",
            time_limit(asked.time_s),
            seconds(used.time_s),
            _share(used.time_s, asked.time_s),
            time_limit(suggested.time_s),
        ],
    ]
    if asked.gpus:
        gpus = plural(asked.gpus, "GPU"), f"{used.gpus} used", _share(used.gpu_share, 1)
        rows.insert(1, ["GPUs", *gpus, plural(suggested.gpus or 0, "GPU")])
    columns = ["", "Requested", "Most used" if result.array else "Used", "Share", "Suggested"]
    return Table("", columns, rows, range(1, 5))


def array_lines(array: ArraySummary) -> list[str]:
    lines = [
        f"Time: the median task took {seconds(array.median_time_s)}, and the longest "
        f"{seconds(array.most_time_s)}."
    ]
    if array.median_memory_bytes:
        lines.append(
            f"Memory: the median task held {size(array.median_memory_bytes)}, and the largest "
            f"{_size(array.most_memory_bytes)}."
        )
    for state, tasks in array.failures.items():
        lines.append(f"{state}: {'tasks' if tasks[1:] else 'task'} {list_ranks(tasks, 12)}.")
    return lines + [f"Task {each.task} {each.reason}." for each in array.outliers]


def _saving_sentences(saving: Saving) -> str:
    amounts = {"CPU-hours": saving.cpu_hours, "GiB-hours": saving.memory_gib_hours}
    amounts["GPU-hours"] = saving.gpu_hours
    saved = " and ".join(f"{hours(v)} {unit}" for unit, v in amounts.items() if v >= 0.001)
    sentences = [f"The suggestions would have saved {saved}."] if saved else []
    if saving.time_limit_s:
        sentences.append("A shorter time limit lets Slurm start a job sooner.")
    return " ".join(sentences)


def print_efficiency(result: Efficiency) -> None:
    say(_title(result), "bold")
    show(_resource_table(result))
    if result.array:
        heading("Its tasks that have ended")
        for line in array_lines(result.array):
            say(line, indent=2)
    if result.options:
        has_memory = any(option.startswith("--mem") for option in result.options)
        replaced = ", in place of yours" if result.requested.cpus else ""
        replaced += " and of any --mem-per-cpu" if replaced and has_memory else ""
        heading(f"Next time{replaced}:")
        for option in result.options:
            say(f"#SBATCH {option}")
        basis = "this array" if result.array else "this job"
        if result.comparable_jobs:
            basis += f" and {plural(result.comparable_jobs, 'comparable job')}"
        saved = _saving_sentences(result.saving)
        print()
        say(f"That is based on {basis}. A larger input needs more. {saved}".rstrip())
    elif result.suggested.gpus == result.requested.gpus:
        heading("No change is suggested.")
    else:
        heading("Next time:")
    for note in result.suggested.notes:
        say(note, "yellow")


def print_efficiencies(results: list[Efficiency], top: int) -> None:
    """A line for each, the newest first."""
    newest = sorted(results, key=lambda result: result.started_at, reverse=True)
    has_gpus = any(result.requested.gpus for result in newest[:top])
    rows = [
        [
            result.job + (f" ({plural(result.array.tasks, 'task')})" if result.array else ""),
            result.name or "",
            instant(result.started_at),
            result.state or "",
            _share(result.used.cpu_share, 1),
            _share(result.used.memory_bytes, result.requested.memory_bytes),
            _share(result.used.time_s, result.requested.time_s),
            *([_share(result.used.gpu_share, 1)] if has_gpus else []),
            " ".join(result.options),
        ]
        for result in newest[:top]
    ]
    say("The share of its request that each job used", "bold")
    columns = [
        "Job",
        "Name",
        "Started",
        "State",
        "Cores",
        "Memory",
        "Time",
        *(["GPUs"] if has_gpus else []),
    ]
    show(Table("", [*columns, "Next time"], rows, range(4, len(columns)), [1]))
    print()
    if newest[top:]:
        say(f"And {len(newest) - top} older ones. --top shows them.")
    total = Saving(
        sum(result.saving.cpu_hours for result in results),
        sum(result.saving.memory_gib_hours for result in results),
        0,
        sum(result.saving.gpu_hours for result in results),
    )
    say(f"{_saving_sentences(total)} `perflow efficiency JOB` explains one.".lstrip())


def gpu_use(result: Efficiency) -> str:
    share = result.used.gpu_share
    busy = "" if share is None else f", busy for {percent(share, 1)} of the time held"
    return f"{result.used.gpus} of {plural(result.requested.gpus or 0, 'GPU')} used{busy}"


def request_lines(result: Efficiency) -> list[str]:
    """For a report."""
    asked, used = result.requested, result.used
    parts = []
    if used.idle_cores:
        parts.append(f"{used.idle_cores} of {used.idle_cores + (used.cores or 0)} cores were idle")
    elif used.cores:
        parts.append(f"{plural(used.cores, 'core')} busy")
    if asked.gpus:
        parts.append(gpu_use(result))
    if used.memory_bytes and asked.memory_bytes:
        parts.append(f"it held {size(used.memory_bytes)} of {size(asked.memory_bytes)} on a node")
    if asked.time_s:
        parts.append(f"it took {seconds(used.time_s)} of {time_limit(asked.time_s)}")
    advice = (
        f"Next time: {' '.join(result.options)}." if result.options else "No change is suggested."
    )
    if not result.options and result.suggested.gpus != asked.gpus:
        advice = "Next time: fewer GPUs."
    lines = [f"{'; '.join(parts)}."] if parts else []
    lines += [f"{advice} `perflow efficiency {result.job}` says more."]
    return [lines[0][0].upper() + lines[0][1:], *lines[1:], *result.suggested.notes[:1]]


def request_title(result: Efficiency) -> str:
    if result.array:
        return f"The array's request, and the most of its {plural(result.array.tasks, 'task')}"
    return "The job's request"


def print_request(result: Efficiency) -> None:
    heading(request_title(result))
    for line in request_lines(result):
        say(line, indent=2)
