from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perflow.cli import suggestions
from perflow.cli.messages import end_progress, tell
from perflow.cli.options import RUN_HELP, Command, format_option, open_runs, print_records
from perflow.errors import UsageError

if TYPE_CHECKING:
    from perflow.instrument.program import Survey

_FOLDER = click.Path(file_okay=False, path_type=Path)
_MIN_INSTRUCTIONS = 50
_FILTERS = {
    "function": ("Only these functions, however small.", "Not these functions."),
    "file": ("Only those in these source files.", "Not those in these source files."),
    "module": (
        "Only those in these binaries, Fortran modules, classes or namespaces.",
        "Not those in these.",
    ),
    "library": ("These shared libraries too.", "Not these shared libraries, nor calls into them."),
}


def _filter_options(function: Command) -> Command:
    for kind, texts in reversed(_FILTERS.items()):
        for verb, text in (("exclude", texts[1]), ("include", texts[0])):
            option = click.option(f"--{verb}-{kind}", multiple=True, metavar="REGEX", help=text)
            function = option(function)
    return function


def _hot_functions(selector: str) -> dict[str, set[str]]:
    from perflow.analysis.regions import hot_functions
    from perflow.analysis.runs import only_run

    store, (runs,) = open_runs(selector)
    return hot_functions(store, only_run(selector, runs).run_id)


def _print(survey: Survey, output: str) -> None:
    from perflow.instrument.planner import Outcome
    from perflow.render.data import print_json
    from perflow.render.instrument import summary_notes, summary_tables
    from perflow.render.terminal import say, show

    if output == "json":
        print_json(survey)
    elif output == "csv":
        print_records(output, Outcome, survey.functions)
    else:
        for table in summary_tables(survey):
            show(table)
        for note in summary_notes(survey):
            say()
            say(note)


@click.command("instrument", epilog=RUN_HELP)
@click.option(
    "-o",
    "--output",
    "target",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The new program. [default: PROGRAM.inst, here]",
)
@click.option(
    "--mode",
    type=click.Choice(["trace", "coverage"], case_sensitive=False),
    default="trace",
    show_default=True,
    help="Count and time every call, or only record what ran.",
)
@_filter_options
@click.option(
    "--from-run",
    metavar="RUN",
    shell_complete=suggestions.runs,
    help="Only those that took 1 % of that run's time.",
)
@click.option(
    "--min-instructions",
    type=click.IntRange(0),
    metavar="N",
    help="Leave out functions that are shorter and have no loop. 0 instruments everything. "
    f"[default: {_MIN_INSTRUCTIONS}, or 0 for coverage]",
)
@click.option("--loops", is_flag=True, help="Attribute sampled time to loops.")
@click.option("--count-loops", is_flag=True, help="The same, and count their iterations.")
@click.option("--library-calls", is_flag=True, help="Count and time calls into shared libraries.")
@click.option("--mpip", is_flag=True, help="Account for MPI calls, for `perflow mpi`.")
@click.option("--openmp", is_flag=True, help="Account for OpenMP regions.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="A default for a variable.")
@click.option("--dry-run", is_flag=True, help="Only write the lists of functions.")
@click.option("--lists", type=_FOLDER, default=".", metavar="DIR", help="Where those lists go.")
@click.option(
    "--runtime", type=_FOLDER, metavar="DIR", help="Another build of PerFlow's libraries."
)
@format_option
@click.argument("words", nargs=-1, required=True, metavar="-- PROGRAM")
def command(words: tuple[str, ...], output: str, **given: Any) -> None:
    """Write a copy of a program that counts and times its calls.

    \b
    perflow instrument --mpip -o app.inst -- ./app
    srun -n 4 ./app.inst      or mpirun, or alone
    perflow regions
    """
    from perflow.instrument import program as programs
    from perflow.instrument.listing import write_lists
    from perflow.instrument.planner import Recording
    from perflow.instrument.selection import Selection
    from perflow.resources import runtime_library

    if len(words) > 1:
        raise UsageError(f"{words[0]} is not run now. Give its arguments when you run the copy.")
    is_coverage, least = given["mode"] == "coverage", given["min_instructions"]
    loops = given["loops"] or given["count_loops"]
    recording = Recording(is_coverage, loops, given["count_loops"], given["library_calls"])
    settings = programs.settings_for(
        recording, given["env"], mpi=given["mpip"], openmp=given["openmp"]
    )
    filters = [(verb, kind) for verb in ("include", "exclude") for kind in _FILTERS]
    selection = Selection.of(
        {f"--{verb}-{kind}": given[f"{verb}_{kind}"] for verb, kind in filters},
        _MIN_INSTRUCTIONS * (not is_coverage) if least is None else least,
        None if given["from_run"] is None else _hot_functions(given["from_run"]),
    )
    program = programs.open_program(words[0])
    target = given["target"] or Path(f"{program.path.name}.inst")
    runtime = (given["runtime"] or runtime_library().parent).absolute()
    if not given["dry_run"]:
        programs.check_output(program, target, settings, runtime)

    planned, survey = programs.plan_program(program, selection, recording)
    write_lists(survey, given["lists"])
    end_progress()
    _print(survey, output)
    tell(f"wrote {given['lists'] / programs.AVAILABLE} and {programs.INSTRUMENTED}.")
    if not given["dry_run"]:
        programs.write_program(planned, target, settings, runtime)
        tell(f"wrote {target}. Run it as you would {words[0]}, and then see `perflow regions`.")
