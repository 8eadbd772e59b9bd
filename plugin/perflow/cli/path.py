import click


@click.command("path")
@click.argument("what", type=click.Choice(["runtime", "store", "workflow"], case_sensitive=False))
def command(what: str) -> None:
    """Print where the runtime, the store or the workflow is."""
    from perflow.resources import packaged, runtime_library
    from perflow.store.paths import Store

    if what == "store":
        path = Store.locate().root
    else:
        path = runtime_library() if what == "runtime" else packaged("workflows/Snakefile")
    click.echo(bytes(path))
