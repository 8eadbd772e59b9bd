import os
from pathlib import Path

import click

from perflow.errors import UsageError

_SHELLS = ["bash", "zsh", "fish"]


@click.command("completion")
@click.argument("shell", type=click.Choice(_SHELLS, case_sensitive=False), required=False)
@click.pass_context
def command(context: click.Context, shell: str | None) -> None:
    """Print the script that makes your shell complete commands, options, runs and events.

    \b
    eval "$(perflow completion bash)"     in ~/.bashrc
    eval "$(perflow completion zsh)"      in ~/.zshrc, after compinit
    perflow completion fish | source      in ~/.config/fish/config.fish
    """
    from click.shell_completion import get_completion_class

    shell = shell or os.path.basename(os.environ.get("SHELL", ""))
    if not (kind := get_completion_class(shell)):
        raise UsageError(
            f'there is no completion for "{shell}". Name one of: {", ".join(_SHELLS)}.'
        )
    if shell == "bash":
        click.echo(Path(__file__).with_suffix(".bash").read_text(), nl=False)
        return
    click.echo(kind(context.find_root().command, {}, "perflow", "_PERFLOW_COMPLETE").source())
