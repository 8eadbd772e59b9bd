"""Where threads sleep or are in the kernel, and how that is shown."""

import json
import signal

import pytest

from harness.observer import kernel_setting
from harness.steal import timed
from harness.user import wait_until

# On a loaded machine the observer's budget buys too few looks for programs as brief as these.
pytestmark = pytest.mark.undisturbed

PLANTED = """select state, wait, sum(wall_s) from wall_stacks
    where list_contains(frames, 'planted') and state != 'running' group by all order by 3 desc"""


@pytest.mark.parametrize(
    ("kind", "wait", "function"),
    [
        ("sleep", "timer", "rest"),
        ("naps", "timer", "rest"),
        ("join", "timer", "rest"),
        ("lock", "lock", "planted"),
        ("socket", "socket", "receive"),
        ("poll", "socket", "receive"),
        ("pipe", "pipe", "receive"),
        ("faults", None, "touch_pages"),
        ("calls", None, "planted"),
    ],
)
@pytest.mark.parametrize("spec", ["", "nopreload"])
def test_a_planted_second_is_the_first_cause(user, apps, kind, wait, function, spec):
    if (kind, spec) == ("calls", "nopreload") and kernel_setting("perf_event_paranoid") > 1:
        user.prefix = ()  # root may sample the kernel
        if user.execute("id", "-u").stdout != "0\n":
            pytest.skip("this machine allows no samples of the kernel")
    user.profile(apps.waits, spec=spec)
    user.profile(apps.waits, kind, 1, spec=spec)
    state = "blocked" if wait else "system"
    causes = json.loads(user.perflow("diff", "last~1", "last", "--format=json").stdout)["causes"]
    assert (causes[0]["kind"], causes[0]["function"]) == (state, function)
    # The loop that touches the pages is a part of the planted second too, and runs in user mode.
    loop_s = sum(c["delta_s"] for c in causes[1:] if c["function"] == function == "touch_pages")
    assert causes[0]["delta_s"] + loop_s == timed(1, abs=0.15)
    assert user.sql(PLANTED)[0] == (state, wait, timed(1 - loop_s, abs=0.2))
    assert function in [finding.function for finding in user.findings().values()]
    assert (
        user.sql("from wall_stacks where list_contains(frames, 'heartbeat') and wall_s > 0.03")
        == []
    )


@pytest.mark.parametrize("flags", [["-fno-omit-frame-pointer"], ["-O0"], ["-static"]])
def test_other_builds_have_their_whole_stack(user, apps, flags):
    user.profile(apps.build(f"waits{flags[0]}", "waits.c", *flags), "lock", 0.4, spec="nopreload")
    frames = user.value("select arg_max(frames, wall_s) from wall_stacks where wait = 'lock'")
    assert frames[0] == "_start"
    assert frames[frames.index("main") :][:2] == ["main", "planted"]


def test_a_script_s_time_goes_to_the_command_that_it_waits_for(user):
    user.profile("sh", "-c", "sleep 0.6 | cat; true")
    assert user.sql("select wait, sum(wall_s) from wall_stacks where wall_s > 0.1 group by 1") == [
        ("timer", timed(0.6, abs=0.06))
    ]


def test_wall_time_is_in_the_report_the_tree_the_page_and_the_exports(user, apps):
    user.profile(apps.waits, "lock", 0.7)
    assert "lock  planted" in user.perflow("report").stdout
    tree = json.loads(user.perflow("report", "--tree", "--format=json").stdout)
    totals = {call["function"]: call["total_s"] for call in tree["calls"]}
    assert (totals["[blocked: lock]"], totals["compute"]) == (
        timed(0.7, abs=0.07),
        timed(0.3, abs=0.05),
    )
    assert "planted" not in user.perflow("report", "--tree", "--time=cpu").stdout
    for kind in ("folded", "speedscope", "callgrind", "hatchet"):
        assert "[blocked: lock]" in user.perflow("export", "--to", kind, "-o", "-").stdout
    assert "blocked" not in user.perflow("export", "--to=folded", "--time=cpu", "-o", "-").stdout
    assert "by rank" in user.perflow("report", "--tree", "--time=wall", "--thread=0", code=2).stderr


@pytest.mark.parametrize("spec", ["", "nopreload"])
def test_a_hang_is_seen_while_it_lasts_and_after_the_kill(user, apps, spec):
    def rank():
        runs = json.loads(user.perflow("live", "--format=json", code=None).stdout or "{}").get(
            "runs"
        )
        return runs and (runs[0]["ranks"][0]["for_s"] or 0) > 1 and runs[0]["ranks"][0]

    with user.start("perflow", "run", "-e", spec, "--", apps.waits, "lock", 1000) as process:
        try:
            state = wait_until(rank)
            shown = user.perflow("live").stdout
        finally:
            process.send_signal(signal.SIGTERM)
    assert (state["wait"], state["function"]) == ("lock", "planted")
    assert "blocked in planted (lock)" in shown
    assert [each.function for each in user.findings().values()] == ["planted"]


def test_the_timer_on_kernel_time_spares_a_process_with_an_io_uring(user, apps):
    if user.execute(apps.unseen, "io_uring").stdout != "0\n":
        pytest.skip("this machine allows no io_uring")
    assert user.profile(apps.unseen, "io_uring").stdout == "0\n"
