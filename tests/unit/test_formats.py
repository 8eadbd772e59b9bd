"""The arithmetic and the parsers behind pages, exports and imports."""

import io
import os
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflow.analysis.flame import SMALL_CALLS, grow_tree
from perflow.errors import DamagedFileError, PerFlowError
from perflow.formats.folded import read_folded
from perflow.formats.named_stacks import Circumstances, TextFile
from perflow.formats.perf_script import read_perf_script
from perflow.formats.pprof import varint
from perflow.formats.valgrind import callgrind, dhat, massif, memcheck
from perflow.process.growth import growth_of
from perflow.store.nodefile import NodeWriter
from perflow.store.schema import from_rows
from perflow.tables.catalog import NODE_TABLES

functions = st.sampled_from("abc").map(lambda name: (name, None))
paths = st.lists(
    st.tuples(st.lists(functions, min_size=1, max_size=5), st.just("compute"), st.integers(0, 9))
)


@given(paths, st.integers(2, 40))
def test_a_cut_tree_keeps_each_path_under_its_own_callers(weighed, most):
    tree, nodes = grow_tree(weighed, most)
    assert len(tree.parents) <= most + 2
    assert all(parent < node for node, parent in enumerate(tree.parents) if node)
    for (path, _, _), node in zip(weighed, nodes, strict=True):
        found = []
        while node:
            found.insert(0, tree.functions[node])
            node = tree.parents[node]
        assert found == path or found == [*path[: len(found) - 1], SMALL_CALLS]


@given(st.integers(0, 2**64 - 1))
def test_a_varint_has_seven_bits_in_each_byte(number):
    encoded = varint(number)
    assert sum((byte & 0x7F) << 7 * place for place, byte in enumerate(encoded)) == number
    assert [byte >> 7 for byte in encoded] == [1] * (len(encoded) - 1) + [0]


def text_of(content):
    return TextFile(io.BufferedReader(io.BytesIO(content.encode())), "text")


NOWHERE = io.FileIO(os.open(os.devnull, os.O_WRONLY), "w", closefd=False)


class Rows(NodeWriter):
    def __init__(self):
        super().__init__(NOWHERE)
        self.totals = Counter()

    def add(self, name, table):
        self.totals.update({key: sum(table[key].to_pylist()) for key in ("samples", "weight_us")})
        super().add(name, table)


def written(profile):
    node = Rows()
    if len(profile):
        profile.write(node, "r1", Circumstances([], None, None, 10**18))
    node.finish()
    node.close()
    return node.totals


@given(st.lists(st.tuples(st.text("ab; <é1", min_size=1), st.integers(0, 10**9)), max_size=5))
def test_folded_counts_add_up(stacks):
    text = text_of("".join(f"main;{path} {count}\n" for path, count in stacks))
    totals = written(read_folded(text, text, "app", 1000))
    assert totals["weight_us"] == 1000 * totals["samples"] == 1000 * sum(n for _, n in stacks)


PIECES = [
    "a 1/2 3.5: 7 cycles:",
    "b 9 99999999999.9: 999999999999999 cpu-clock:",
    "\n",
    "\n\t",
    " ",
]
PIECES += [
    "ff f+0x1",
    " (/x)",
    " (inlined)",
    "(",
    "x.c:4",
    "# cmdline : -- ",
    "# captured on : 0",
    "²",
]


@given(st.lists(st.sampled_from(PIECES)))
def test_any_text_is_read_as_perf_script_or_refused(pieces):
    text = text_of("".join(pieces))
    try:
        profile = read_perf_script(text, text, 100)
    except PerFlowError as error:
        refusal = str(error)
    else:
        assert written(profile)["samples"] <= len(profile)
        return
    assert refusal.startswith("line ") or "cannot give seconds" in refusal


VALGRIND = {
    massif: [
        "snapshot=1\n",
        "mem_heap_B=",
        "mem_stacks_B=0\n",
        "heap_tree=peak\n",
        "n1: 8 0x1: f (a.c:1)\n",
        " ",
    ],
    callgrind: [
        "events: Ir Dr\n",
        "fn=(1) f\n",
        "fn=(2)\n",
        "cfn=g\n",
        "calls=2 0\n",
        "+3 4",
        " 0x5",
        "ob=",
    ],
    dhat: [
        '{"mode":"heap","cmd":"a","pid":1,"tuth":5,',
        '"ftbl":["0x1: f"],',
        '"pps":[',
        "{}",
        "]",
        "}",
    ],
    memcheck: [
        "<valgrindoutput>",
        "<error>",
        "</error>",
        "<stack><frame/></stack>",
        "<pair/>",
        "&",
        "<pid/>",
    ],
}


@given(st.data(), st.sampled_from(list(VALGRIND)))
def test_any_text_is_read_as_valgrind_s_or_refused(data, tool):
    text = text_of("".join(data.draw(st.lists(st.sampled_from([*VALGRIND[tool], "\n", "7"])))))
    with suppress(DamagedFileError):
        for table, rows in tool.read(text, text).rows.items():
            assert len(from_rows(NODE_TABLES[table], rows)) == len(rows)


@given(st.integers(2, 50), st.integers(1, 50), st.integers(1, 10**6))
def test_growth_begins_where_a_size_leaves_its_level(level, rising, step):
    sizes = np.array([5] * level + [5 + step * (n + 1) for n in range(rising)] + [0])
    began, grown = growth_of(np.arange(len(sizes)), sizes)
    assert grown == step * rising
    assert began == level - 1


@pytest.mark.parametrize(
    ("sizes", "began"),
    [
        ([2, 2, 12, 22, 31, 32, 42, 52, 62, 72, 82, 82], 1),
        ([2, 2, 12, 12, 22, 32, 42, 52, 62, 72, 82], 1),
        ([2, 2, 12, 22, 32, 42, 52, 62, 72, 73, 82], 1),
        ([2, 12, 22, 22, 32, 42, 52], 0),
        ([2, *[500] * 30, *range(550, 1001, 50)], 30),
        ([2, 400, 500, 500, 500, 501], 0),
    ],
)
def test_a_pause_on_the_way_up_is_not_where_growth_began(sizes, began):
    found = growth_of(np.arange(len(sizes)) * 100_000, np.array(sizes))
    assert found == (began * 100_000, max(sizes) - sizes[began])
