import os
from pathlib import Path

import click

from perflow.cli.messages import tell


@click.command("import")
@click.argument(
    "paths",
    nargs=-1,
    required=True,
    metavar="PATH...",
    type=click.Path(exists=True, path_type=Path),
)
@click.option(
    "--freq",
    type=click.IntRange(1, 10**6),
    metavar="HZ",
    help="The rate that .pflw files were sampled at, which they do not record. "
    "[default: PERFLOW_SAMPLING_FREQ, else 1000]",
)
def command(paths: tuple[Path, ...], freq: int | None) -> None:
    """Make a run of a runtime's output folder, or of .pflw files.

    It prints the run's id. Importing the same files again gives the same run.

    \b
    LD_PRELOAD=$(perflow path runtime) PERFLOW_OUTPUT_DIR=out mpirun -n 4 ./app
    perflow import out
    """
    from perflow.formats.folder import import_files
    from perflow.grammar import parse_spec
    from perflow.site.config import site_config
    from perflow.store.paths import Store

    hz = freq or parse_spec("", os.environ.get("PERFLOW_SAMPLING_FREQ")).hz
    cap = int(site_config()["binaries_mb"]) << 20
    run_ids = import_files(Store.locate().own, list(paths), hz, cap)
    if len(run_ids) > 1:
        tell(f"the folder was used {len(run_ids)} times, and each is a run.")
    tell(f"imported. See `perflow report {run_ids[-1]}`.")
    print("\n".join(run_ids))
