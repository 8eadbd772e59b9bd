"""Reads the parts of an ELF file that planning needs, and refuses files it cannot patch."""

import io
import os
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from perflow.errors import DamagedFileError, PerFlowError
from perflow.symbols.elf import SYMBOL, Elf

X86, ARM = "x86_64", "aarch64"
_MACHINES = {"EM_X86_64": X86, "EM_AARCH64": ARM}
_LARGEST_BYTES = 4 << 30
_TAG_BYTES = 16
_RELOCATION = np.dtype([("place", "<u8"), ("kind", "<u4"), ("symbol", "<u4"), ("addend", "<u8")])
_SLOT_KINDS = {X86: (6, 7), ARM: (1025, 1026)}  # GLOB_DAT and JUMP_SLOT
_SHF_ALLOC, _SHF_EXECINSTR, _DF_TEXTREL = 2, 4, 4
_SAMPLE_IT = "`perflow run` can still sample it."


@dataclass(frozen=True)
class ElfSection:
    name: str
    address: int
    content: bytes
    is_code: bool

    @property
    def end(self) -> int:
        return self.address + len(self.content)


def _content_of(path: Path) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise PerFlowError(f"{path} is not a file. Name the program to instrument.")
    with open(path, "rb") as file:
        start = file.read(6)
    if start.startswith(b"#!"):
        raise PerFlowError(f"{path} is a script. Instrument the compiled program that it runs.")
    if not start.startswith(b"\x7fELF"):
        raise PerFlowError(f"{path} is not an ELF file. Name a compiled program.")
    if start[4:] in (b"\1\1", b"\1\2", b"\2\2"):
        raise PerFlowError(f"{path} is 32-bit or big-endian. Build it for x86-64 or aarch64.")
    if status.st_size > _LARGEST_BYTES:
        raise PerFlowError(f"{path} is over 4 GiB. Move its debug information to another file.")
    return path.read_bytes()


class ElfImage(Elf):
    """A whole program or library, in memory."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path = path
        self.content = _content_of(path) if content is None else content
        try:
            super().__init__(io.BytesIO(self.content), str(path))
            with self._parsing():
                self._load()
        except DamagedFileError as error:
            raise DamagedFileError(f"{error} Build or copy it again.") from None

    def _load(self) -> None:
        self._elf = ELFFile(io.BytesIO(self.content))
        self._headers = [segment.header for segment in self._elf.iter_segments()]
        self.machine = _MACHINES.get(self._elf["e_machine"], str(self._elf["e_machine"]))
        self.entry: int = self._elf["e_entry"]
        self.is_fixed: bool = self._elf["e_type"] == "ET_EXEC"
        self.has_interpreter = any(header.p_type == "PT_INTERP" for header in self._headers)
        if any(segment.offset + segment.size > len(self.content) for segment in self.segments):
            raise ValueError("it is cut short")
        loads = [header for header in self._headers if header.p_type == "PT_LOAD"]
        self.end: int = max((header.p_vaddr + header.p_memsz for header in loads), default=0)
        self.sections: dict[str, ElfSection] = {}
        self._relocations = np.zeros(0, _RELOCATION)
        for section in self._elf.iter_sections():
            if section["sh_flags"] & _SHF_ALLOC and section["sh_type"] != "SHT_NOBITS":
                content = self.at(section["sh_addr"], section["sh_size"])
                if len(content) != section["sh_size"]:
                    raise ValueError(f"its section {section.name} is not in a segment")
                is_code = bool(section["sh_flags"] & _SHF_EXECINSTR)
                self.sections[section.name] = ElfSection(
                    section.name, section["sh_addr"], content, is_code
                )
                if section["sh_type"] == "SHT_RELA":
                    more = np.frombuffer(content, _RELOCATION)
                    self._relocations = np.concatenate([self._relocations, more])
        parts = [part for part in self._elf.iter_sections() if isinstance(part, DynamicSection)]
        tags = list(parts[0].iter_tags()) if parts else []
        # Where the file says which library each is.
        self.needed_offsets: list[int] = [
            parts[0]["sh_offset"] + _TAG_BYTES * place + _TAG_BYTES // 2
            for place, tag in enumerate(tags)
            if tag["d_tag"] == "DT_NEEDED"
        ]
        self.needed: list[str] = [vars(tag)["needed"] for tag in tags if hasattr(tag, "needed")]
        self.rpath, self.runpath = (
            next((str(getattr(tag, name)) for tag in tags if hasattr(tag, name)), None)
            for name in ("rpath", "runpath")
        )
        self._changes_code = any(
            tag["d_tag"] == "DT_TEXTREL"
            or (tag["d_tag"] == "DT_FLAGS" and tag["d_val"] & _DF_TEXTREL)
            for tag in tags
        )

    def check(self, *, as_program: bool) -> None:
        if self.machine not in _MACHINES.values():
            raise PerFlowError(f"{self.path} is for {self.machine}, not for x86-64 or aarch64.")
        if as_program and not self.has_interpreter:
            if self.needed or not self.entry:
                raise PerFlowError(
                    f"{self.path} is not a program. For a library, instrument a program that "
                    "links to it, with --include-library."
                )
            raise PerFlowError(
                f"{self.path} is statically linked, so it cannot load PerFlow's runtime. "
                "Link it without -static."
            )
        if not self.code:
            raise PerFlowError(f"{self.path} has no section headers for its code. {_SAMPLE_IT}")
        if any(name.endswith((".gopclntab", ".go.buildinfo")) for name in self.sections):
            raise PerFlowError(f"{self.path} is Go, whose stacks have no room. {_SAMPLE_IT}")
        if self._changes_code:
            raise PerFlowError(f"{self.path} has relocations in its code. Build it with -fPIC.")

    def at(self, address: int, size: int) -> bytes:
        """Fewer bytes where its segment ends."""
        for segment in self.segments:
            if 0 <= (offset := address - segment.address) < segment.size:
                first = segment.offset + offset
                return self.content[first : first + min(size, segment.size - offset)]
        return b""

    @cached_property
    def code(self) -> list[ElfSection]:
        """Without the linker's stubs for calls into libraries."""
        return [s for s in self.sections.values() if s.is_code and "plt" not in s.name]

    @cached_property
    def span(self) -> range:
        """Of all code."""
        sections = [section for section in self.sections.values() if section.is_code]
        return range(min(s.address for s in sections), max(s.end for s in sections))

    @cached_property
    def slots(self) -> dict[int, str]:
        """The name of the function in each place that the loader fills."""
        with self._parsing():
            table = np.frombuffer(self.sections[".dynsym"].content, SYMBOL)
            names = self.sections[".dynstr"].content
            slots = self._relocations[np.isin(self._relocations["kind"], _SLOT_KINDS[self.machine])]
            offsets = table["name"][slots["symbol"]].tolist()
            return {
                place: os.fsdecode(names[offset : names.index(0, offset)])
                for place, offset in zip(slots["place"].tolist(), offsets, strict=True)
            }

    @cached_property
    def exports(self) -> dict[str, int]:
        return {symbol.name: symbol.start for symbol in self.symbol_tables()[1].symbols()}

    @cached_property
    def pointers(self) -> set[int]:
        """Every address of code that its data may hold."""
        words = [self._relocations["addend"]]
        for section in self.sections.values():
            if not section.is_code and _holds_pointers(section.name, self.is_fixed):
                content = section.content[-section.address % 8 :]
                words.append(np.frombuffer(content, "<u8", len(content) // 8))
        found = np.concatenate(words)
        return set(found[(found >= self.span.start) & (found < self.span.stop)].tolist())


def _holds_pointers(section: str, is_fixed: bool) -> bool:
    """Where a binary can move, the loader must be able to write to them."""
    tables = (".dyn", ".rela", ".eh_frame", ".gcc_except", ".gnu", ".note", ".hash", ".interp")
    return not section.startswith(tables) and (is_fixed or not section.startswith(".rodata"))
