"""Each export, opened by a reader that is not ours."""

import json
import re
import shutil
import zipfile
from collections import defaultdict
from pathlib import Path

import jsonschema
import pytest
from pytest import approx

from harness.apps import ROOT, need
from harness.user import User

HOTTEST = "kernel_aaaa"


def export(user, kind, *options):
    user.perflow("export", "--to", kind, "-o", "out", *options)
    return user.folder / "out"


def microseconds(user, column="self_s", function=None):
    query = f"""select round(1e6 * sum({column}))::bigint from functions
        where function = coalesce(?, function)"""
    return user.value(query, function)


def test_pprof(ring):
    def top(*options):
        variables = {"GOCACHE": ROOT / ".cache/go", "HOME": ring.folder}
        command = need("go"), "tool", "pprof", "-top", "-symbolize=none", "-unit=us"
        text = ring.execute(*command, *options, "out", env=variables).stdout
        lines = re.findall(r"^ *(\d+)(?:us)? +\S+ +\S+ +(\d+)us +\S+ +(.*)$", text, re.MULTILINE)
        total = int(re.search(r"of (\d+)us total", text)[1])
        return total, {name: (int(flat), int(below)) for flat, below, name in lines}

    export(ring, "pprof")
    total, functions = top()
    assert total == microseconds(ring)
    assert functions[HOTTEST][0] == microseconds(ring, function=HOTTEST)
    assert functions["main"][1] == microseconds(ring, "total_s", "main")
    query = "select round(1e6 * sum(cpu_s)) from stacks where rank = 1 and frames[-1] = ?"
    assert top("-tagfocus=rank=^1$")[1][HOTTEST][0] == ring.value(query, HOTTEST)


def test_folded(ring):
    script = shutil.which("flamegraph.pl", path="/usr/bin:/usr/share/perl5/Devel/NYTProf")
    script = script or Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
    if not Path(script).exists():
        pytest.skip("flamegraph.pl is not installed")
    drawn = ring.execute("perl", script, "--countname=us", export(ring, "folded", "--time=cpu"))
    titles = dict(re.findall(r"<title>(\w+) \(([\d,]+) us", drawn.stdout))
    assert int(titles["all"].replace(",", "")) == microseconds(ring)
    assert int(titles[HOTTEST].replace(",", "")) == microseconds(ring, "total_s", HOTTEST)
    assert drawn.stderr == ""


@pytest.mark.parametrize("options", [(), ("--rank", 1)])
def test_callgrind(ring, options):
    def annotate(inclusive):
        command = need("callgrind_annotate"), "--auto=no", f"--inclusive={inclusive}"
        result = ring.execute(*command, "--threshold=100", "out")
        assert result.stderr == ""
        lines = re.findall(
            r"^ *([\d,]+) \(.*?%\)  (?:.*?:)?(PROGRAM|\w+)", result.stdout, re.MULTILINE
        )
        return {name: int(cost.replace(",", "")) for cost, name in reversed(lines)}

    def stored(where):
        rank = "rank = 1" if options else "true"
        return ring.value(f"select round(1e6 * sum(cpu_s)) from stacks where {rank} and {where}")

    export(ring, "callgrind", *options)
    own = annotate("no")
    assert (own["PROGRAM"], own[HOTTEST]) == (stored("true"), stored(f"frames[-1] = '{HOTTEST}'"))
    assert annotate("yes")["main"] == stored("list_contains(frames, 'main')")


def test_folded_has_wall_time_unless_told_otherwise(ring):
    lines = export(ring, "folded").read_text().splitlines()
    total_us = sum(int(line.rpartition(" ")[2]) for line in lines)
    assert total_us == pytest.approx(
        1e6 * ring.value("select sum(wall_s) from wall_stacks"), abs=len(lines)
    )


def test_speedscope(ring):
    document = json.loads(export(ring, "speedscope", "--time=cpu").read_text())
    totals = {profile["name"]: sum(profile["weights"]) for profile in document["profiles"]}
    ranks = [us for (us,) in ring.sql("select round(1e6 * cpu_s) from ranks order by rank")]
    assert list(totals.values()) == [microseconds(ring), *ranks]
    whole, names = document["profiles"][0], [f["name"] for f in document["shared"]["frames"]]
    pairs = zip(whole["samples"], whole["weights"], strict=True)
    own = sum(weight for path, weight in pairs if names[path[-1]] == HOTTEST)
    assert own == microseconds(ring, function=HOTTEST)
    schemas = list(ROOT.glob(".cache/node/node_modules/speedscope/**/file-format-schema.json"))
    if not schemas:
        pytest.skip("speedscope's schema is not downloaded")
    jsonschema.validate(document, json.loads(schemas[0].read_text()))


@pytest.mark.filterwarnings("ignore")
def test_hatchet(ring):
    import hatchet

    graph = hatchet.GraphFrame.from_literal(json.loads(export(ring, "hatchet").read_text()))
    sums = graph.dataframe.groupby("name")[["time", "time (inc)"]].sum()
    assert sums["time"].sum() == approx(microseconds(ring) / 1e6)
    assert sums["time"][HOTTEST] == approx(microseconds(ring, function=HOTTEST) / 1e6)
    assert sums["time (inc)"]["main"] == approx(microseconds(ring, "total_s", "main") / 1e6)


def test_chrome_s_slices_nest_and_hold_all_the_time(ring):
    events = json.loads(export(ring, "chrome").read_text())["traceEvents"]
    threads, outermost_us = defaultdict(list), 0
    for event in (event for event in events if event["ph"] == "X"):
        ends, end = threads[event["pid"], event["tid"]], event["ts"] + event["dur"]
        while ends and ends[-1] <= event["ts"] and ends[-1] < end:
            ends.pop()
        assert not ends or end <= ends[-1]
        outermost_us += event["args"]["cpu_us"] * (not ends)
        ends.append(end)
    assert outermost_us == approx(microseconds(ring), abs=100)
    names = {e["args"]["name"] for e in events if e["name"] == "process_name"}
    assert names >= {"rank 0", "rank 1"}
    assert sum(e["ph"] == "C" for e in events) == ring.value("select count(*) from memory")


def test_a_colleague_imports_a_whole_run_and_compares(ring, tmp_path_factory):
    bundle, colleague = export(ring, "perflow"), User(tmp_path_factory.mktemp("colleague"))
    run_id, again = (colleague.perflow("import", bundle).stdout.strip() for _ in range(2))
    assert again == run_id
    ours, theirs = (
        {name: [row[1:] for row in rows] for name, rows in user.tables().items()}
        for user in (ring, colleague)
    )
    assert len(theirs.pop("runs")) == len(ours.pop("runs")) == 1
    assert theirs == ours
    facts = "select app, command, environment, started_at, elapsed_s, tag from runs"
    assert colleague.sql(facts) == ring.sql(facts)
    colleague.profile("true")
    assert "faster" in colleague.perflow("diff", run_id, "last").stdout
    apps = json.loads(colleague.perflow("sql", "--name=apps", "--format=json").stdout)
    assert [row["app"] for row in apps] == ["true"]  # it did not use this site's time


def test_a_redacted_run_has_no_argument_variable_or_path(ring, tmp_path_factory):
    colleague = User(tmp_path_factory.mktemp("colleague"))
    colleague.perflow("import", export(ring, "perflow", "--redact"))
    assert "secret" in str(ring.tables())
    assert not re.findall(r".{20}(?:secret|'/|\s/\w).{20}", str(colleague.tables()))
    assert colleague.self_seconds() == approx(ring.self_seconds())


def test_a_hurt_bundle_is_refused_and_adds_nothing(ring):
    whole = export(ring, "perflow").read_bytes()
    middle = len(whole) // 2
    for content in (whole[:middle], whole[:middle] + bytes(64) + whole[middle + 64 :]):
        (ring.folder / "hurt").write_bytes(content)
        assert "no whole .perflow file" in ring.perflow("import", "hurt", code=1).stderr
    with zipfile.ZipFile(ring.folder / "newer", "w") as bundle:
        bundle.writestr("perflow.json", '{"format": 99}')
    assert "Upgrade PerFlow" in ring.perflow("import", "newer", code=1).stderr
    assert ring.value("select count(*) from runs") == 1


def test_a_failed_export_leaves_the_earlier_file(ring):
    (ring.folder / "out").write_text("earlier")
    ring.perflow("export", "--to=folded", "-o", "out", "--rank=9", code=2)
    assert [path.name for path in ring.folder.iterdir() if path.is_file()] == ["out"]
    assert (ring.folder / "out").read_text() == "earlier"
    assert "no/out: No such" in ring.perflow("export", "--to=folded", "-o", "no/out", code=1).stderr
