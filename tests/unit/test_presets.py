"""PAPI's names count what PAPI counts. libpfm4 encodes its formulas, for each family of CPUs."""

import json
import os
import platform
import subprocess
import sys

import pytest

from harness.presets import FORMULAS, formulas_of

# Prints PerFlow's encoding of each preset, and libpfm4's code for each name that it is given.
ENCODE = """import ctypes, json, sys
from perflow.grammar import known_events, probe_event
presets = [a for event in known_events() for a in event.aliases if a.startswith("PAPI_")]
library = ctypes.CDLL("libpfm.so.4")
library.pfm_initialize()

def code(name):
    if "|" in name:  # masks that libpfm4 does not join itself
        first, second = map(code, name.split("|"))
        return first and first | second
    codes, count = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_int()
    asked = name.encode(), 8, None, None, ctypes.byref(codes), ctypes.byref(count)
    return None if library.pfm_get_event_encoding(*asked) else codes[0]

ours = {name[5:]: probe_event(name).encoding for name in presets}
print(json.dumps([ours, {name: code(name) for name in sys.argv[1:]}]))"""
KERNEL_S_OWN = {"TOT_CYC", "TOT_INS", "REF_CYC", "BR_INS"}
FAMILIES = sorted({family for _, families, _ in FORMULAS for family in families.split()})


def encode(family, *names):
    variables = os.environ | {"LIBPFM_FORCE_PMU": family}
    said = subprocess.check_output([sys.executable, "-c", ENCODE, *names], env=variables)
    return json.loads(said)


def event_bits(family, code):
    """libpfm4 also sets the bits that enable the counter, and choose user mode."""
    return code & 0xFFFF if family.startswith("arm") else code & ~0x530000


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_has_the_presets_that_it_should_and_no_others(family):
    ours, _ = encode(family)
    assert {name for name in ours if ours[name]} - KERNEL_S_OWN == set(formulas_of(family))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_code_is_libpfm_s(family):
    formulas = formulas_of(family)
    ours, codes = encode(family, *(name for terms in formulas.values() for _, name in terms))
    if not any(codes.values()):
        pytest.skip("libpfm4 knows only its own architecture, and the CPUs of its time")
    for preset, terms in formulas.items():
        expected = " + ".join(f"{w}*r{event_bits(family, codes[name]):04x}" for w, name in terms)
        expected = expected.replace("+ -1*", "- ").replace("1*r", "r")
        assert ours[preset].partition(": ")[2] == expected, preset


@pytest.mark.parametrize(
    ("family", "preset", "encoding"),
    [
        ("emr", "L1_DCM", "spr: r0151"),
        ("clx", "DP_OPS", "skx: r01c7 + 2*r04c7 + 4*r10c7 + 8*r40c7"),
        ("arm_v1", "TLB_DM", "arm_n1: r002d"),
        ("arm_v2", "L3_TCA", "arm_v2: r002b"),
        ("arm_ac57", "L1_DCM", "arm: type=3,config=0x10000"),
        ("knl", "L1_DCM", None),
    ],
)
def test_an_encoding_names_its_family(family, preset, encoding):
    assert encode(family)[0][preset] == encoding


@pytest.mark.skipif(
    platform.machine() != "x86_64", reason="libpfm4 knows only its own architecture"
)
def test_a_native_name_is_encoded_by_libpfm(user):
    said = user.perflow(
        "events", "native=L1D:REPLACEMENT", "--format=json", env={"LIBPFM_FORCE_PMU": "skx"}
    )
    assert int(json.loads(said.stdout)[0]["encoding"].removeprefix("skx: r"), 16) & 0xFFFF == 0x151
