"""Plans one binary: chooses each function's probes, and has its machine's patcher place them."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from perflow.instrument.binary import ElfImage
from perflow.instrument.code import Flow, Function, Transfer
from perflow.instrument.functions import read_code
from perflow.instrument.loops import Loop, find_loops
from perflow.instrument.machines import MACHINES
from perflow.instrument.selection import Named, Selection, small_functions
from perflow.instrument.stubs import COVER, ENTER, EXIT, ITERATE, RESUME, Edit, Probe, Sites, Stubs
from perflow.store.schema import Row
from perflow.symbols.names import demangle, module_name
from perflow.symbols.resolver import Resolver

logger = logging.getLogger(__name__)

_RETURNS_TWICE = re.compile(r"_*(sig)?setjmp|(swap|get)context|vfork")
_NEVER_RETURNS = re.compile(
    r"abort|_?exit|_*(sig)?longjmp(_chk)?|__(stack_chk|assert)_fail|__cxa_((re)?throw|bad_).*"
    r"|_Unwind_Resume|_ZSt\d+(__throw_|terminate).*|_gfortran_((error_)?stop_|runtime_e|os_e).*"
)
# The compiler's own calls.
_IMPLICIT = re.compile(r"__tls_get_addr|__libc_start_main|__cxa_finalize|__gmon_start__|_ITM_.*")
_SPLIT_OFF = re.compile(r"\.part\.\d+")


@dataclass(frozen=True)
class Recording:
    is_coverage: bool = False
    loops: bool = False
    count_loops: bool = False
    library_calls: bool = False


@dataclass(frozen=True)
class Outcome:
    """What became of a function. `skipped` is the reason, if it is not instrumented."""

    module: str
    address: int
    bytes: int
    instructions: int
    function: str
    file: str | None
    line: int | None
    skipped: str | None


@dataclass
class Planned:
    """`probes` are its rows of the catalog, in the order of their numbers."""

    binary: ElfImage
    stubs: Stubs
    probes: list[Row] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    missed_library_calls: int = 0  # the places that have one, and no probe


class Planner:
    """Calls of `own_names` are no library calls: their binaries are instrumented, or excluded."""

    def __init__(
        self,
        binary: ElfImage,
        resolver: Resolver,
        selection: Selection,
        recording: Recording,
        own_names: Collection[str],
        first_probe: int,
    ) -> None:
        self._resolver, self._selection, self._recording = resolver, selection, recording
        self._own_names, self._module = own_names, module_name(str(binary.path))
        self._code = read_code(binary, resolver.functions())
        self._result = Planned(binary, Stubs(first_probe))
        self._machine = MACHINES[binary.machine]
        self._patcher = self._machine.patcher(binary, self._code, self._result.stubs)
        self._callees = {function.start: function for function in self._code.functions}
        for address, name in self._code.imports.items():
            if (start := binary.exports.get(name)) in self._callees:
                self._callees[address] = self._callees[start or 0]
        self._library_probes: dict[str, Probe] = {}
        self._end_in_library = {
            function
            for function in self._code.functions
            if any(self._library_callee(function.transfers[exit]) for exit in function.exits)
        }

    def _named(self, function: Function) -> Named:
        if symbol := function.symbol:
            sampled_as = demangle(symbol)
            # Its function's first lines call it, so under one name a call would count twice.
            name = sampled_as + "".join(_SPLIT_OFF.findall(symbol))
        else:
            found = self._resolver.locate(function.start)
            name = sampled_as = found.functions[0]
            if not found.named and (build_id := self._result.binary.build_id):
                sampled_as = f"{build_id}+{function.start:#x}"
        file, line = self._resolver.own_line(function.start)
        return Named(name, symbol, self._module, file, line, sampled_as)

    def _add_probe(self, action: int, kind: str, named: Named, **more: object) -> Probe:
        probes = self._result.probes
        place = {"module": named.module, "file": named.file, "line": named.line}
        probes.append({"kind": kind, "name": named.name} | place | more)
        action = COVER if self._recording.is_coverage and action == ENTER else action
        return Probe(action, self._result.stubs.first_probe + len(probes) - 1)

    def _callee(self, transfer: Transfer) -> Function | None:
        return self._callees.get(transfer.target or transfer.slot or 0)

    def _callee_name(self, transfer: Transfer) -> str:
        callee = self._callee(transfer)
        return self._code.import_of(transfer) or (callee and callee.symbol) or ""

    def _returns(self, transfer: Transfer) -> bool:
        if (callee := self._callee(transfer)) and not callee.problem:
            return bool(callee.exits)
        return not _NEVER_RETURNS.fullmatch(self._callee_name(transfer))

    def _library_callee(self, transfer: Transfer) -> Named | None:
        symbol = self._code.import_of(transfer) if self._recording.library_calls else None
        if not symbol or symbol in self._own_names or _IMPLICIT.fullmatch(symbol):
            return None
        named = Named(demangle(symbol), symbol, self._module)
        return named if self._selection.wants_library_call(named) else None

    def _add_function(
        self, function: Function, named: Named, edit: Edit, sites: Sites
    ) -> str | None:
        """Returns why it cannot be patched."""
        exits = [] if self._recording.is_coverage else function.exits
        if not edit.claim_entry():
            return "there is no room for a jump at its entry"
        if (cramped := next((exit for exit in exits if not edit.claim(exit)), None)) is not None:
            return f"there is no room for a jump at its exit at {cramped:#x}"
        sites.entry.append(self._add_probe(ENTER, "function", named, address=function.start))
        sites.taken |= {exit: [Probe(EXIT)] for exit in exits}
        return None

    def _add_library_calls(self, function: Function, edit: Edit, sites: Sites) -> None:
        for address, transfer in function.transfers.items():
            if (named := self._library_callee(transfer)) and edit.claim(address):
                if named.name not in self._library_probes:
                    self._library_probes[named.name] = self._add_probe(ENTER, "library", named)
                sites.taken.setdefault(address, []).append(self._library_probes[named.name])
                self._result.missed_library_calls -= 1

    def _add_resumptions(self, function: Function, edit: Edit, sites: Sites) -> None:
        """Where calls may have ended that passed no exit of theirs."""
        for address, transfer in function.transfers.items():
            if transfer.flow is not Flow.CALL:
                continue
            name = self._callee_name(transfer)
            is_open = address in sites.taken or self._callee(transfer) in self._end_in_library
            after = (is_open and self._returns(transfer)) or _RETURNS_TWICE.fullmatch(name)
            for site in ([address] if name == "__cxa_begin_catch" else []) + (
                [transfer.end] if after else []
            ):
                if edit.claim(site):
                    sites.before[site] = [Probe(RESUME)]

    def _can_count(self, loop: Loop, edit: Edit) -> bool:
        content = (self._result.binary.at(start, end - start) for start, end in loop.ranges)
        return (
            self._recording.count_loops
            and not any(map(self._machine.is_atomic, content))
            and edit.claim(loop.counted_at)
        )

    def _add_loops(self, function: Function, named: Named, edit: Edit, sites: Sites) -> None:
        for loop in find_loops(function, self._returns):
            test = self._resolver.locate(loop.test)
            is_counted = self._can_count(loop, edit)
            probe = self._add_probe(
                ITERATE,
                "loop",
                Named(named.name, None, self._module, test.file, test.line),
                address=loop.header,
                parent=loop.parent,
                ranges=loop.ranges,
                is_counted=is_counted,
            )
            if is_counted:
                sites.before.setdefault(loop.counted_at, []).append(probe)

    def _patch(self, function: Function, named: Named, *, is_wanted: bool) -> str | None:
        edit, sites = self._patcher.edit(function), Sites()
        if problem := self._add_function(function, named, edit, sites) if is_wanted else None:
            edit.forget_claims()
        if self._recording.library_calls:
            self._add_library_calls(function, edit, sites)
        if not self._recording.is_coverage:
            self._add_resumptions(function, edit, sites)
        if self._recording.loops and sites.entry:
            self._add_loops(function, named, edit, sites)
        edit.write(sites)
        return problem

    def plan(self) -> Planned:
        functions = self._code.functions
        small = small_functions(functions, self._callees, self._selection.min_instructions)
        for done, function in enumerate(functions):
            logger.info("Planning %s: function %d of %d", self._module, done, len(functions))
            named = self._named(function)
            if self._recording.library_calls:
                callees = map(self._library_callee, function.transfers.values())
                self._result.missed_library_calls += sum(map(bool, callees))
            unwanted = self._selection.why_not(named, is_small=function in small)
            problem = function.problem or self._patch(function, named, is_wanted=not unwanted)
            sizes = function.start, function.size, function.instruction_count
            self._result.outcomes.append(
                Outcome(
                    self._module, *sizes, named.name, named.file, named.line, unwanted or problem
                )
            )
        return self._result
