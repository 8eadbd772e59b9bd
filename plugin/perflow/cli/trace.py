import click


@click.group("trace")
def command() -> None:
    """Record and analyze memory traces."""
