import contextlib
import csv
import json
import os
import pty
import re

import pytest
from pytest import approx

from harness.apps import line_of
from harness.user import LATEST


def report(user, *arguments):
    return json.loads(user.perflow("report", *arguments, "--format", "json").stdout)


def test_the_verdict_comes_first_and_then_each_part(reader):
    text = reader.perflow("report").stdout
    headings = [line for line in text.splitlines() if line[:1].isalpha()]
    assert [heading.partition(",")[0].replace(": none", "") for heading in headings[1:]] == [
        "Where the time went",
        "Findings",
        "Hottest functions",
        "Hottest lines",
        "MPI calls",
        "Imbalance: compute time across ranks",
        "Counters",
        "Data quality",
    ]
    assert text.splitlines().index("Hottest functions") <= 30
    assert len(text.splitlines()) <= 75
    assert "2 ranks" in text
    assert re.search(rf"split.c:{line_of('split.c', 'the heavy line')} +three_quarters", text)


def test_its_numbers_are_those_of_sql(reader):
    (data,) = report(reader)["reports"]
    query = """select function, self_s, total_s from functions where run_id = ?
        order by self_s desc, 1 limit 10"""
    expected = reader.sql(query, data["run"]["run_id"])
    assert [(f["function"], f["self_s"], f["total_s"]) for f in data["functions"]] == expected
    rows = list(csv.DictReader(reader.perflow("report", "--format", "csv").stdout.splitlines()))
    assert [
        (row["function"], float(row["self_s"]), float(row["total_s"])) for row in rows
    ] == expected


def test_imbalance_names_the_rank_and_the_function(reader):
    whole, worst, *_ = report(reader)["reports"][0]["imbalance"]
    least_s, most_s = (
        cpu_s
        for (cpu_s,) in reader.sql(f"""
        select sum(cpu_s) from stacks where {LATEST} and category = 'compute' and rank >= 0
        group by rank order by rank""")
    )
    assert most_s > 2 * least_s  # it was given three times the work
    assert whole == {
        "function": None,
        "least_s": approx(least_s),
        "mean_s": approx((least_s + most_s) / 2),
        "most_s": approx(most_s),
        "busiest_rank": 1,
    }
    assert (worst["function"], worst["busiest_rank"]) == ("three_quarters", 1)


def test_one_rank_and_one_thread(reader):
    def hottest(*arguments):
        function = report(reader, *arguments)["reports"][0]["functions"][0]
        return function["function"], function["self_s"]

    def sampled(where):
        query = f"select sum(cpu_s) from stacks where frames[-1] = 'three_quarters' and {where}"
        return "three_quarters", approx(reader.value(query))

    assert hottest("--rank", 0) == sampled("rank = 0")
    assert hottest("--rank", 1, "--thread", 0) == sampled("rank = 1 and thread = 0")
    assert "Its ranks are 0 to 1" in reader.perflow("report", "--rank", 2, code=2).stderr
    assert "has no thread 40" in reader.perflow("report", "--thread", 40, code=2).stderr


def test_the_tree(reader):
    calls = report(reader, "tag:Base Line", "--tree", "--min-percent", 20)["calls"]
    names = [call["function"] for call in calls]
    assert names[names.index("main") :] == ["main", "recursion", *["descend"] * 4, "leaf"]
    assert [call["depth"] for call in calls] == list(range(len(calls)))
    assert calls[-1]["self_s"] == approx(reader.self_seconds()["leaf"])
    assert re.search(r" {8}leaf +frames", reader.perflow("report", "last~2", "--tree").stdout)


def test_callers(reader):
    calls = report(reader, "--callers", "one_quarter")["calls"]
    assert [(call["depth"], call["function"]) for call in calls[:2]] == [
        (0, "one_quarter"),
        (1, "work"),
    ]
    direct = [call["total_s"] for call in calls if call["depth"] == 2]
    assert direct == [approx(calls[0]["total_s"] / 2, rel=0.25)] * 2  # main, and the other thread
    assert (
        'Did you mean "one_quarter"'
        in reader.perflow("report", "--callers", "one_qarter", code=2).stderr
    )
    assert "fits 2 functions" in reader.perflow("report", "--callers", "quarter", code=2).stderr


@pytest.mark.parametrize(
    ("selector", "code", "said"),
    [
        ("last~3", 1, "your oldest run is last~2"),
        ("12.0", 1, "no run of job 12.0"),
        ("tag:base line", 1, 'no run tagged "base line"'),
        ("'; drop table runs; --", 2, "names no run"),
        ("9" * 30, 2, "names no run"),
    ],
)
def test_a_wrong_selector(reader, selector, code, said):
    assert said in reader.perflow("report", selector, code=code).stderr


def test_a_run_id_or_its_start(reader):
    run_id = reader.value("select run_id from runs where app = 'frames'")
    for selector in (run_id, run_id[:8].upper()):
        assert reader.perflow("report", selector).stdout.startswith("frames ")


def test_an_empty_store(user):
    assert "no runs in this store yet" in user.perflow("report", code=1).stderr
    assert user.perflow("list", "--format", "json").stdout == "[]\n"
    assert user.sql("from stacks") == user.sql("from jobs") == []
    assert not user.store.exists()


def test_an_interpreter_is_named_by_its_script(user):
    (user.folder / "model.py").write_text("sum(range(10**7))")
    user.profile("sh", "-c", "python -u model.py --steps 3")
    assert user.row("select app, interpreter from runs") == ("model.py", "python")
    assert "model.py:1" in user.perflow("report").stdout


def test_an_item_that_nothing_is_recorded_for_is_named(user):
    user.preload("true", env={"PERFLOW_SPEC": "heap"})
    user.perflow("import", "out")
    assert "$(perflow path heap)" in user.perflow("report").stdout


def test_a_terminal_gets_lines_that_fit_and_no_escape_of_the_user_s(user, apps):
    program = user.folder / ("[red]\x1b]0;owned\x07" + "long" * 30)
    program.write_bytes(apps.split.read_bytes())
    program.chmod(0o755)
    user.profile(program, 0.2, 1, b"\xff\n")
    ours, theirs = pty.openpty()
    with user.start("perflow", "report", stdout=theirs, env={"COLUMNS": 80, "NO_COLOR": 1}):
        os.close(theirs)
        screen = b""
        with contextlib.suppress(OSError):
            while block := os.read(ours, 4096):
                screen += block
    os.close(ours)
    text = re.sub(r"\x1b\[\d*m", "", screen.decode())
    assert "\x1b" not in text
    assert r"[red]\x1b]0;owned\x07" in text
    assert max(map(len, text.splitlines())) <= 80


def test_a_job_that_sleeps_has_no_mpi_ranks_or_efficiencies(user):
    user.profile("sleep", 1)
    screen = user.perflow("report").stdout
    assert "1 task on 1 node" in screen
    assert [word for word in ("MPI", "efficiency", "balance") if word in screen] == []


def test_the_header_has_the_memory_of_all_processes_together(user, apps):
    user.profile("sh", "-c", f"for n in 1 2 3; do {apps.crowd} 1 0.6 100 & done; wait")
    line = next(line for line in user.perflow("report").stdout.splitlines() if "Memory" in line)
    _, whole, _, _, _, _, _, largest, *_ = line.split()
    assert (float(whole), float(largest)) == (
        pytest.approx(300, rel=0.05),
        pytest.approx(100, rel=0.05),
    )
