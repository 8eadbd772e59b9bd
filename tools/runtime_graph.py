"""Which of the runtime's functions and variables refer to which, read from its compiled objects.

Each is compiled without optimisation into a section of its own. So a section's relocations are its
calls, the addresses that it takes and the variables that it uses.
"""

import os
import re
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection

_FLAGS = (
    "-c -O0 -D_GNU_SOURCE -U_FORTIFY_SOURCE -fPIC -fvisibility=hidden -fno-stack-protector "
    "-ffunction-sections -fdata-sections -fcallgraph-info"
)


@dataclass(eq=False)
class Node:
    """A function, a variable, or a whole file of assembly."""

    name: str
    file: str  # under runtime/. For an inline function, its header.
    is_function: bool = False
    is_global: bool = False
    calls_through_pointer: bool = False
    uses: set["Node"] = field(default_factory=set, repr=False)
    imports: set[str] = field(default_factory=set)  # what it needs of libc


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]

    def named(self, name: str) -> list[Node]:
        return [node for node in self.nodes if node.name == name]


def _compile(runtime: Path, source: Path, output: Path) -> None:
    registers = ["-mgeneral-regs-only"] if source.match("probes/calls.c") else []
    command = ["gcc", *_FLAGS.split(), *registers, "-I.", str(source.relative_to(runtime))]
    subprocess.run([*command, "-o", output], cwd=runtime, check=True)


def _describe_functions(nodes: list[Node], call_graph: Path) -> None:
    """gcc's own account has each function's file, and its calls through pointers."""
    text = call_graph.read_text() if call_graph.exists() else ""
    files = dict(re.findall(r'node: \{ title: "[^"]*" label: "(\w+)\\n(?:\./)?(\w[^:"]+):', text))
    indirect = re.findall(r'sourcename: "(?:[^"]*:)?(\w+)" targetname: "__indirect_call"', text)
    for node in nodes:
        if node.is_function:
            node.file = files.get(node.name, node.file)
            node.calls_through_pointer = node.name in indirect


def _read_object(path: Path, file: str, defined: dict[str, Node]) -> list[Node]:
    """Adds its global names to `defined`. Names that it lacks are left in `imports`."""
    with path.open("rb") as raw:
        elf = ELFFile(raw)
        table = elf.get_section_by_name(".symtab")
        if not isinstance(table, SymbolTableSection):
            return []  # assembly for another machine
        symbols = list(table.iter_symbols())
        by_section: dict[int, Node] = defaultdict(lambda: Node("", file))
        for symbol in symbols:
            kind, section = symbol["st_info"]["type"], symbol["st_shndx"]
            if isinstance(section, int) and kind in ("STT_FUNC", "STT_OBJECT", "STT_TLS"):
                node = by_section[section]
                node.name, node.is_function = node.name or symbol.name, kind == "STT_FUNC"
            # A weak variable is in a header, and so in every object that includes it.
            if isinstance(section, int) and symbol["st_info"]["bind"] == "STB_GLOBAL":
                defined[symbol.name] = by_section[section]
                by_section[section].is_global = True
        for relocations in elf.iter_sections():
            if not isinstance(relocations, RelocationSection) or "eh_frame" in relocations.name:
                continue
            user = by_section[relocations["sh_info"]]
            for relocation in relocations.iter_relocations():
                symbol = symbols[relocation["r_info_sym"]]
                if isinstance(symbol["st_shndx"], int):
                    user.uses.add(by_section[symbol["st_shndx"]])
                elif symbol.name not in ("", "_GLOBAL_OFFSET_TABLE_"):
                    user.imports.add(symbol.name)
    nodes = list(by_section.values())
    _describe_functions(nodes, path.with_suffix(".ci"))
    return nodes


def read_graph(runtime: Path) -> Graph:
    """Of libperflow_mpi_sampler.so. The small libraries in the sources' subfolders are left out."""
    sources = sorted([*runtime.glob("*/*.[cS]"), *runtime.glob("sources/*/*.[cS]")])
    nodes: list[Node] = []
    defined: dict[str, Node] = {}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = {source: Path(folder, f"{i}.o") for i, source in enumerate(sources)}
        list(pool.map(lambda source: _compile(runtime, source, objects[source]), sources))
        for source, path in objects.items():
            nodes += _read_object(path, str(source.relative_to(runtime)), defined)
    for node in nodes:
        node.uses |= {defined[name] for name in node.imports if name in defined}
        node.imports -= defined.keys()
    return Graph(nodes)
