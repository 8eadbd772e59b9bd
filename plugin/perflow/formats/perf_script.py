"""Reads what `perf script` prints: a line for each sample, and its stack below, innermost first."""

import logging
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from perflow.errors import PerFlowError
from perflow.formats.named_stacks import MOST_DEPTH, Frame, NamedProfile, TextFile
from perflow.symbols.names import demangle

logger = logging.getLogger(__name__)

SAMPLE = re.compile(
    r" {0,16}(?P<program>\S.{0,63}?) {1,16}(?:(?P<pid>-?\d{1,9})/)?(?P<tid>-?\d{1,9})\s{1,16}"
    r"(?:\[\d+\]\s{1,16})?(?:[KUHGg][MESp]{0,3}\s{1,16})?"  # its CPU, and -F +misc
    r"(?:(?P<time>\d{1,11}\.\d{1,9}):\s{1,16})?(?:(?P<period>\d{1,15})\s{1,64})?"
    r"(?P<event>(?![\d.]+:)\S+):(?P<rest>\s.*)?",
    re.ASCII,
)
_ADDRESS = re.compile(r"\s*[0-9a-f]{1,16} ", re.IGNORECASE)
_SOURCE = re.compile(r"(.+):(\d{1,9})(?: \(inlined\))?", re.ASCII)
_MODIFIERS = re.compile(r"(?:^cpu\w*/|[:/][ukhIGHpPSDWe]*$)")
_RATE = re.compile(r"sample_freq \} = ([1-9]\d{0,6}),.{0,2000}\bfreq = 1\b", re.ASCII)
_CLOCKS = ("cpu-clock", "task-clock")
# These follow time. Any other, such as page-faults, says nothing of where the seconds went.
_TIMED = re.compile(
    r"(cpu|task)-clock|(cpu-|ref-|bus-)?cycles|cpu_clk_unhalted\S*|instructions", re.I
)
_DEFAULT_HZ = 4000  # perf record's
_INLINED = "inlined"
_FACTS = {"hostname": "host", "os release": "kernel", "cpudesc": "cpu_model"}


@dataclass
class _Sample:
    match: re.Match[str]
    frames: list[Frame] = field(default_factory=list)


@lru_cache(maxsize=1 << 16)
def _frame(text: str) -> Frame | None:
    """From `ADDRESS SYMBOL+0xOFFSET (BINARY)`. A symbol may hold spaces and brackets too."""
    if not (address := _ADDRESS.match(text)):
        return None
    symbol, module = text[address.end() :].strip().replace(" (deleted))", ")"), "[unknown]"
    if symbol.endswith(")") and (at := symbol.rfind(" (/")) < 0:
        at = symbol.rfind(" (")
    if symbol.endswith(")") and at >= 0:
        symbol, module = symbol[:at], symbol[at + 2 : -1]
    return Frame(demangle(re.sub(r"\+0x[0-9a-f]+$", "", symbol)) or "[unknown]", module)


class _Reader:
    def __init__(self, text: TextFile, hz: int | None) -> None:
        self._text, self._is_rate_known = text, hz is not None
        self.profile = NamedProfile(hz or _DEFAULT_HZ)
        self._timed: str | None = None  # the event whose samples stand for time

    def note(self, line: str) -> None:
        """A line of `perf script --header`."""
        key, _, value = (part.strip() for part in line[1:].partition(":"))
        if key in _FACTS:
            self.profile.facts[_FACTS[key]] = value
        elif key == "cmdline":
            self.profile.command = value.partition(" -- ")[2].split()
        elif key == "captured on":
            with suppress(ValueError, OverflowError):
                self.profile.written_ns = int(time.mktime(time.strptime(value))) * 10**9
        elif key == "event" and not self._is_rate_known and (rate := _RATE.search(value)):
            self.profile.hz, self._is_rate_known = int(rate[1]), True

    def _weight_us(self, event: str, period: int | None) -> int:
        if self._timed is None and _TIMED.fullmatch(event):
            self._timed = self.profile.facts["spec"] = event
            if not (event in _CLOCKS and period) and not self._is_rate_known:
                logger.warning(
                    "%s does not say its rate, so a sample counts as 1/%d s. Give --freq, or use "
                    "perf script --header.",
                    self._text.name,
                    self.profile.hz,
                )
        if event != self._timed:
            return 0
        return max(1, round(period / 1e3 if event in _CLOCKS and period else 1e6 / self.profile.hz))

    def add(self, sample: _Sample) -> None:
        match, profile = sample.match, self.profile
        if int(match["tid"]) <= 0:  # an idle CPU
            return
        event, period = _MODIFIERS.sub("", match["event"]), int(match["period"] or 0) or None
        found = sample.frames or [_frame(match["rest"] or "") or Frame("[unknown]", "[unknown]")]
        frames, module = [], "[unknown]"
        for frame in reversed(found):  # what is inlined is in its caller's binary
            module = module if frame.module == _INLINED else frame.module
            frames.append(frame._replace(module=module) if frame.module == _INLINED else frame)
        weight_us = self._weight_us(event, period)
        pid = int(match["pid"]) if match["pid"] else None
        profile.add(
            frames,
            samples=int(weight_us > 0),
            weight_us=weight_us,
            thread=profile.thread_of(pid, int(match["tid"]), match["program"]),
            time_us=round(float(match["time"]) * 1e6) if match["time"] else -1,
            counted=None if event in _CLOCKS else (event, period or 1),
        )

    def finish(self) -> NamedProfile:
        if len(self.profile) and not self._timed:
            raise PerFlowError(
                f"{self._text.name} has only {', '.join(self.profile.events)}, which cannot give "
                "seconds. Record again with a clock too: perf record -e cpu-clock,EVENT"
            )
        self.profile.add_up_time_steps()
        return self.profile


def read_perf_script(text: TextFile, lines: Iterable[str], hz: int | None) -> NamedProfile:
    reader, sample = _Reader(text, hz), None
    for line in lines:
        if line.startswith("#"):
            reader.note(line)
        elif not line.startswith("\t") and (match := SAMPLE.fullmatch(line)):
            if sample:
                reader.add(sample)
            sample = _Sample(match)
        elif not line or "PERF_RECORD_" in line:
            continue
        elif not sample or not line[0].isspace():
            raise text.fault(
                "is no sample and no frame. Make it with: perf script --header -F +pid"
            )
        elif frame := _frame(line):
            sample.frames.append(frame)
            if len(sample.frames) > MOST_DEPTH:
                raise text.fault(f"is past {MOST_DEPTH:,} frames. Use perf script --max-stack")
        elif sample.frames and (source := _SOURCE.fullmatch(line.strip())) and int(source[2]):
            sample.frames[-1] = sample.frames[-1]._replace(file=source[1], line=int(source[2]))
    if sample:
        reader.add(sample)
    return reader.finish()
