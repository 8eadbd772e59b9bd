import math
import os
import shlex
from datetime import datetime
from pathlib import Path

import click

from perflow.cli.messages import tell
from perflow.cli.options import Count
from perflow.errors import UsageError


def _words(command: str | None) -> list[str]:
    try:
        return shlex.split(command or "")
    except ValueError as error:
        raise UsageError(f"--command cannot be read: {error}. Quote it as for a shell.") from None


def _instant_ns(text: str | None) -> int | None:
    if text is None:
        return None
    try:
        if 1970 < (instant := datetime.fromisoformat(text.strip())).year < 2200:
            return round(instant.timestamp() * 1e6) * 1000
    except ValueError:
        pass
    raise UsageError(f'--started is "{text}". Give a time such as "2024-03-01 14:30".')


@click.command("import")
@click.argument(
    "paths",
    nargs=-1,
    required=True,
    metavar="PATH...",
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
)
@click.option(
    "--freq",
    type=Count(1, 10**9),
    metavar="HZ",
    help="The samples in a second, for a file that does not say.",
)
@click.option("--command", "words", metavar="TEXT", help="The program and arguments that it is of.")
@click.option("--started", metavar="TIME", help="When it ran. [default: the file's time]")
@click.option(
    "--elapsed",
    type=click.FloatRange(0, 10**8, min_open=True),
    metavar="SECONDS",
    help="How long it ran, which folded stacks do not say.",
)
def command(
    paths: tuple[Path, ...],
    freq: int | None,
    words: str | None,
    started: str | None,
    elapsed: float | None,
) -> None:
    """Make a run of another profiler's file, a colleague's export, or a runtime's output.

    It prints the run's id. Importing the same files again gives the same run.

    \b
    perf script --header -F +pid | perflow import -
    perflow import old.folded --freq 99 --elapsed 41.5 --command "lmp -in in.melt"
    perflow import theirs.perflow
    perflow import massif.out.*
    LD_PRELOAD=$(perflow path runtime) PERFLOW_OUTPUT_DIR=out ./app && perflow import out
    """
    from perflow.config import site_config
    from perflow.formats.foreign import OWN_SUFFIXES, Given, files_in, import_foreign
    from perflow.formats.spool_folder import import_files
    from perflow.grammar import parse_spec
    from perflow.store.paths import Store

    if elapsed is not None and math.isnan(elapsed):
        raise UsageError("--elapsed is no number. Give the run's seconds.")
    given = Given(freq, _words(words), _instant_ns(started), elapsed)
    found = [each for path in paths for each in ((path.is_dir() and files_in(path)) or [path])]
    own = [path for path in found if path.is_dir() or path.suffix.lower() in OWN_SUFFIXES]
    if own and (words or started or elapsed):
        raise UsageError(
            "--command, --started and --elapsed are for folded stacks and perf script."
        )
    folder, run_ids = Store.locate().own, []
    if own:
        hz = freq or parse_spec("", os.environ.get("PERFLOW_SAMPLING_FREQ")).hz
        run_ids = import_files(folder, own, hz, int(site_config()["binaries_mb"]) << 20)
        if len(run_ids) > 1:
            tell(f"the folder was used {len(run_ids)} times, and each is a run.")
        print("\n".join(run_ids))
    for run_id in import_foreign(folder, [path for path in found if path not in own], given):
        run_ids.append(run_id)
        print(run_id, flush=True)
    tell(f"imported. See `perflow report {run_ids[-1]}`.")
