"""Selects the functions and libraries to instrument, with a reason for each left out."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from perflow.errors import UsageError
from perflow.instrument.code import Flow, Function
from perflow.instrument.loops import has_jump_back
from perflow.symbols.names import module_name, short_name

KINDS = ("function", "file", "module", "library")
_LONGEST_PATTERN = 4096


@dataclass(frozen=True)
class Named:
    """A function as its author knows it."""

    name: str
    symbol: str | None
    module: str
    file: str | None = None
    line: int | None = None
    sampled_as: str | None = None  # as in `Selection.hot`

    def texts(self, kind: str) -> list[str]:
        short = short_name(self.name)
        found: dict[str, list[str | None]] = {
            "function": [self.name, short, self.symbol],
            "file": [self.file],
            # Its binary, and its Fortran module or C++ class or namespace.
            "module": [self.module, short.rpartition("::")[0]],
        }
        return [text for text in found[kind] if text]


def _compile(option: str, text: str) -> re.Pattern[str]:
    try:
        if len(text) > _LONGEST_PATTERN:
            raise re.error(f"it is over {_LONGEST_PATTERN} characters")
        return re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(
            f'{option} "{text[:200]}" is not a regular expression: {error}. '
            "Write .* for any text, and \\ before a ( or + that is part of a name."
        ) from None


@dataclass
class Selection:
    """`hot` has the functions that mattered in an earlier run, by module.

    One without a name is there as BUILD_ID+ADDRESS, since another build has other addresses.
    """

    patterns: dict[str, list[re.Pattern[str]]]  # by option
    min_instructions: int
    hot: Mapping[str, set[str]] | None = None
    _used: set[tuple[str, str]] = field(default_factory=set)

    @classmethod
    def of(
        cls,
        options: Mapping[str, Sequence[str]],
        min_instructions: int,
        hot: Mapping[str, set[str]] | None = None,
    ) -> "Selection":
        patterns = {
            name: [_compile(name, text) for text in texts] for name, texts in options.items()
        }
        return cls(defaultdict(list, patterns), min_instructions, hot)

    def _matches(self, option: str, texts: list[str]) -> bool:
        found = {(option, p.pattern) for p in self.patterns[option] if any(map(p.search, texts))}
        self._used |= found
        return bool(found)

    def _has(self, verb: str, kind: str, named: Named) -> bool:
        option = f"--{verb}-{kind}"
        return bool(self.patterns[option]) and self._matches(option, named.texts(kind))

    def unused(self) -> list[tuple[str, str]]:
        given = [(option, p.pattern) for option, found in self.patterns.items() for p in found]
        return [each for each in given if each not in self._used]

    def wants_library(self, name: str) -> bool:
        names = [name, module_name(name)]
        is_included = self._matches("--include-library", names) or names[1] in (self.hot or ())
        return not self.excludes_library(name) and is_included

    def excludes_library(self, name: str) -> bool:
        return self._matches("--exclude-library", [name, module_name(name)])

    def wants_library_call(self, named: Named) -> bool:
        return not self._has("exclude", "function", named)

    def why_not(self, named: Named, *, is_small: bool) -> str | None:
        excluded = [kind for kind in KINDS[:3] if self._has("exclude", kind, named)]
        included = [kind for kind in KINDS[:3] if self._has("include", kind, named)]
        if excluded:
            return f"--exclude-{excluded[0]} matches it"
        for kind in ("file", "module"):
            if self.patterns[f"--include-{kind}"] and kind not in included:
                return f"no --include-{kind} matches it"
        if "function" in included:
            return None
        if self.hot is not None:
            if not any(named.sampled_as in names for names in self.hot.values()):
                return "it did not matter in that run"
        elif self.patterns["--include-function"]:
            return "no --include-function matches it"
        return "it is too small" if is_small and named.symbol != "main" else None


def small_functions(
    functions: list[Function], callees: Mapping[int, Function], min_instructions: int
) -> set[Function]:
    """Short, with no loop, and calling only others that are small. `callees` is by any address."""
    small = {
        f for f in functions if f.instruction_count < min_instructions and not has_jump_back(f)
    }
    callers = defaultdict(list)
    for function in small:
        for transfer in function.transfers.values():
            callee = callees.get(transfer.target or transfer.slot or 0)
            if callee and transfer.flow is Flow.CALL:
                callers[callee].append(function)
    waiting = [function for function in callers if function not in small]
    while waiting:
        found = small.intersection(callers[waiting.pop()])
        small -= found
        waiting += found
    return small
