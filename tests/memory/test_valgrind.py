"""Real Valgrind, against its own readers and against heap=exact."""

import json
import re
from collections import Counter

import pytest
from pytest import approx

from harness.apps import line_of, need
from harness.user import wait_until


@pytest.fixture(autouse=True)
def valgrind():
    need("valgrind")


def check(user, tool, *words):
    user.perflow("valgrind", "--tool", tool, "--keep", "kept", *words)
    (path,) = user.folder.glob(f"kept/{tool}.*")
    return path


def of(tool):
    return f"run_id in (select run_id from runs where spec = '{tool}')"


def whole(text):
    return int(text.replace(",", ""))


def test_massif_dhat_and_heap_exact_agree(user, apps):
    user.profile(apps.allocates, "known", spec="heap=exact")
    kept = check(user, "massif", "--time-unit=B", "--", apps.allocates, "known")
    check(user, "dhat", "--", apps.allocates, "known")
    printed = user.execute(need("ms_print"), kept).stdout
    lines = re.findall(
        r"^ *(\d+) +([\d,]+) +[\d,]+ +([\d,]+) +[\d,]+ +[\d,]+$", printed, re.MULTILINE
    )
    assert user.sql("select snapshot, time, heap_bytes from massif order by 1") == [
        tuple(map(whole, line)) for line in lines
    ]
    peak = int(re.search(r"(\d+) \(peak\)", printed)[1])
    assert user.row("select snapshot, time_unit from massif where is_peak") == (peak, "B")
    exact, massif = (
        user.value(f"select heap_peak_bytes from processes where {of(t)}")
        for t in ("heap=exact", "massif")
    )
    assert exact == approx(massif, rel=0.02)
    largest = "select function, peak_bytes from heap where peak_bytes >= 2**20 and {} order by 2"
    assert user.sql(largest.format(of("massif"))) == user.sql(largest.format(of("heap=exact")))
    totals = """select function, sum(allocations), sum(allocated_bytes), sum(peak_bytes),
        sum(leaked_bytes) from heap where {} group by 1 order by 1"""
    assert user.sql(totals.format(of("dhat"))) == user.sql(totals.format(of("heap=exact")))

    run_id, again = (user.perflow("import", kept).stdout.strip() for _ in range(2))
    assert run_id == again
    assert re.search(r"18.0 MiB +#+ peak", user.perflow("memory", run_id).stdout)
    (user.folder / "cut").write_text(kept.read_text().rpartition("mem_stacks_B")[0])
    assert "ends no snapshot" in user.perflow("import", "cut", code=1).stderr


def test_memcheck_s_errors_and_lost_blocks(user, apps):
    check(user, "memcheck", "--", apps.allocates, "errs")
    user.profile(apps.allocates, "known", spec="heap=exact")
    said = user.execute("valgrind", "--leak-check=full", apps.allocates, "errs").stderr
    lost = tuple(map(whole, re.search(r"definitely lost: (\S+) bytes in (\S+)", said).groups()))
    sums = "select sum(leaked_bytes), sum(leaked_blocks) from"
    assert user.row(f"{sums} valgrind_errors") == user.row(f"{sums} heap") == lost == (4000, 100)
    assert user.value("select sum(count) from valgrind_errors") == int(
        re.search(r"SUMMARY: (\d+)", said)[1]
    )
    error, leak = json.loads(user.perflow("memory", "last~1", "--format=json").stdout)["errors"]
    assert (error["kind"], error["function"], error["count"]) == ("InvalidWrite", "overrun", 3)
    assert leak["line"] == line_of("allocates.c", "the leaking line")
    user.perflow("report", "last~1", "--html", "page.html")


def test_callgrind_s_costs_and_calls(user, apps):
    options = "--dump-instr=yes", "--collect-jumps=yes", "--cache-sim=yes"
    kept = check(user, "callgrind", *options, "--", apps.allocates, "known")
    for inclusive, column in (("no", "self_value"), ("yes", "total_value")):
        command = need("callgrind_annotate"), "--auto=no", f"--inclusive={inclusive}", "--show=Ir"
        text = user.execute(*command, "--threshold=100", kept).stdout
        ours = dict(
            user.sql(
                f"select function, sum({column}) from callgrind_costs where event = 'Ir' group by 1"
            )
        )
        # It lists what is inlined from a header apart, though a function's total has that too.
        lines = re.findall(r"^ *([\d,]+) \(.*%\)  \S*/apps/\S+:(\w+)", text, re.MULTILINE)
        theirs = Counter()
        for cost, name in lines:
            theirs[name] = (max if inclusive == "yes" else sum)([theirs[name], whole(cost)])
        del theirs["main"]
        assert {name: ours[name] for name in theirs} == theirs
        assert len(theirs) >= 8
    totals = user.sql("select sum(self_value) from callgrind_costs group by event order by 1")
    stated = re.search(r"^totals: (.*)", kept.read_text(), re.MULTILINE)[1].split()
    assert [total for (total,) in totals] == sorted(map(int, stated))
    assert user.row("select caller, calls from callgrind_calls where callee = 'scratch'") == (
        "known",
        1000,
    )


def test_a_snapshot_makes_callgrind_dump(user, apps):
    command = "perflow", "valgrind", "--tool=callgrind", "--", apps.allocates, "on_demand", *"abcd"
    (user.folder / "d").touch()
    with user.start(*command) as process:
        wait_until((user.folder / "a").exists)
        user.perflow("snapshot", "--name=first")
        (user.folder / "b").touch()
        process.communicate()
    query = "select dump, calls from callgrind_costs where function = 'forgotten' order by 1"
    assert user.sql(query) == [("first", 1), (None, 1)]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["--", "srun", "true"], 2, "would check srun itself"),
        (["--ranks=3-1", "--", "true"], 2, "such as 0 or 0,4-7"),
        (["--no-such-option", "--", "true"], 1, "Valgrind left no results"),
        (["--ranks=1", "--", "sh", "-c", "exit 5"], 5, ""),
    ],
)
def test_what_stores_nothing(user, words, code, said):
    assert said in user.perflow("valgrind", *words, code=code).stderr
    assert not user.store.exists()
