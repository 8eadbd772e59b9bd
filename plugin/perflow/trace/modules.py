"""Maps addresses to binaries, from a recording, from DynamoRIO's list, or from the user."""

import dataclasses
import json
import logging
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from perflow.collect.binaries import Binary
from perflow.errors import DamagedFileError, UsageError
from perflow.output import written
from perflow.store.schema import FORMAT_VERSION, check_version

logger = logging.getLogger(__name__)

_LARGEST_LIST = 64 << 20
_PAGE = 4096
# An id, the id of the first segment, a start, an end, more numbers, and the tracer's own fields.
_SEGMENT = re.compile(
    rb"^ *(\d+), +(\d+), 0x([0-9a-f]{1,16}), 0x([0-9a-f]{1,16}),"
    rb"[ 0-9a-fx,]*(?:v#\d+,0,)? (/.*?)[ \t\r]*$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Module:
    """An address less `bias` is the file's own. `key` is the binary's in the store."""

    path: str
    build_id: str | None
    key: str | None
    start: int
    end: int
    bias: int


@dataclass(frozen=True)
class Process:
    pid: int
    command: list[str]
    modules: list[Module]


def module_at(path: str, *, bias: int = 0, start: int | None = None) -> Module:
    """The file as it is now. `start` is where its first segment was, and then gives the bias."""
    from perflow.symbols.elf import Elf

    if not os.path.isfile(path):
        raise DamagedFileError(f"{path} is no file.")
    with open(path, "rb") as file:
        elf = Elf(file, path)
        if not elf.segments:
            raise DamagedFileError(f"{path} is not a linked program or library.")
        key = Binary.seen(path, elf.build_id, time.time_ns()).key()
    first, last = elf.segments[0].address // _PAGE * _PAGE, elf.segments[-1]
    bias = bias if start is None else start - first
    return Module(path, elf.build_id, key, first + bias, last.address + last.size + bias, bias)


def given_module(text: str) -> Module:
    """FILE, or FILE@ADDRESS."""
    match = None if os.path.exists(text) else re.fullmatch(r"(.+)@(?:0x)?([0-9a-fA-F]{1,16})", text)
    path = os.path.abspath(match[1] if match else text)
    try:
        module = module_at(path, start=int(match[2], 16) if match else None)
    except DamagedFileError as error:
        raise UsageError(f"--binary needs the program that was traced. {error}") from None
    if not match and not module.start:
        raise UsageError(
            f"{text} can be loaded anywhere. Say where it was: --binary {text}@0x555555554000"
        )
    return module


def _process_path(folder: Path, pid: int) -> Path:
    return folder / f"perflow.{pid}.json"


def write_process(folder: Path, process: Process) -> None:
    with written(_process_path(folder, process.pid)) as file:
        facts = {"format": FORMAT_VERSION} | dataclasses.asdict(process)
        file.write(json.dumps(facts, indent=1).encode())


def _is_sound(module: Module) -> bool:
    return (
        isinstance(module.path, str)
        and all(isinstance(n, int) for n in (module.start, module.end, module.bias))
        # It becomes a file's name in the store.
        and (module.key is None or bool(re.fullmatch(r"[\w-]{1,100}", module.key)))
    )


def read_process(folder: Path, pid: int) -> Process | None:
    """What `perflow trace record` noted of it, if it did."""
    path = _process_path(folder, pid)
    if not path.is_file():
        return None
    try:
        with open(path, "rb") as file:
            facts = json.loads(file.read(_LARGEST_LIST))
        check_version(facts["format"], path)
        modules = [Module(**module) for module in facts["modules"]]
        if all(map(_is_sound, modules)) and facts["command"]:
            return Process(pid, [str(word) for word in facts["command"]], modules)
    except (ValueError, LookupError, TypeError, RecursionError, DamagedFileError):
        pass
    logger.warning("%s is damaged, so addresses stay unnamed. --binary names them.", path)
    return None


def _listed_module(path: str, start: int, end: int, listed_ns: int) -> Module:
    try:
        if os.stat(path).st_mtime_ns <= listed_ns:
            return module_at(path, start=start)
        logger.warning("%s is newer than the trace, so its addresses stay unnamed.", path)
    except (OSError, ValueError, DamagedFileError):
        pass
    return Module(path, None, None, start, end, start)


def listed_modules(folder: Path) -> list[Module]:
    """From DynamoRIO's modules.log, which is beside the threads or their raw files."""
    lists = (folder / "modules.log", folder.absolute().parent / "raw/modules.log")
    if not (path := next((each for each in lists if each.is_file()), None)):
        return []
    with open(path, "rb") as file:
        segments = _SEGMENT.findall(file.read(_LARGEST_LIST))
    spans: dict[tuple[bytes, bytes], list[int]] = {}
    for _, first, start, end, name in segments:
        spans.setdefault((first, name), []).extend((int(start, 16), int(end, 16)))
    if not spans:
        logger.warning("%s lists no modules, so addresses stay unnamed.", path)
    listed_ns = path.stat().st_mtime_ns
    return [
        _listed_module(os.fsdecode(name), min(span), max(span), listed_ns)
        for (_, name), span in spans.items()
    ]
