"""Callgrind's costs and calls. Positions are skipped: costs are kept by function."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from perflow.formats.named_stacks import TextFile
from perflow.formats.valgrind.output import Output
from perflow.symbols.names import module_name

logger = logging.getLogger(__name__)

_Function = tuple[str, str]  # its name, and its binary
_NAMED = re.compile(r"(c?)(ob|fl|fi|fe|fn)=\s*(?:\((\d+)\))? *(.*)")
_SPACES = {"ob": "ob", "fn": "fn", "fl": "fl", "fi": "fl", "fe": "fl"}
_MOST_EVENTS = 64


class _Reader:
    def __init__(self) -> None:
        self.output, self.positions, self.dump = Output(), 1, ""
        self.events: list[str] = []
        self.names: dict[tuple[str, str], str] = {}
        self.now: dict[str, str] = defaultdict(lambda: "???")
        self.files: dict[_Function, str] = {}
        self.own: dict[_Function, Counter[str]] = defaultdict(Counter)
        self.below: dict[_Function, Counter[str]] = defaultdict(Counter)
        self.calls: dict[tuple[_Function, _Function], list[int]] = defaultdict(lambda: [0, 0])
        self.callee: _Function | None = None

    @property
    def function(self) -> _Function:
        return self.now["fn"], self.now["ob"]

    def name(self, is_callee: str, kind: str, number: str | None, name: str) -> None:
        if number is not None and name:
            self.names[_SPACES[kind], number] = name
        self.now[is_callee + kind] = name or self.names[_SPACES[kind], number or ""]
        if kind == "fn" and not is_callee:
            self.files.setdefault(self.function, self.now["fl"])

    def header(self, key: str, value: str) -> None:
        if key == "events":
            self.events = value.split()[:_MOST_EVENTS]
        elif key == "positions":
            self.positions = len(value.split())
        elif key == "cmd":
            self.output.command = value.split()
        elif key == "pid":
            self.output.pid = int(value) % 2**31
        elif key == "desc" and value.startswith("Trigger: dump "):
            self.dump = value.removeprefix("Trigger: dump ")

    def take(self, line: str) -> None:
        if line[0] in "0123456789+-*":
            values = [
                int(word, 16 if "x" in word else 10) for word in line.split()[self.positions :]
            ]
            costs = dict(zip(self.events, values, strict=False))
            if self.callee and values:
                self.calls[self.function, self.callee][1] += values[0]
            if self.callee != self.function:
                (self.below if self.callee else self.own)[self.function].update(costs)
            self.callee = None
        elif named := _NAMED.fullmatch(line):
            self.name(named[1], named[2], named[3], named[4])
        elif line.startswith("calls="):
            self.callee = self.now["cfn"], self.now.pop("cob", self.now["ob"])
            self.calls[self.function, self.callee][0] += int(line[6:].split()[0])
        elif line.startswith(("jump=", "jcnd=", "jfi=", "jfn=")):
            if named := re.fullmatch(r"j(fi|fn)=\((\d+)\) (.+)", line):
                self.names[_SPACES[named[1]], named[2]] = named[3]
        else:
            key, value = line.split(":", 1)
            self.header(key, value.strip())

    def _merge_recursion(self) -> None:
        """Callgrind calls a function f'2 while f is on the stack, so f's total has all of it."""

        def base(function: _Function) -> _Function:
            return re.sub(r"'\d+$", "", function[0]), function[1]

        for inner in [each for each in self.own.keys() | self.below.keys() if each != base(each)]:
            own = self.own.pop(inner, Counter())
            self.below.pop(inner, None)
            self.own[base(inner)].update(own)
            self.below[base(inner)].subtract(own)
            self.files.setdefault(base(inner), self.files.get(inner, "???"))
        calls, self.calls = self.calls, defaultdict(lambda: [0, 0])
        for (caller, callee), (count, value) in calls.items():
            self.calls[base(caller), base(callee)][0] += count
            self.calls[base(caller), base(callee)][1] += value if callee == base(callee) else 0

    def _cap_totals(self) -> None:
        """Without those names, each level of a cycle of calls counts all the deeper ones again."""
        whole: Counter[str] = sum(self.own.values(), Counter())
        excess = {each: self.own[each] + below - whole for each, below in self.below.items()}
        # A frame that is open across a dump can be a few instructions over.
        too_high = sorted(
            name
            for (name, _), over in excess.items()
            if any(value > whole[event] / 100 for event, value in over.items())
        )
        if too_high:
            logger.warning(
                "%s and others call each other, and Callgrind did not tell the levels apart, so "
                "their totals are too high. Run it without --separate-recs=1.",
                too_high[0],
            )
        for function, over in excess.items():
            self.below[function].subtract(over)

    def finish(self) -> Output:
        self._merge_recursion()
        self._cap_totals()
        rows, called = self.output.rows, Counter[_Function]()
        part = {"dump": self.dump or None}
        for (caller, callee), (calls, value) in self.calls.items():
            called[callee] += calls
            sums = {"calls": calls % 2**63, "value": value % 2**63}
            rows["callgrind_call"].append(part | {"caller": caller[0], "callee": callee[0]} | sums)
        for function in self.own.keys() | self.below.keys() | called.keys():
            file = self.files.get(function, "???")
            named = {"function": function[0], "module": module_name(function[1])}
            rows["callgrind_cost"] += [
                part
                | named
                | {"file": None if file == "???" else file, "event": event, "is_first": not place}
                | {
                    "self_value": self.own[function][event] % 2**63,
                    "calls": called[function] % 2**63,
                }
                | {"total_value": (self.own[function][event] + self.below[function][event]) % 2**63}
                for place, event in enumerate(self.events)
            ]
        return self.output


def read(text: TextFile, lines: Iterable[str]) -> Output:
    reader = _Reader()
    for line in lines:
        try:
            if (line := line.strip()) and not line.startswith("#"):
                reader.take(line)
        except (ValueError, LookupError):
            raise text.fault("is not as Callgrind writes it. Run Callgrind again") from None
    if not reader.events:
        raise text.fault("is the last, and none names the events. Copy the whole file")
    return reader.finish()
