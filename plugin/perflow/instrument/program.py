"""Instruments a program and the libraries that were asked for."""

import logging
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perflow.errors import PerFlowError, UsageError
from perflow.grammar import parse_spec
from perflow.instrument.binary import ElfImage
from perflow.instrument.copy import check_runtime, write_copy
from perflow.instrument.libraries import Library, linked_libraries
from perflow.instrument.plan import ProbeSettings, pack_plan
from perflow.instrument.planner import Outcome, Planned, Planner, Recording
from perflow.instrument.selection import Selection
from perflow.resources import EARLY_NAME, RUNTIME_NAME
from perflow.store.paths import Store
from perflow.symbols.resolver import Resolver

logger = logging.getLogger(__name__)

AVAILABLE, INSTRUMENTED = "available_module_functions.txt", "instrumented_module_functions.txt"


@dataclass(frozen=True)
class LinkedLibrary:
    """With no `problem`, one that is not instrumented could be."""

    name: str
    path: str | None
    instrumented: bool
    problem: str | None


@dataclass(frozen=True)
class Survey:
    functions: list[Outcome]
    libraries: list[LinkedLibrary]
    loops: int
    counted_loops: int
    library_calls: int
    missed_library_calls: int


def open_program(name: str) -> ElfImage:
    found = name if os.path.lexists(name) else shutil.which(name)
    if not found:
        raise UsageError(f"there is no {name}, here or on PATH. Name the program to instrument.")
    program = ElfImage(Path(found))
    program.check(as_program=True)
    if RUNTIME_NAME in program.needed:
        raise UsageError(f"{found} is instrumented already. Name the original.")
    return program


def settings_for(
    recording: Recording, entries: Sequence[str], *, mpi: bool, openmp: bool
) -> ProbeSettings:
    for entry in entries:
        if not re.match(r"[A-Za-z_]\w*=", entry, re.ASCII):
            raise UsageError(f'--env is "{entry}". Write NAME=VALUE, such as OMP_NUM_THREADS=4.')
    defaults = dict(entry.partition("=")[::2] for entry in entries)
    # Samples would be most of what coverage costs, unless loops need them.
    rate = ["freq=100"] if recording.is_coverage and not recording.loops else []
    spec = ",".join([*rate, *(["nompi"] if not mpi else [])])
    if given := defaults.get("PERFLOW_SPEC"):
        parse_spec(given, None, "--env PERFLOW_SPEC=")
    return ProbeSettings(spec, openmp, defaults)


def runtime_libraries(settings: ProbeSettings) -> list[str]:
    """In the order that `perflow run` preloads them."""
    spec = parse_spec(settings.defaults.get("PERFLOW_SPEC", ""))
    return [*spec.first_libraries, *spec.last_libraries]


def _open_libraries(
    libraries: list[Library], selection: Selection
) -> tuple[list[ElfImage], list[LinkedLibrary]]:
    binaries, listed = [], []
    for library in libraries:
        is_wanted, problem = selection.wants_library(library.name), library.problem
        if is_wanted and library.path and not problem:
            try:
                (binary := ElfImage(library.path)).check(as_program=False)
                binaries.append(binary)
            except PerFlowError as error:
                problem = str(error).rstrip(".")
        if is_wanted and problem:
            logger.warning("%s is left alone: %s.", library.name, problem)
        path = str(library.path) if library.path else None
        listed.append(LinkedLibrary(library.name, path, is_wanted and not problem, problem))
    return binaries, listed


def plan_program(
    program: ElfImage, selection: Selection, recording: Recording
) -> tuple[list[Planned], Survey]:
    linked = linked_libraries(program)
    libraries, listed = _open_libraries(linked, selection)
    own_names = {name for binary in (program, *libraries) for name in binary.exports}
    for library in linked if recording.library_calls else ():
        if library.path and selection.excludes_library(library.name):
            own_names.update(ElfImage(library.path).exports)
    folder = Store.locate().own
    with suppress(OSError, PerFlowError):  # it only keeps line tables for the next time
        folder.prepare()
    planned: list[Planned] = []
    for binary in (program, *libraries):
        first_probe = sum(len(each.probes) for each in planned)
        with Resolver.of_file(folder, binary.path, binary.build_id) as resolver:
            planner = Planner(binary, resolver, selection, recording, own_names, first_probe)
            planned.append(planner.plan())
    for option, pattern in selection.unused():
        remedy = "Source files are known only with -g. " if option.endswith("-file") else ""
        logger.warning(
            '%s "%s" matches nothing. %s%s has the names.', option, pattern, remedy, AVAILABLE
        )
    probes = [probe for each in planned for probe in each.probes]
    return planned, Survey(
        functions=[outcome for each in planned for outcome in each.outcomes],
        libraries=listed,
        loops=sum(probe["kind"] == "loop" for probe in probes),
        counted_loops=sum(bool(probe.get("is_counted")) for probe in probes),
        library_calls=sum(probe["kind"] == "library" for probe in probes),
        missed_library_calls=sum(each.missed_library_calls for each in planned),
    )


def check_output(program: ElfImage, output: Path, settings: ProbeSettings, runtime: Path) -> None:
    """Before the planning, which may take a while."""
    if output.exists() and output.samefile(program.path):
        raise UsageError(
            f"-o {output} is the program itself, which stays as it is. Name a new file."
        )
    if str(output) == "-" or (output.exists() and not output.is_file()):
        raise UsageError(f"-o {output} is not a file. Name the program to write, such as app.inst.")
    if not os.access(output.resolve().parent, os.W_OK):
        raise UsageError(f"cannot write to the folder of {output}. Name another with -o.")
    check_runtime(program, runtime, [*runtime_libraries(settings), EARLY_NAME])


def write_program(
    planned: list[Planned], output: Path, settings: ProbeSettings, runtime: Path
) -> None:
    if not any(each.probes for each in planned):
        raise PerFlowError(
            f"nothing is instrumented, so {output} is not written. Widen the choice, or add "
            "--include-library."
        )
    plan = pack_plan(planned, settings)
    last = [EARLY_NAME] if settings.defaults or len(planned) > 1 else []
    write_copy(planned[0].binary, output, plan, runtime, runtime_libraries(settings), last)
