"""Reads an instrumented program's probes from its spool: what each is, and how often it ran."""

import json
import logging
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from perflow.collect.spool import ADDRESS_BITS, LARGEST, Records, Spool
from perflow.errors import PerFlowError
from perflow.model.spool_layout import RECORDS
from perflow.store.schema import Row, check_version

logger = logging.getLogger(__name__)

_LARGEST_CATALOG = 256 << 20


@lru_cache(maxsize=2)
def _parse(packed: bytes) -> list[Row]:
    """zlib's checksum shows a catalog that the program has scribbled on."""
    try:
        catalog = json.loads(zlib.decompressobj().decompress(packed, _LARGEST_CATALOG))
        check_version(catalog["format"], "the catalog of probes")
        return list(catalog["probes"])
    except (zlib.error, ValueError, KeyError, TypeError, PerFlowError) as error:
        logger.warning("a process's instrumented calls are left out (%s).", error)
        return []


class _LoopMap:
    """Finds the loops around a frame. The catalog has each loop after the one around it."""

    def __init__(self, loops: dict[int, Row], modules: list[int]) -> None:
        spans = [
            (number, *(modules[number] << ADDRESS_BITS | address for address in span))
            for number, loop in loops.items()
            for span in loop["ranges"]
        ]
        self._edges = sorted({edge for _, *edges in spans for edge in edges})
        self._around: list[tuple[int, ...]] = [()] * (len(self._edges) + 1)
        for number, start, end in spans:
            for place in range(bisect_right(self._edges, start), bisect_right(self._edges, end)):
                self._around[place] += (number,)

    def around(self, frame: int) -> tuple[int, ...]:
        """Outermost first."""
        return self._around[bisect_right(self._edges, frame)]


class Probes:
    """They are numbered from 0. In a program that is not instrumented there are none."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        packed = spool.records("CATALOG", np.dtype(np.uint8)).tobytes()
        records = spool.table("probe")
        self._catalog = _parse(packed)[: len(records)] if len(records) else []
        self._records = records[: len(self._catalog)]
        self._modules: list[int] = self._records["module"].tolist()
        self._weights: Counter[tuple[int, int]] = Counter()
        self._loops = {
            number: probe
            for number, probe in enumerate(self._catalog)
            if probe["kind"] == "loop" and self._modules[number]
        }

    def name_of(self, number: int) -> str | None:
        """Of a function or a library call."""
        is_call = number < len(self._catalog) and self._catalog[number]["kind"] != "loop"
        return str(self._catalog[number]["name"]) if is_call else None

    def untimed(self) -> Iterator[tuple[str, int]]:
        for number in np.flatnonzero(self._records["untimed"]).tolist():
            if name := self.name_of(number):
                yield name, min(int(self._records["untimed"][number]), LARGEST)

    def _counts(self) -> Counter[int]:
        counts = Counter(dict(enumerate(self._records["untimed"].tolist())))
        regions = self._spool.table("region")[["probe", "calls", "began_ticks"]]
        for probe, calls, began in regions.tolist():
            counts[probe - 1] += calls + bool(began)
        return counts

    def coverage(self) -> Iterator[Row]:
        """The description of each function and library call, and whether it ran."""
        counts = self._counts() if self._catalog else Counter()
        for number, ran in enumerate(self._records["ran"].tolist()):
            if self._modules[number] and (probe := self._catalog[number])["kind"] != "loop":
                yield probe | {"ran": bool(ran or counts[number])}

    def add_samples(self, samples: Records) -> None:
        if self._loops:
            for leaf, caller, weight in samples[["leaf", "caller", "weight_us"]].tolist():
                self._weights[leaf, caller] += weight

    def _sampled_us(self) -> tuple[Counter[int], Counter[int]]:
        """In each loop's own code, and with all that is inside it."""
        loop_map = _LoopMap(self._loops, self._modules)
        above: list[frozenset[int]] = [frozenset()]
        for frame, parent, _ in self._spool.records("STACKS", RECORDS["stack_node"]).tolist():
            outer, own = above[parent if parent < len(above) else 0], loop_map.around(frame)
            above.append(outer.union(own) if own else outer)
        own_us, total_us = Counter[int](), Counter[int]()
        for (leaf, caller), weight in self._weights.items():
            around = loop_map.around(leaf)
            own_us.update(dict.fromkeys(around[-1:], weight))
            total_us.update(
                dict.fromkeys(above[caller if caller < len(above) else 0].union(around), weight)
            )
        return own_us, total_us

    def loop_rows(self, process: int) -> Iterator[Row]:
        """Those that are known to have run."""
        if not self._loops:
            return
        counts, (own_us, total_us) = self._counts(), self._sampled_us()
        for number, loop in self._loops.items():
            if counts[number] or total_us[number]:
                yield {
                    key: loop[key] for key in ("module", "file", "line", "address", "parent")
                } | {
                    "process": process,
                    "function": loop["name"],
                    "iterations": min(counts[number], LARGEST) if loop["is_counted"] else None,
                    "self_s": own_us[number] / 1e6,
                    "total_s": total_us[number] / 1e6,
                }
