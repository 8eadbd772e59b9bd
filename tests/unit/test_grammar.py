import ctypes
import fnmatch
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.apps import ROOT
from perflow.errors import PerFlowError, UsageError
from perflow.grammar import MAX_TAG_BYTES, Spec, known_events, parse_config, parse_spec, probe_event
from perflow.resources import RUNTIME_NAME
from perflow.site.install import with_settings

NAMES = {alias: event.name for event in known_events() for alias in (event.name, *event.aliases)}
any_text = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))
blanks = st.text(" \t\xa0", max_size=2)


def test_the_defaults():
    assert (
        parse_spec("")
        == parse_spec(" , ")
        == Spec(("cycles", "instructions", "l1dcm"), (), 1000, "dwarf", None, (), (RUNTIME_NAME,))
    )


def test_every_item():
    spec = parse_spec(
        "R1C2, Native=l1d:replacement,FREQ = 20,unwind=FP,nompi,waits,io,heap=exact,mem,tag= A=b c "
    )
    assert spec == Spec(
        ("r01c2", "L1D:REPLACEMENT"),
        ("nompi", "waits", "io", "mem", "heap=exact"),
        20,
        "fp",
        "A=b c",
        ("libperflow_heap.so",),
        (RUNTIME_NAME, "libperflow_io.so"),
    )


@given(
    st.lists(
        st.tuples(
            blanks, st.sampled_from(sorted(NAMES)), st.sampled_from([str.upper, str.lower]), blanks
        ),
        min_size=1,
        max_size=8,
    )
)
def test_any_spelling_of_events_gives_each_once_in_order(items):
    text = ",".join(before + case(name) + after for before, name, case, after in items)
    assert parse_spec(text).events == tuple(dict.fromkeys(NAMES[item[1]] for item in items))


@given(st.integers(-5, 20_000) | st.integers())
def test_a_frequency_is_taken_exactly_or_refused(hz):
    if 1 <= hz <= 10_000:
        assert parse_spec(f"freq={hz}", "junk").hz == parse_spec("", f" {hz} ").hz == hz
    else:
        with pytest.raises(UsageError, match="from 1 to 10000"):
            parse_spec(f"freq={hz}")


@given(
    any_text
    | st.lists(st.sampled_from([*"=, r0", "tag", "native", "freq", "x" * 200])).map("".join)
)
def test_any_text_is_a_spec_or_gets_one_line_of_refusal(text):
    try:
        result = 1 <= len(parse_spec(text).events) <= 8
    except UsageError as error:
        result = re.fullmatch(r"[^\x00-\x1f]+[.?]", str(error))
    assert result


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("cycle", 'Did you mean "cycles"?'),
        ("instr", 'Did you mean "instructions"?'),
        ("PAPI_TOT_CYK", 'Did you mean "PAPI_TOT_CYC"?'),
        ("frequency=10", 'Did you mean "freq"?'),
        ("freq", "Write it as freq=500"),
        ("L1D:REPLACEMENT", "write native=L1D:REPLACEMENT"),
        ("unwind=lbr", "unwind=dwarf or unwind=fp"),
        ("r1,r2,r3,r4,r5,r6,r7,r8,r9", "8 events at most"),
        ("r" + "f" * 17, "unknown event"),
        ("tag=" + "x" * (MAX_TAG_BYTES + 1), f"1 to {MAX_TAG_BYTES} bytes"),
        ("tag=a\nb", "control character"),
        ("cycles," * 1000, "limit is 2048"),
    ],
)
def test_refusals_name_the_remedy(text, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        parse_spec(text)


@pytest.mark.parametrize(
    ("item", "encoding"),
    [
        ("PAPI_TOT_INS", "type=0,config=0x1"),
        ("L1-dcache-load-misses", "type=3,config=0x10000"),
        ("dTLB-store-misses", "type=3,config=0x10103"),
        ("node-prefetches", "type=3,config=0x206"),
        ("r01c2", "r01c2"),
        ("page-faults", "type=1,config=0x2"),
    ],
)
def test_encodings_are_the_kernel_s(item, encoding):
    assert probe_event(item).encoding.rpartition(": ")[2] == encoding


def config_from(folder, content):
    (folder / "perflow.conf").write_bytes(content)
    return parse_config(folder / "perflow.conf")


@given(
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.booleans(),
    blanks,
    st.sampled_from([str.upper, str.lower]),
    st.sampled_from(["", '"', "'"]),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(
    tmp_path_factory, ending, bom, blank, case, quote
):
    settings = {"store": "/a b/#c", "spool_mb": "12"}
    lines = [f"{blank}{case(k)}{blank}={blank}{quote}{v}{quote} # why" for k, v in settings.items()]
    content = ending.join([*lines, "# spool = /x"]).encode("utf-8-sig" if bom else "utf-8")
    assert config_from(tmp_path_factory.getbasetemp(), content) == parse_config(None) | settings


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"\r\n\r\nstroe = /x", 'line 3: unknown key "stroe". Did you mean "store"?'),
        (b"store = relative", "starts with /"),
        (b"collect_seconds = 60", "from 0 to 50"),
        (b"store /x", "Write key = value"),
        ("store = /x".encode("utf-16"), "not UTF-8"),
        (b"#" * 70_000, "larger than 64 KiB"),
    ],
    ids=range(6),
)
def test_a_mistake_in_the_file_is_named(tmp_path, content, said):
    with pytest.raises(PerFlowError, match=re.escape(said)):
        config_from(tmp_path, content)


@given(
    st.lists(
        st.sampled_from([b"store", b"spool_mb", b"=", b"/", b'"', b"#", b" ", b"\n", b"7"])
        | st.binary(max_size=3)
    )
)
def test_any_file_is_read_or_refused_by_name(tmp_path_factory, pieces):
    try:
        result = (
            config_from(tmp_path_factory.getbasetemp(), b"".join(pieces)).keys()
            == parse_config(None).keys()
        )
    except PerFlowError as error:
        result = "perflow.conf" in str(error)
    assert result


@given(st.text("ab #'\\=/é", max_size=12))
def test_what_install_writes_reads_back(tmp_path_factory, name):
    text = with_settings((ROOT / "site-config/perflow.conf").read_text(), {"store": f"/{name}"})
    assert config_from(tmp_path_factory.getbasetemp(), text.encode())["store"] == f"/{name}"


def test_the_shipped_file_shows_every_key_with_its_default():
    shown = re.findall(r"(?m)^# (\w+) = ?(.*)$", (ROOT / "site-config/perflow.conf").read_text())
    assert dict(shown) == parse_config(None)


@pytest.fixture(scope="module")
def is_listed(apps):
    path = apps.build(
        "libtext.so", ROOT / "runtime/base/text.c", "-shared", "-fPIC", f"-I{ROOT}/runtime"
    )
    function = ctypes.CDLL(str(path)).pf_is_listed
    function.restype = ctypes.c_bool
    return lambda name, text: function(name.encode(), ctypes.c_size_t(len(name)), text.encode())


@given(
    name=st.text("ab", max_size=3),
    words=st.lists(st.from_regex(r"!?([ab]{1,3}|[ab]{0,2}\*)", fullmatch=True), max_size=4),
    gap=st.sampled_from([" ", ",", " ,\t"]),
)
def test_a_list_of_names(is_listed, name, words, gap):
    wanted = [word for word in words if word[0] != "!"] or ["*"] * bool(words)
    unwanted = [word[1:] for word in words if word[0] == "!"]
    found = [any(fnmatch.fnmatchcase(name, word) for word in side) for side in (wanted, unwanted)]
    assert is_listed(name, gap.join(words)) == (found == [True, False])


def test_no_break_spaces_part_the_names_of_a_list(tmp_path):
    (tmp_path / "perflow.conf").write_text("auto_users = ann,\xa0bo\xa0cy\n", "utf-8")
    assert parse_config(tmp_path / "perflow.conf")["auto_users"].split(" ") == [
        "ann,",
        "",
        "bo",
        "",
        "cy",
    ]
