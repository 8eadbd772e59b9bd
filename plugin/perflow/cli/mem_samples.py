import os
import sys
from pathlib import Path

import click

from perflow.cli.messages import tell
from perflow.cli.options import OUTPUT_FILE, RUNS_A_COMMAND, Count, open_runs
from perflow.errors import UsageError

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group("mem-samples")
def command() -> None:
    """Sample memory accesses into PSAPI's CSV, and add their source lines."""


@command.command(
    "run", context_settings=RUNS_A_COMMAND, short_help="Run a command, and write its samples."
)
@click.option(
    "-o", "path", type=OUTPUT_FILE, default="samples.out", show_default=True, help="The file."
)
@click.option(
    "-b",
    "buffer",
    type=Count(1, 2**20),
    default=4096,
    show_default=True,
    help="How many samples a thread's buffer holds.",
)
@click.option(
    "-p",
    "period",
    type=Count(1, 10**9),
    default=4000,
    show_default=True,
    help="One in so many slow loads is sampled.",
)
@click.option(
    "-t",
    "cycles",
    type=click.IntRange(3, 65535),
    metavar="CYCLES",
    default=10,
    show_default=True,
    help="The latency, in cycles, above which a load is slow.",
)
@click.argument("words", nargs=-1, required=True, metavar="COMMAND...")
def run(path: Path, buffer: int, period: int, cycles: int, words: tuple[str, ...]) -> None:
    """Run a command, as `perflow run -e mem` does, and write its samples."""
    from perflow.analysis.accesses import sampled_accesses
    from perflow.analysis.memory import memory_summary
    from perflow.analysis.scope import Scope
    from perflow.collect.delivery import deliver
    from perflow.collect.local import profile_command
    from perflow.formats.psapi import write_psapi
    from perflow.output import written
    from perflow.store.paths import Store

    settings = {"BUFFER": buffer, "PERIOD": period, "LATENCY": cycles}
    os.environ.update({f"PERFLOW_MEM_{name}": str(value) for name, value in settings.items()})
    with written(path) as file:
        code, step = profile_command(list(words), "mem", Store.locate())
        scope = Scope(deliver(step)[0])
        store, _ = open_runs(scope.run)
        if memory_summary(store, scope).access_kind == "page_fault":
            tell(
                "this machine cannot sample loads, so page faults were sampled. Their latency is 0."
            )
        found, accesses = sampled_accesses(store, scope)
        write_psapi(accesses, file)
    tell(f"wrote {found.samples:,} samples to {path}. See also `perflow memory {scope.run}`.")
    sys.exit(code)


@command.command("process")
@click.option("-o", "path", type=OUTPUT_FILE, help="The result. [default: processed_FILE]")
@click.option("--base", metavar="HEX", help="Where BINARY was loaded, for another tool's file.")
@click.argument("samples", metavar="FILE", type=_INPUT)
@click.argument("binary", type=_INPUT)
def process(path: Path | None, base: str | None, samples: Path, binary: Path) -> None:
    """Put each sample's source file and line before it."""
    from perflow.formats.psapi_lines import add_lines
    from perflow.output import written
    from perflow.store.paths import Store

    try:
        address = None if base is None else int(base, 16)
    except ValueError:
        raise UsageError(f'--base is "{base}". Give an address such as 555555554000.') from None
    path = path or samples.with_name(f"processed_{samples.name}")
    with written(path) as file:
        add_lines(Store.locate().own.prepare(), samples, binary, address, file)
    tell(f"wrote {path}.")
