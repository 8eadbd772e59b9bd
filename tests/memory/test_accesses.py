"""Memory accesses: sampled here, written as PSAPI and MemAxes have them, and imported."""

import csv
import json
import os
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pytest import approx

from harness.apps import ROOT, line_of
from harness.user import User, needs_event
from perflow.collect.cache_levels import level_of

LULESH = ROOT.parent / "shared/data/memaxes"
samples_faults = [
    needs_event("page-faults"),
    pytest.mark.skipif(os.sysconf("SC_PAGESIZE") != 4096, reason="its pages must be of 4 KiB"),
    pytest.mark.skipif(
        any(Path("/sys/bus/event_source/devices").glob("cpu*/events/mem-loads")),
        reason="this machine samples loads, and not page faults",
    ),
]


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    "flag", [pytest.param(f, marks=samples_faults) for f in ("-pie", "-no-pie")]
)
def test_first_touches_go_to_their_variables_and_lines(user, apps, flag):
    program = apps.build(f"allocates{flag}", "allocates.c", flag)
    assert "page faults" in user.perflow("mem-samples", "run", program, "touches").stderr
    query = "select variable, variable_kind, sum(period), count(latency) from memory_accesses"
    heap, table = user.sql(f"{query} where function = 'touch' group by all order by 3 desc limit 2")
    assert re.fullmatch(r"heap of grid \(allocates.c:\d+\)", heap[0])
    assert heap[1:] == ("heap", approx(1000, abs=2), 0)
    assert table == ("global_table", "global", approx(300, abs=2), 0)
    assert "page faults were sampled" in user.perflow("memory").stdout

    header = (user.folder / "samples.out").read_text().partition("\n")[0]
    assert header == "variable,ip,time,latency,dataSource,address,cpu"
    user.perflow("mem-samples", "process", "samples.out", program)
    rows = read(user.folder / "processed_samples.out")
    assert list(rows[0]) == ["source", "line", *header.split(",")]
    ((source, line), count), *_ = Counter(
        (row["source"], row["line"]) for row in rows
    ).most_common()
    touching = line_of("allocates.c", "the touching line")
    assert (Path(source).name, int(line), count) == ("allocates.c", touching, approx(1300, abs=4))

    if flag == "-pie":  # as another tool writes it, with the addresses of the process
        ip = next(int(row["ip"], 16) for row in rows if row["line"] == line)
        (user.folder / "other").write_text(
            f"variable,ip,latency\r\n??,{0x55D0A3B01000 + ip:x},7\r\n"
        )
        user.perflow("mem-samples", "process", "--base=55d0a3b01000", "other", program)
        assert read(user.folder / "processed_other")[0]["line"] == line
        user.perflow("export", "--to=memaxes", "-o", "axes")
        cpus = {
            cpu.get("id")
            for cpu in ElementTree.parse(user.folder / "axes/hardware.xml").iter("CPU")
        }
        assert {row["cpu"] for row in read(user.folder / "axes/data/samples.out")} <= cpus


@pytest.mark.skipif(not LULESH.exists(), reason="the LULESH samples are not beside this checkout")
def test_lulesh_imports_to_its_figures_and_survives_an_export(user, tmp_path_factory):
    again = User(tmp_path_factory.mktemp("again"))
    user.perflow("import", LULESH)
    user.perflow("export", "--to=memaxes", "-o", again.folder / "axes")
    again.perflow("import", "axes")
    for each in (user, again):
        assert each.row("select count(*), sum(latency) from memory_accesses") == (15_676, 1_022_618)
        found = json.loads(each.perflow("memory", "--format=json").stdout)
        tops = [
            [found[key][0][c] for c in ("name", "samples", "latency")]
            for key in ("variables", "lines")
        ]
        assert tops == [["m_x", 6535, 425_345], ["LULESH_OMP.cc:2035", 4061, 307_110]]
    levels = "select level, count(*) from memory_accesses group by 1 order by 1"
    assert again.sql(levels) == user.sql(levels)
    assert (again.folder / "axes/hardware.xml").read_text() == (
        LULESH / "hardware.xml"
    ).read_text().strip() + "\n"
    assert "m_x" in user.perflow("report").stdout


def test_a_wrong_number_is_refused_with_its_line(user):
    (user.folder / "s").write_text("Variable;IP;Latency\n\nx;4f;3\ny;4f;slow\n")
    assert 'line 4 of s has "slow" as its latency' in user.perflow("import", "s", code=1).stderr
    (user.folder / "s").write_text("variable,time,latency\nx,4f,3\nTotal,,3\n")
    assert "line 3 of s has no time" in user.perflow("import", "s", code=1).stderr
    assert not list(user.store.glob("*/nodes/*/*"))


def test_the_load_latency_event_and_its_records_follow_the_kernel_s_abi(user, apps):
    (user.folder / "pmu/events").mkdir(parents=True)
    (user.folder / "pmu/type").write_text("4\n")
    sources = ROOT / "runtime/sources/heap/access_event.c", ROOT / "runtime/base/text.c"
    program = apps.build("access_abi", "access_abi.c", f"-I{ROOT}/runtime", *sources)
    assert user.execute(program, "event", "pmu").stdout == "none\n"
    (user.folder / "pmu/events/mem-loads").write_text("event=0xcd,umask=0x1,ldlat=3\n")
    said = "type 4 config 1cd threshold 10 period 4000 precise 2 leader {}\n"
    assert user.execute(program, "event", "pmu").stdout == said.format(0)
    (user.folder / "pmu/events/mem-loads-aux").write_text("event=0x03,umask=0x82\n")
    assert user.execute(program, "event", "pmu").stdout == said.format(8203)
    user.execute(program, "ring")
    pairs = [line.split(" ", 1) for line in user.execute(program, "sources").stdout.splitlines()]
    assert len(pairs) == 8
    assert [str(level_of(int(source))) for source, _ in pairs] == [level for _, level in pairs]
