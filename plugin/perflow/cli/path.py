import click


@click.command("path")
@click.argument(
    "what",
    type=click.Choice(
        ["runtime", "io", "store", "workflow", "slurm-profile"], case_sensitive=False
    ),
)
def command(what: str) -> None:
    """Print where the runtime, its I/O wrappers, the store, the workflow or its profile is."""
    from perflow.resources import io_library, packaged, runtime_library
    from perflow.store.paths import Store

    if what == "store":
        path = Store.locate().root
    elif what == "workflow":
        path = packaged("workflows/Snakefile")
    elif what == "slurm-profile":
        path = packaged("workflows/profiles/slurm")
    else:
        path = runtime_library() if what == "runtime" else io_library()
    click.echo(bytes(path))
