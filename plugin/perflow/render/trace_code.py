"""The tables of the trace tools that look at the program's code: opcodes, branches and sharing."""

import os

from perflow.render.table import Table
from perflow.render.terminal import heading, say, show
from perflow.text import bar, percent, plural
from perflow.trace.executions import Branches, Opcodes
from perflow.trace.instruction_classes import UNKNOWN
from perflow.trace.sharing import Sharing

_FUNCTION_CLASSES = {
    "Scalar FP": "scalar_fp",
    "Vector FP": "vector_fp",
    "Memory": "memory",
    "Branch": "branch",
}
_NO_VARIABLE = "(heap or stack)"


def numbers(*values: int) -> list[str]:
    return [f"{value:,}" for value in values]


def say_rest(total: int, top: int, noun: str) -> None:
    if total > top:
        say(f"and {plural(total - top, f'more {noun}')}. --top shows them.", indent=2)


def source_line(file: str | None, line: int | None) -> str:
    return f"{os.path.basename(file or '?')}:{line}" if line else ""


def print_opcodes(opcodes: Opcodes, top: int) -> None:
    total = opcodes.instructions

    def row(name: str, count: int) -> list[str]:
        return [name, *numbers(count), percent(count, total), bar(count, total, 20)]

    classes = [row(each.instruction_class, each.count) for each in opcodes.classes]
    show(Table("Instructions by class", ["Class", "Count", "Share", ""], classes, (1, 2)))
    mnemonics = [row(each.mnemonic, each.count) for each in opcodes.mnemonics[:top]]
    show(Table("Instructions by mnemonic", ["Mnemonic", "Count", "Share", ""], mnemonics, (1, 2)))
    say_rest(len(opcodes.mnemonics), top, "mnemonic")
    functions = [
        [
            *numbers(mix.instructions),
            *(
                percent(
                    sum(n for c, n in mix.classes.items() if c.startswith(start)), mix.instructions
                )
                for start in _FUNCTION_CLASSES.values()
            ),
            mix.function or mix.module or "?",
        ]
        for mix in opcodes.by_function[:top]
    ]
    if any(mix.module for mix in opcodes.by_function):
        columns = ["Count", *_FUNCTION_CLASSES, "Function"]
        show(Table("Instructions by function", columns, functions, range(5), [5]))
        say_rest(len(opcodes.by_function), top, "function")
    if opcodes.classes and opcodes.classes[0].instruction_class == UNKNOWN:
        say("Most instructions have no encoding here. --binary names their file.", indent=2)


def print_branches(branches: Branches, top: int) -> None:
    total = branches.taken + branches.not_taken
    heading("Conditional branches")
    if not total:
        say("None is known. A trace without encodings needs --binary.", indent=2)
        return
    say(f"Of {total:,}, {percent(branches.taken, total)} were taken.", indent=2)
    rows = [
        [
            *numbers(each.taken, each.not_taken),
            percent(each.taken, each.taken + each.not_taken),
            f"{each.address:#x}",
            source_line(each.file, each.line),
            each.function or "",
        ]
        for each in branches.branches[:top]
    ]
    columns = ["Taken", "Not taken", "Taken %", "Address", "Line", "Function"]
    show(Table("", columns, rows, range(3), [5]))
    if len(branches.branches) > top:
        say(f"and {len(branches.branches) - top:,} more. --top shows them.", indent=2)


def print_sharing(sharing: Sharing, top: int) -> None:
    heading(f"Contended cache lines, of {sharing.line_bytes} bytes")
    if not sharing.lines:
        say("There are none.", indent=2)
        return
    lines = [
        [
            *numbers(each.false_accesses + each.true_accesses, each.threads),
            each.kind,
            f"{each.cache_line:#x}",
            ", ".join(each.variables) or _NO_VARIABLE,
        ]
        for each in sharing.lines[:top]
    ]
    show(Table("", ["Accesses", "Threads", "Sharing", "Address", "Variables"], lines, (0, 1), [4]))
    say_rest(len(sharing.lines), top, "line")
    sources = [
        [
            *numbers(each.false_accesses, each.true_accesses),
            each.variable or _NO_VARIABLE,
            source_line(each.file, each.line),
            each.function or "?",
        ]
        for each in sharing.by_source[:top]
    ]
    columns = ["False", "True", "Variable", "Line", "Function"]
    show(Table("Contended accesses by source line", columns, sources, (0, 1), [4]))
    say_rest(len(sharing.by_source), top, "line")
    if any(each.kind != "true" for each in sharing.lines):
        say(
            "In false sharing, threads use different bytes of one line. Give each thread's data "
            f"a line of its own, as with alignas({sharing.line_bytes}).",
            indent=2,
        )
