import os
import sys

import click

from perflow.resources import RUNTIME_NAME, packaged, source_libraries

_PACKAGED = {
    "runtime": f"lib/{RUNTIME_NAME}",
    **{source: f"lib/{name}" for source, name in source_libraries().items()},
    "include": "runtime/include",
    "ondemand": "site-config/ondemand",
    "pkgconfig": "lib/pkgconfig",
    "workflow": "workflows/Snakefile",
    "slurm-profile": "workflows/profiles/slurm",
}


@click.command("path")
@click.argument("what", type=click.Choice([*_PACKAGED, "python", "store"], case_sensitive=False))
def command(what: str) -> None:
    """Print where the store is, or a part of this installation."""
    from perflow.store.paths import Store

    if what == "python":
        click.echo(os.fsencode(sys.executable))
    else:
        click.echo(bytes(Store.locate().root if what == "store" else packaged(_PACKAGED[what])))
