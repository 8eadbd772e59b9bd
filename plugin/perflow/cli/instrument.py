import click


@click.command("instrument")
def command() -> None:
    """Write a copy of a program that counts and times its calls."""
