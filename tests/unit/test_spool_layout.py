"""Whatever sections the sources ask for, they do not overlap, and samples keep a quarter."""

import ctypes
import itertools
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.apps import ROOT
from perflow.model.spool_layout import CONSTANTS, RECORDS

BLOCK, KINDS, SAMPLES = 4096, CONSTANTS["MAX_SECTIONS"], CONSTANTS["SECTION_SAMPLES"]
OWN = [
    CONSTANTS[f"SECTION_{name}"]
    for name in ("ACTIVITY", "FOOTPRINT", "WALL", "CODES", "INTERPRETER")
]
# A struct pf_section_need.
NEEDS = st.tuples(
    st.integers(1, 512),
    st.sampled_from([2, 4, 16, 128]),
    st.sampled_from([0, 5000, 1 << 20]),
    st.booleans(),
)
SOURCE_KINDS = st.sampled_from([kind for kind in range(SAMPLES + 1, KINDS + 1) if kind not in OWN])


@pytest.fixture(scope="module")
def lay_out(apps):
    flags = "-shared", "-fPIC", f"-I{ROOT}/runtime"
    library = ctypes.CDLL(apps.build("liblayout.so", ROOT / "runtime/spool/layout.c", *flags))

    def lay_out(needs, size):
        each = (struct.pack("III?3x", *needs.get(kind, (0, 0, 0, 0))) for kind in range(KINDS + 1))
        plan = ctypes.create_string_buffer(struct.pack("I?3x", 3, False) + b"".join(each))
        directory = np.zeros(KINDS, RECORDS["section"])
        library.pf_spool_lay_out(
            plan, ctypes.c_uint64(size), ctypes.c_void_p(directory.ctypes.data)
        )
        return {int(s["kind"]): (int(s["offset"]), int(s["length"])) for s in directory}

    return lay_out


@given(needs=st.dictionaries(SOURCE_KINDS, NEEDS), blocks=st.integers(32, 1 << 20))
def test_any_sections(lay_out, needs, blocks):
    sections = lay_out(needs, size := blocks * BLOCK)
    spans = sorted(span for span in sections.values() if span[1])
    assert all(sum(before) == after[0] for before, after in itertools.pairwise(spans))
    assert (sum(spans[-1]), sections[SAMPLES][1] >= size / 4) == (size, True)
    alone = lay_out({}, size)
    assert all(sections[kind] == alone[kind] for kind in range(1, SAMPLES))
    for kind, (_, _, most_bytes, is_all_or_none) in needs.items():
        assert not (is_all_or_none and 0 < sections[kind][1] < most_bytes)


def test_a_section_has_its_fraction_until_the_samples_would_suffer(lay_out):
    size, half = 64 << 20, (8, 2, 0, False)
    assert lay_out({9: half}, size)[9][1] == size / 2
    crowded = lay_out({9: half, 10: half}, size)
    assert crowded[9][1] == crowded[10][1] == pytest.approx(0.278 * size, rel=0.03)
    assert crowded[SAMPLES][1] == pytest.approx(size / 4, rel=0.001)
