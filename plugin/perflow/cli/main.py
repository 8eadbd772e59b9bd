"""The `perflow` command. It imports only the subcommand that runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from keyword import iskeyword

import click

from perflow.errors import PerFlowError, explain
from perflow.imports import tune_imports
from perflow.version import VERSION

SECTIONS = {
    "Make a run": {
        "run": "Profile a command, or an mpirun, without Slurm.",
        "sandbox": "Run a command or a shell in a private Slurm cluster.",
        "import": "Make a run of another tool's files, or of a colleague's export.",
        "events": "List the events, and which of them work on this machine.",
    },
    "Look at runs": {
        "list": "List your runs, the newest first.",
        "report": "Show where a run's time went, and what to try.",
        "efficiency": "Show requested beside used, and what to request next time.",
        "mpi": "Show MPI traffic by call, peer and tag.",
        "memory": "Show size over time, who holds the heap, and what leaks.",
        "regions": "Show the calls and time of marked or instrumented code.",
        "live": "Show what a running or hung job is doing.",
        "serve": "Browse your runs in a web browser.",
        "export": "Write a run for another viewer, or for a colleague.",
    },
    "Compare runs": {
        "diff": "Say why B is slower or faster than A.",
        "history": "Show how an application's time has moved, and why.",
        "digest": "Sum up recent use, waste and slowdowns.",
        "sql": "Run a DuckDB query over every run.",
        "tag": "Label a run, to select later as tag:TEXT.",
    },
    "Look deeper": {
        "instrument": "Write a copy of a program that counts and times its calls.",
        "trace": "Record a memory trace, and analyze it on simulated cores.",
        "snapshot": "Record who holds a running job's heap.",
        "mem-samples": "Sample memory accesses into PSAPI's CSV.",
        "valgrind": "Run Valgrind on chosen ranks, and store what it finds.",
    },
    "Set up and maintain": {
        "site": "Set PerFlow up on a cluster, as its administrator.",
        "process": "Process your new runs, with Snakemake.",
        "delete": "Delete runs, and all that was made from them.",
        "collect": "Deliver the profiles that are left in this node's spool.",
        "path": "Print where the store, a library or a header is.",
        "completion": "Print the script that makes your shell complete this command.",
    },
}
_SUMMARIES = {name: text for section in SECTIONS.values() for name, text in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        suffix = "_" if iskeyword(cmd_name) or cmd_name == "list" else ""
        module = import_module(f"perflow.cli.{cmd_name.replace('-', '_')}{suffix}")
        command: click.Command = module.command
        command.short_help = _SUMMARIES[cmd_name]
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _SUMMARIES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            near = get_close_matches(args[0].lower(), _SUMMARIES, 1)
            ctx.fail(
                f"No such command {args[0]!r}." + "".join(f" Did you mean {n!r}?" for n in near)
            )
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _SUMMARIES))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in section.items()])


@contextmanager
def _messages_shown() -> Iterator[None]:
    from perflow.cli import messages

    messages.show_on_stderr()
    try:
        yield
    finally:
        messages.end_progress()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="perflow %(version)s")
@click.pass_context
def perflow(context: click.Context) -> None:
    """Profile jobs, and ask why they are slow.

    \b
    srun --perflow ./app     or, without Slurm:  perflow run -- ./app
    perflow report
    """
    context.with_resource(_messages_shown())


def _tell(message: str) -> None:
    from perflow.cli.messages import tell

    tell(message)


def _is_unreadable_table(error: BaseException) -> bool:
    """DuckDB has no one error for it."""
    duckdb = sys.modules.get("duckdb")
    cause = error.__context__ if isinstance(error, PerFlowError) else error
    names = "Error", "IOException", "InvalidInputException", "InternalException"
    return duckdb is not None and any(type(cause) is getattr(duckdb, name) for name in names)


def _run_past_damage() -> None:
    """A disk can damage a file and leave its ctime alone. Reading all whole finds which it is."""
    try:
        perflow(prog_name="perflow")
    except Exception as error:
        if not _is_unreadable_table(error):
            raise
    from perflow.store.integrity import reading_all_whole

    try:
        with reading_all_whole():
            perflow(prog_name="perflow")
    except Exception as error:
        if isinstance(error, PerFlowError) or not _is_unreadable_table(error):
            raise
        raise PerFlowError(
            f"a table cannot be read: {error}. Its owner must move that file away, and then run "
            "`perflow process`."
        ) from None


def main() -> None:
    tune_imports()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            _run_past_damage()
        finally:
            sys.stdout.flush()
    except PerFlowError as error:
        _tell(str(error))
        sys.exit(error.exit_code)
    except ModuleNotFoundError as error:
        _tell(
            f"this installation lacks {error.name}. PerFlow's package for compute nodes only "
            "collects, so run this on a login node. Otherwise install PerFlow again."
        )
        sys.exit(1)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            _tell(f"{explain(error)}. Check that the path exists, is yours to use, and has room.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python reports the failed flush again
        sys.exit(1)
