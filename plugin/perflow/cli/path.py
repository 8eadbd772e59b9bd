import click

from perflow.resources import RUNTIME_NAME, packaged, source_libraries

_PACKAGED = {
    "runtime": f"lib/{RUNTIME_NAME}",
    **{source: f"lib/{name}" for source, name in source_libraries().items()},
    "include": "runtime/include",
    "pkgconfig": "lib/pkgconfig",
    "workflow": "workflows/Snakefile",
    "slurm-profile": "workflows/profiles/slurm",
}


@click.command("path")
@click.argument("what", type=click.Choice([*_PACKAGED, "store"], case_sensitive=False))
def command(what: str) -> None:
    """Print where the store, a library, the headers, the pkg-config file or the workflow is."""
    from perflow.store.paths import Store

    click.echo(bytes(Store.locate().root if what == "store" else packaged(_PACKAGED[what])))
