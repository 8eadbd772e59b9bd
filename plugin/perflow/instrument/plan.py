"""Packs the plan that the runtime applies. runtime/sources/probes/format.h defines it."""

import json
import os
import sys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from perflow.errors import PerFlowError
from perflow.instrument.binary import ElfImage
from perflow.instrument.machines import MACHINES
from perflow.instrument.planner import Planned
from perflow.instrument.stubs import CONSTANTS, RECORDS
from perflow.store.schema import FORMAT_VERSION

# What a spool of the default size has room for.
_MOST_PROBES, _LARGEST_CATALOG = 250_000, 4_000_000
_MOST_BINARIES = 256


@dataclass(frozen=True)
class ProbeSettings:
    """For the runs that have no other profiler."""

    spec: str
    openmp: bool
    defaults: Mapping[str, str]


class _Packer:
    def __init__(self) -> None:
        self.content = bytearray()

    def add(self, content: bytes | bytearray) -> int:
        self.content += bytes(-len(self.content) % 8)
        offset = len(self.content)
        self.content += content
        return offset

    def texts(self, *texts: str) -> int:
        return self.add(b"".join(os.fsencode(text) + b"\0" for text in texts))

    def records(self, name: str, rows: Sequence[tuple[int, ...]]) -> int:
        return self.add(np.array(rows, RECORDS[name]).tobytes())


def _fields(name: str, /, **values: int) -> tuple[int, ...]:
    return tuple(values[field] for field in RECORDS[name].names or ())


def _proof(library: ElfImage) -> tuple[int, bytes]:
    """What tells it from another build, in memory."""
    note = library.sections.get(".note.gnu.build-id")
    section = note or max(library.code, key=lambda section: len(section.content))
    return section.address, section.content


def _pack_binary(packer: _Packer, planned: Planned, *, is_program: bool) -> tuple[int, ...]:
    binary, stubs = planned.binary, planned.stubs
    reach = MACHINES[binary.machine].reach
    # x86-64's moved instructions refer to data by the same distances as its jumps.
    high = binary.end if reach > 1 << 30 else binary.span.stop
    low = binary.segments[0].address
    if high - low + len(stubs.code) > reach:
        raise PerFlowError(
            f"{binary.path} spans over {reach >> 20} MiB, so no jump can reach its stubs. "
            "`perflow run` can still sample it."
        )
    code = packer.add(stubs.code)
    fixups = [(code + offset, field, 1) for offset, field in stubs.fixups]
    patches = []
    for address, content, field in sorted(stubs.patches):
        offset = packer.add(binary.at(address, len(content)) + content)
        patches.append((address, len(content), offset))
        if field is not None:
            fixups.append((len(packer.content) - 4, field, 0))
    proof, proven = (0, b"") if is_program else _proof(binary)
    return _fields(
        "probed_binary",
        low=low,
        high=high,
        reach=reach,
        code=binary.code[0].address,
        proof=proof,
        proof_length=len(proven),
        proof_crc=zlib.crc32(proven),
        name=packer.texts("" if is_program else binary.path.name),
        first_probe=stubs.first_probe,
        probe_count=len(planned.probes),
        stubs=code,
        stubs_length=len(stubs.code),
        flags_length=len(planned.probes),
        patches=packer.records("patch", patches),
        patch_count=len(patches),
        fixups=packer.records("fixup", fixups),
        fixup_count=len(fixups),
        origins=packer.records("origin", stubs.origins),
        origin_count=len(stubs.origins),
    )


def _collector_code() -> str:
    """The job's PYTHONPATH must not reach it, and this command's may be where PerFlow is."""
    folders = [os.path.abspath(each) for each in sys.path[not sys.flags.safe_path :]]
    return f"import sys; sys.path[:] = {folders!a}; from perflow.collect.groups import main; main()"


def pack_plan(binaries: Sequence[Planned], settings: ProbeSettings) -> bytes:
    """The program is the first of the binaries."""
    probes = [probe for planned in binaries for probe in planned.probes]
    catalog = zlib.compress(json.dumps({"format": FORMAT_VERSION, "probes": probes}).encode())
    if (
        len(probes) > _MOST_PROBES
        or len(catalog) > _LARGEST_CATALOG
        or len(binaries) > _MOST_BINARIES
    ):
        raise PerFlowError(
            f"{len(probes):,} functions and loops in {len(binaries)} binaries are more than a run "
            "can hold. Choose fewer, with --from-run or --include-function."
        )
    packer = _Packer()
    rows = [
        _pack_binary(packer, planned, is_program=planned is binaries[0])
        for planned in binaries
        if planned.stubs.patches
    ]
    fields = {
        "binaries": packer.records("probed_binary", rows),
        "binary_count": len(rows),
        "probe_count": len(probes),
        "catalog": packer.add(catalog),
        "catalog_length": len(catalog),
        "python": packer.texts(sys.executable, _collector_code()),
        "spec": packer.texts(settings.spec),
        "defaults": packer.texts(*(f"{k}={v}" for k, v in settings.defaults.items()), ""),
        "openmp": int(settings.openmp),
        "version": CONSTANTS["PROBES_VERSION"],
        "magic": CONSTANTS["PROBES_MAGIC"],
    }
    start = packer.add(b"")
    record = RECORDS["probe_plan"]
    end = np.array([_fields("probe_plan", **fields, crc=0, length=start + record.itemsize)], record)
    covered = end.tobytes()[: 4 * (record.names or ()).index("crc")]
    end["crc"] = zlib.crc32(covered, zlib.crc32(packer.content))
    return bytes(packer.content) + end.tobytes()
