"""From the copy's start to what `perflow regions` shows, without Slurm."""

import json
import signal
import statistics
from html.parser import HTMLParser

import pytest
from pytest import approx

from harness.apps import line_of, need
from harness.instrument import APPS, C_CALLS, EVERYTHING, Lab, only
from harness.mpi import mpirun, on_each_mpi
from harness.steal import timed
from perflow.errors import PerFlowError

HOSTILE = "<img src=x onerror=alert(1)>\x1b[31m"


def calls_by_name(lab):
    return dict(lab.sql("select name, sum(calls) from regions group by 1"))


def spooled(lab):
    return list(lab.folder.glob("tmp/perflow-*/*"))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """calls.c, run once with no flag and no preload, and with two names that need escaping."""
    lab = Lab(tmp_path_factory.mktemp("alone"))
    program = lab.build("calls.c")
    renames = f"--redefine-sym=swap={HOSTILE}", f"--redefine-sym=never_called=never{HOSTILE}"
    lab.execute("objcopy", *renames, program)
    lab.perflow("instrument", EVERYTHING, "--loops", "-o", "calls.inst", "--", "./calls")
    # The job's Python settings are not for the collector.
    ran = lab.execute("./calls.inst", code=3, env={"PYTHONHOME": "/nowhere"})
    assert (ran.stdout, ran.stderr) == (lab.execute(program, code=3).stdout, "")
    assert (len(list(lab.store.glob("*/nodes/*/*.parquet"))), spooled(lab)) == (1, [])
    return lab


def test_running_it_makes_one_run(alone):
    facts = alone.row("select app, command, ranks, state, exit_code, clean_exit from runs")
    assert facts == ("calls.inst", "./calls.inst", 1, "FAILED", 3, True)
    wanted = {name: calls for name, calls in C_CALLS.items() if calls and name != "swap"}
    assert only(calls_by_name(alone), wanted) == wanted


def test_the_tree_as_json(alone):
    tree = {tuple(row["path"]): row for row in json.loads(alone.show("--format=json"))}
    main, leaf, threads = tree["main",], tree["main", "leaf"], tree["thread", "in_thread"]
    assert (main["calls"], main["stddev_s"], leaf["calls"], threads["calls"]) == (1, 0, 1000, 20000)
    assert main["min_s"] == main["max_s"] == approx(main["sum_s"])
    assert 0 <= leaf["min_s"] <= leaf["mean_s"] == approx(leaf["sum_s"] / 1000)
    assert (leaf["mean_s"] < leaf["max_s"], leaf["self_percent"]) == (True, 100)
    inside_s = sum(row["sum_s"] for path, row in tree.items() if path[:-1] == ("main",))
    assert main["self_percent"] == approx(100 * (1 - inside_s / main["sum_s"]))
    # Of two calls, the extremes give all the rest.
    pair = tree["main", "has_cold_part", "rarely"]
    assert pair["sum_s"] == approx(pair["min_s"] + pair["max_s"])
    assert pair["stddev_s"] == approx((pair["max_s"] - pair["min_s"]) / 2, abs=1e-12)
    # And of three, with the sum.
    three = tree["main", "after_jump"]
    times = three["min_s"], three["max_s"], three["sum_s"] - three["min_s"] - three["max_s"]
    assert three["stddev_s"] == approx(statistics.pstdev(times), abs=1e-12)
    assert tree["[untimed]", "descend"]["sum_s"] is None


def test_the_tree_as_text(alone):
    lines = alone.perflow("regions").stdout.splitlines()
    header = next(line for line in lines if "REGION" in line)
    assert " ".join(header.split()) == "COUNT SUM MEAN MIN MAX STDDEV % SELF REGION"
    shown = [(line.split()[0], line[header.index("REGION") :]) for line in lines if line.strip()]
    place = shown.index(("7", "  lands"))
    assert ("7", "      jumps") in shown[place : place + 4]
    assert ("1", "  " + HOSTILE.replace("\x1b", "\\x1b")) in shown
    assert ("173", "descend (untimed: too deep, or no room)") in shown
    assert {len(row["path"]) for row in json.loads(alone.show("--format=json", "--depth=1"))} == {1}


def test_uncalled(alone):
    rows = json.loads(alone.show("--uncalled", "--format=json"))
    line = line_of(APPS / "calls.c", 'puts("never")')
    ours = [(row["name"], row["line"]) for row in rows if row["file"] == str(APPS / "calls.c")]
    assert ours == [(f"never{HOSTILE}", approx(line, abs=1))]


class Tables(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.rows, self.tags, self._table, self._is_in_cell = {}, set(), None, False
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "table":
            self._table = self.rows.setdefault(dict(attributes).get("id"), [])
        elif tag == "tr":
            self._table.append([])
        self._is_in_cell = tag == "td"

    def handle_data(self, data):
        if self._is_in_cell and data.strip():
            self._table[-1].append(data)


def page_of(lab):
    lab.call("report", "--html=page.html")
    return Tables((lab.folder / "page.html").read_text())


def test_the_page(alone):
    page = page_of(alone)
    shown = {row[-1]: row for row in page.rows["regions"] if row}
    assert (shown["  leaf"][0], shown["  leaf"][6], len(shown["  leaf"])) == ("1,000", "100.0", 8)
    for table in ("regions", "uncalled"):
        assert any("<img src=x" in row[-1] for row in page.rows[table] if row)
    assert "img" not in page.tags


def test_loops_and_then_the_functions_that_mattered(lab):
    program = lab.build("loops.c")
    lab.execute(lab.instrument(program, "--loops").path)
    marks = "/* rows", "/* columns", "/* until zero", "/* hot", "/* until enough"
    rows, columns, divisor, hot, outer = (line_of(APPS / "loops.c", mark) for mark in marks)
    loops = {loop["line"]: loop for loop in json.loads(lab.show("--loops", "--format=json"))}
    assert (loops[hot]["function"], loops[hot]["file"]) == ("spins", str(APPS / "loops.c"))
    sampled_s = lab.value("select cpu_s from runs")
    assert loops[hot]["self_s"] == loops[hot]["total_s"] == timed(sampled_s, rel=0.15)
    assert (
        loops[outer]["self_s"] < 0.1 * sampled_s < loops[hot]["total_s"] <= loops[outer]["total_s"]
    )
    assert loops[hot]["iterations"] is None
    assert [f"loops.c:{hot}", "spins"] in [row[-2:] for row in page_of(lab).rows["loops"]]

    assert lab.instrument(program, "--from-run=last", "--dry-run").chosen == {"main", "spins"}

    counted = lab.record(lab.instrument(program, "--count-loops").path)
    loops = {loop["line"]: loop for loop in counted.loops}
    assert {line: loop["iterations"] for line, loop in loops.items()} == {
        rows: 20,
        columns: 600,
        divisor: 9,
        outer: counted.calls["spins"],
        hot: 200_000 * counted.calls["spins"],
    }
    assert loops[columns]["parent"] == loops[rows]["address"]


def test_an_earlier_run_of_a_stripped_program_under_another_name(lab):
    program = lab.build("loops.c", "-s")
    lab.execute(lab.instrument(program).path)
    assert len(lab.instrument(program, "--from-run=last").chosen) == 2
    rebuilt = lab.build("loops.c", "-s", "-Wl,--build-id=0x01020304")
    with pytest.raises(PerFlowError, match="nothing is instrumented"):
        lab.instrument(rebuilt, "--from-run=last")


def test_coverage_with_perflow_run_is_one_run_too(lab):
    program = lab.build("calls.c")
    copy = lab.instrument(program, "--mode=coverage")
    assert lab.profile(copy.path, code=3).stdout == lab.execute(program, code=3).stdout
    assert lab.value("select count(*) from runs") == 1
    ran = dict(lab.sql("select name, ran from instrumented"))
    assert only(ran, C_CALLS) == {name: bool(calls) for name, calls in C_CALLS.items()}
    assert calls_by_name(lab) == {}
    assert "--uncalled lists the rest" in lab.show()


def test_the_next_command_recovers_a_killed_run(lab):
    copy = lab.instrument(lab.build("lives.c", "-lm"), EVERYTHING)
    with lab.start(copy.path, "wait") as process:
        try:
            steps = int(process.stdout.readline())
            assert lab.sql("select count(*) from runs") == [(0,)]
        finally:
            process.send_signal(signal.SIGKILL)
    assert "waits_to_be_killed (open at the end)" in lab.show()
    assert (calls_by_name(lab)["step"], spooled(lab)) == (steps, [])
    assert lab.row("select state, clean_exit from runs") == ("FAILED", False)
    main_s, inside_s = (
        lab.value("select total_wall_s from regions where name = ?", name)
        for name in ("main", "take_steps")
    )
    assert main_s >= inside_s
    # Its time is in stubs and probes, through which samples are unwound.
    probed = "select distinct frames[-3:] from stacks where frames[-1] = '[perflow]'"
    assert (["take_steps", "step", "[perflow]"],) in lab.sql(probed)
    assert lab.complete_share() > 0.95


def test_the_next_run_on_its_node_delivers_a_killed_one(lab):
    copy = lab.instrument(lab.build("lives.c", "-lm"), EVERYTHING)
    with lab.start(copy.path, "wait") as process:
        process.stdout.readline()
        process.terminate()
    assert lab.execute(copy.path, "NAME").stdout == "unset\n"
    assert (len(list(lab.store.glob("*/nodes/*/*.parquet"))), spooled(lab)) == (2, [])


def test_openmp_is_accounted_for_only_on_request(lab):
    program = lab.build("team.c", "-fopenmp")
    for options in ([], ["--openmp"]):
        lab.execute(lab.instrument(program, *options).path, env={"OMP_NUM_THREADS": 3})
    threads = """select count(thread) from runs left join parallel_threads using (run_id)
        group by started_at order by started_at"""
    assert lab.sql(threads) == [(0,), (3,)]


@on_each_mpi
def test_mpirun_makes_one_run(lab, mpi):
    options = ("--mpip", "--env=PERFLOW_MEMORY_UNITS=B") if mpi == "openmpi" else ()
    copy = lab.instrument(lab.build("ring.c", compiler=f"mpicc.{mpi}"), EVERYTHING, *options)
    lab.execute(*mpirun(mpi, 3), copy.path)
    assert spooled(lab) == []
    assert lab.sql("select ranks, state from runs") == [(3, "COMPLETED")]
    work = "select rank, calls from regions where name = 'work' order by 1"
    assert lab.sql(work) == [(0, 1), (1, 2), (2, 3)]
    assert lab.value("select sum(bytes) from messages") == (3 * 40960 if options else None)
    if options:
        assert lab.value("select memory_units from runs") == "B"
        assert "245760 B" in lab.call("mpi")
        tree = json.loads(lab.show("--format=json", "--rank=2"))
        assert [row["calls"] for row in tree if row["path"] == ["main", "work"]] == [3]


def test_a_program_whose_tmpdir_is_emptied_keeps_its_run(lab):
    copy = lab.instrument(lab.build("lives.c", "-lm"), EVERYTHING)
    lab.execute(copy.path, "tidies")
    assert (calls_by_name(lab)["step"], spooled(lab)) == (12, [])


def test_genhtml_reads_the_coverage(lab):
    copy = lab.instrument(lab.build("calls.c"), "--mode=coverage")
    lab.execute(copy.path, code=3)
    lab.perflow("export", "--to=lcov", "-o", "coverage.info")
    lines = (lab.folder / "coverage.info").read_text().splitlines()
    counts = (line.removeprefix("FNDA:").split(",") for line in lines if line.startswith("FNDA:"))
    ran = {name: count == "1" for count, name in counts}
    assert only(ran, C_CALLS) == {name: bool(calls) for name, calls in C_CALLS.items()}
    said = lab.execute(need("genhtml"), "coverage.info", "-o", "html")
    assert f"({sum(ran.values())} of {len(ran)} functions)" in said.stdout
    assert "WARNING" not in said.stderr
    lab.profile("true")
    refusal = lab.perflow("export", "--to=lcov", "-o", "coverage.info", code=1).stderr
    assert "--mode coverage" in refusal
    assert (lab.folder / "coverage.info").read_text().splitlines() == lines
