"""Folded stacks and perf script, as runs."""

import gzip
import json
import re

import pytest
from pytest import approx

from harness.apps import need
from harness.user import needs_event

FOLDED = "main;solve;kernel 300\nmain;solve 100\nmain;MPI_Barrier 50\nmain;a b<c, d>;read_[k] 50\n"
SCRIPT = """# captured on    : Fri Mar  1 14:30:00 2024
# hostname : n7
# cmdline : /usr/bin/perf record -F 100 -g -- ./my app 3
# event : name = cycles:u, , size = 128, { sample_period, sample_freq } = 100, freq = 1, task = 1
my app  41/41  [003] 100.010000:    2000 cycles:u:
\t    11a0 std::vector<int>::at(unsigned long) const+0x10 (inlined)
  vector.h:12
\t    11a0 solve (anonymous)+0x20 (/home/a (old)/my app)
\t    1100 main+0x5 (/home/a (old)/my app)

my app  41/42  [002] 100.020000:    3000 cycles:u:
\tffffffff81000000 [unknown] ([unknown])

my app  41/41  [003] 100.030000:      70 cache-misses:u:
\t    1100 main+0x5 (/home/a (old)/my app)

          my app  50/50  100.040000:    5000 cycles:u:      1100 main+0x5 (/home/a (old)/my app)
swapper     0/0     [001] 100.050000:    9000 cycles:u:
\tffffffff81000000 idle+0x1 ([kernel.kallsyms])
"""


def imported(user, content, *options, name="profile.txt"):
    (user.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return user.perflow("import", name, *options).stdout.strip()


def test_folded_stacks_however_they_were_saved_are_one_run(user):
    untidy = "\n" + FOLDED.replace("\n", " \r\n\r\n")
    forms = (
        FOLDED,
        untidy.encode("utf-8-sig"),
        untidy.encode("utf-16"),
        gzip.compress(FOLDED.encode()),
    )
    assert len({imported(user, form, "--freq", 100, name="solver.folded") for form in forms}) == 1
    assert user.row("select app, samples, cpu_s, elapsed_s from runs") == ("solver", 500, 5, None)
    assert user.sql("select frames, category, cpu_s from stacks order by 1") == [
        (["main", "MPI_Barrier"], "mpi", 0.5),
        (["main", "a b<c, d>", "read"], "compute", 0.5),
        (["main", "solve"], "compute", 1),
        (["main", "solve", "kernel"], "compute", 3),
    ]
    assert "kernel" in user.perflow("report").stdout
    user.perflow("report", "--html", "page.html")
    assert "--elapsed" in user.perflow("diff", "last", "last", code=1).stderr


def test_older_profiles_join_the_history(user):
    for year, kernel in ((2019, 300), (2021, 700)):
        facts = (
            "--command",
            "./solver -n 3",
            "--elapsed",
            2 + kernel / 100,
            "--started",
            f"{year}-05-01",
        )
        imported(user, FOLDED.replace("300", str(kernel)), "--freq", 100, *facts)
    history = json.loads(user.perflow("history", "solver", "--format=json").stdout)
    assert [(r["started_at"][:4], r["elapsed_s"], r["arguments"]) for r in history["runs"]] == [
        ("2019", 5, ["-n", "3"]),
        ("2021", 9, ["-n", "3"]),
    ]
    cause, _ = json.loads(user.perflow("diff", "last~1", "last", "--format=json").stdout)["causes"]
    assert (cause["name"], cause["delta_s"]) == ("kernel", approx(4))

    leaves = "kernel 300\nsolve 100\nMPI_Barrier 50\nread 50"
    flat = imported(user, leaves, "--freq", 100, "--elapsed", 5, "--started", "2018-01-01")
    cause, _ = json.loads(user.perflow("diff", flat, "last", "--format=json").stdout)["causes"]
    assert (cause["name"], cause["delta_s"]) == ("kernel", approx(4))


def test_the_forms_of_perf_script(user):
    inlined = "std::vector<int>::at(unsigned long) const"
    assert imported(user, SCRIPT) == imported(user, SCRIPT.replace("\n", "\r\n"))
    facts = "app, ranks, threads, samples, elapsed_s, year(started_at), state"
    assert user.row(f"select {facts} from runs") == ("my app", 2, 2, 3, approx(0.04), 2024, None)
    assert user.sql(
        "select rank, thread, frames, modules[-1], cpu_s from stacks order by 1, 2"
    ) == [
        (
            0,
            0,
            ["main", "solve (anonymous)", inlined],
            "my app",
            0.01,
        ),
        (0, 1, ["[unknown]"], "[unknown]", 0.01),
        (1, 0, ["main"], "my app", 0.01),
    ]
    assert user.sql("select file, line from lines where line > 0") == [("vector.h", 12)]
    query = "select event, sum(value) from counters group by 1 order by 1"
    assert user.sql(query) == [("cache-misses", 70), ("cycles", 10_000)]
    assert user.row("select host, blocked_s from hosts, verdicts") == ("n7", 0)
    user.perflow("report")


@needs_event("cpu-clock")
def test_real_perf_agrees_with_its_own_report(user, apps):
    record = need("perf"), "record", "-N", "-e", "cpu-clock:u", "-F", 500, "--call-graph=dwarf,1024"
    user.execute(*record, "-o", "perf.data", "--", apps.split, 0.4, 2)
    pipeline = "perf script --header --no-inline -F +pid | perflow import -"
    user.execute("sh", "-c", pipeline)
    report = user.execute(
        "perf", "report", "--stdio", "-n", "--no-children", "-g", "none", "-s", "sym"
    )
    theirs = re.findall(r"% +(\d+) +\[\.\] (\w+_quarters?)\b", report.stdout)
    query = "select sum(samples)::varchar, frames[-1] from stacks where frames[-1] like '%quarter%'"
    assert user.sql(f"{query} group by 2 order by sum(samples) desc") == theirs
    assert user.row("select app, arguments, ranks, threads, sample_hz from runs") == (
        "split", ["0.4", "2"], 1, 2, 500,
    )  # fmt: skip
    assert "perf script" in user.perflow("import", "perf.data", code=1).stderr


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Dear all,\n", "no profile that PerFlow reads"),
        ("a;b 0\n", "has no samples"),
        ("a;b 1\n\na;b one\n", "line 3 of bad has no count"),
        ("a;" * 5000 + "b 1\n", "over 4,096 frames"),
        ("a 1\n" + "b" * 2**21, "over 1 MiB"),
        (SCRIPT + "a stray line\n", "line 20 of bad is no sample"),
        (gzip.compress(FOLDED.encode() * 99)[:-20], "is damaged"),
        ("a;b 1 2\na;c 30 20\n", "two counts on each line"),
        ("app 7 1.5: 9 page-faults:u: 11a0 main+0x5 (/app)\n", "cannot give seconds"),
        ("<valgrindoutput>\n<protocoltool>helgrind</protocoltool>\n", "helgrind wrote it"),
    ],
    ids=range(10),
)
def test_what_is_refused_stores_nothing(user, content, said):
    (user.folder / "bad").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert said in user.perflow("import", "bad", code=1).stderr
    assert not list(user.store.glob("*/nodes/*/*"))


@pytest.mark.parametrize(
    ("fields", "elapsed_s"),
    [
        (lambda n: f"{100 + n / 100:.6f}:", 0.1),
        (lambda n: f"[001] U {100 + n / 100:.6f}:", 0.1),
        (lambda n: f"{0.01 * (n > 0):.6f}:", 0.1),
        (lambda _: "", None),
    ],
    ids=["plain", "misc", "deltatime", "no time"],
)
def test_perf_s_seconds_come_from_its_clock_whichever_event_is_first(user, fields, elapsed_s):
    lines = [f"app 7/7 {fields(0)} 900 page-faults: 11a0 touch+0x5 (/app)"]
    lines += [f"app 7/7 {fields(n)} 10000000 cpu-clock: 12a0 solve+0x5 (/app)" for n in range(10)]
    imported(user, "\n".join(lines))
    assert user.self_seconds() == {"touch": 0, "solve": pytest.approx(0.1)}
    assert user.value("select elapsed_s from runs") == pytest.approx(elapsed_s)


def test_py_spy_s_stack_without_a_frame(user):
    imported(user, " 20\n<module> (x.py:7);work (x.py:5) 80\n", "--freq", 100)
    assert user.sql("select frames[-1], samples from stacks order by 2") == [
        ("[no stack]", 20),
        ("work (x.py:5)", 80),
    ]


def test_callgrind_s_threads_and_recursion(user):
    """main calls a, which calls b, which calls a again. Each costs 10 by itself."""
    chain = ["main", "a", "b", "a'2", "b'2"]
    text = "# callgrind format\npid: 7\nevents: Ir\n"
    for place, name in enumerate(chain):
        text += f"fn={name}\n1 10\n"
        text += "".join(
            f"cfn={n}\ncalls=1 1\n1 {10 * (4 - place)}\n" for n in chain[place + 1 :][:1]
        )
    (user.folder / "callgrind.out.7").touch()
    (user.folder / "callgrind.out.7-01").write_text(text)
    user.perflow("import", "callgrind.out.7", "callgrind.out.7-01")
    query = "select function, self_value, total_value, calls from callgrind_costs order by 1"
    assert user.sql(query) == [("a", 20, 40, 2), ("b", 20, 30, 2), ("main", 10, 50, 0)]


def test_callgrind_s_recursion_without_its_levels_is_named(user):
    """main calls a, b, a and b, each inside the last. Each call costs 10 by itself."""
    text = "# callgrind format\nevents: Ir\n"
    for caller, own, callee, below in ("main", 10, "a", 40), ("a", 20, "b", 40), ("b", 20, "a", 20):
        text += f"fn={caller}\n1 {own}\ncfn={callee}\ncalls=1 1\n1 {below}\n"
    (user.folder / "callgrind.out.7").write_text(text)
    assert "--separate-recs=1" in user.perflow("import", "callgrind.out.7").stderr
    assert user.value("select max(total_value) from callgrind_costs") == 50
