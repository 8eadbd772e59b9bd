"""Names those of a spool's frames that are in no binary: a script's, and generated code."""

from functools import cached_property

from perflow.collect.generated_code import GeneratedCode
from perflow.collect.script_frames import ScriptFrames
from perflow.collect.spool import Spool
from perflow.model.scripts import GENERATED, NamedFrame
from perflow.model.spool_layout import CONSTANTS, RECORDS

_SCRIPT, _FIRST_GENERATED = CONSTANTS["SCRIPT_MODULE"], CONSTANTS["GENERATED_MODULES"]


class NamedFrames:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._generated: dict[int, GeneratedCode | None] = {}

    @cached_property
    def _scripts(self) -> ScriptFrames:
        return ScriptFrames(self._spool)

    def _generated_code(self, module: int) -> GeneratedCode | None:
        spool = self._spool
        pid, started_ns = spool.facts["pid"], spool.facts["started_ns"]
        if module:
            processes = spool.table("observed_process")[module - _FIRST_GENERATED - 1 :]
            if module == _FIRST_GENERATED or not len(processes):
                return None
            pid = int(processes[0]["inner_pid"] or processes[0]["pid"])
            started_ns = int(processes[0]["started_ns"])
        modules = spool.records("MODULES", RECORDS["module_record"])
        jitdumps = [
            spool.text(path) or "" for path in modules["path"][modules["end"] == 0].tolist()
        ]
        return GeneratedCode(pid, spool.unix_ns(started_ns), jitdumps)

    def at(self, module: int, address: int) -> NamedFrame | None:
        """None for a frame in a binary, and for one of which nothing is known."""
        if module == _SCRIPT:
            return self._scripts.at(address)
        if 0 < module < _FIRST_GENERATED or address <= CONSTANTS["UNKNOWN_FRAME"]:
            return None
        if module not in self._generated:
            self._generated[module] = self._generated_code(module)
        generated = self._generated[module]
        name = generated and generated.name_at(address)
        return NamedFrame("generated", GENERATED, name or GENERATED)
