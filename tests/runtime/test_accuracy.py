"""Seconds, shares and counts are right, whatever takes the samples."""

import pytest
from pytest import approx

from harness.steal import timed, timing
from harness.user import can_count, needs_event

pytestmark = pytest.mark.undisturbed


def test_split_is_right_in_each_thread(user, apps):
    assert user.profile(apps.split, 1.5, 3).stdout == "done\n"
    assert user.splits("thread") == [(thread, timed(75, abs=3)) for thread in range(3)]
    assert user.sampled_over_user_time() == timed(1, abs=0.05)
    assert user.row("select app, ranks, threads, clean_exit, exit_code from runs") == (
        "split",
        1,
        3,
        True,
        0,
    )


def test_split_is_right_on_the_timer_when_perf_events_are_denied(user, apps):
    user.execute(apps.deny_perf, "perflow", "run", "--", apps.split, 3, 2)
    assert user.value("select sampled_event from runs") == "cpu-timer"
    assert user.splits("thread") == [(thread, timed(75, abs=3)) for thread in range(2)]
    assert user.sampled_over_user_time() == timed(1, abs=0.05)
    assert user.complete_share() == timed(1, abs=0.005)
    assert user.sql("select distinct value, status from counters") == [(None, "unavailable")]


def test_the_timer_s_next_sample_takes_the_time_that_ticks_missed(user, apps):
    user.execute(apps.deny_perf, "perflow", "run", "--", apps.lives, "misses_ticks", 0.15)
    user_s = user.value("select user_s from processes where parent_id is null")
    assert user.self_seconds()["misses_ticks"] == timed(user_s, rel=0.2)


def test_the_report_tells_of_time_that_ticks_missed_to_the_end(user, apps):
    user.execute(apps.deny_perf, "perflow", "run", "--", apps.lives, "misses_ticks", 0)
    user_s = user.value("select user_s from processes where parent_id is null")
    if user_s - user.self_seconds().get("misses_ticks", 0) < 0.4:
        pytest.skip("this time, the kernel's ticks found the thread")
    with timing():
        assert user.value("select unexplained_s from verdicts") > 0.1
    assert "missed the kernel's tick" in " ".join(user.perflow("report").stdout.split())


@needs_event("cycles")
def test_split_is_right_by_cycle_overflow_on_this_machine(user, apps):
    user.profile(apps.split, 1.5, 2, spec="cycles,instructions")
    assert user.row("select sampled_event, sample_hz from runs") == (
        "cycles",
        timed(1000, rel=0.15),
    )
    assert user.splits("thread") == [(thread, timed(75, abs=3)) for thread in range(2)]
    assert user.sampled_over_user_time() == timed(1, abs=0.05)


@needs_event("task-clock")
def test_a_missing_event_is_unavailable_and_the_others_are_counted(user, apps):
    user.profile(apps.split, 0.5, spec="PAPI_CA_SNP,task-clock")
    assert user.value("select sampled_event from runs") == "task-clock"
    assert user.sql("select event, value, status from counters order by 1") == [
        ("casnp", None, "unavailable"),
        ("task-clock", timed(0.5e9, rel=0.2), "counted"),
    ]
    assert "casnp could not be sampled, so task-clock was" in user.perflow("report").stdout


@needs_event("task-clock")
@pytest.mark.parametrize(
    ("spec", "variable", "hz"), [("", "", 1000), ("", "200", 200), ("freq=4000", "200", 4000)]
)
def test_the_rate_is_the_one_asked_for(user, apps, spec, variable, hz):
    user.profile(apps.split, 0.8, spec=spec, env={"PERFLOW_SAMPLING_FREQ": variable})
    assert user.value("select samples / (user_s + system_s) from processes") == timed(hz, rel=0.15)
    assert user.value("select sample_hz from runs") == timed(hz, rel=0.1)
    assert user.sampled_over_user_time() == timed(1, abs=0.05)
    assert user.value("select requested_hz from runs") == hz


@pytest.mark.parametrize("denied", [False, True])
def test_system_time_is_not_sampled_as_user_time(user, apps, denied):
    launcher = [apps.deny_perf] if denied else []
    user.execute(*launcher, "perflow", "run", "--", apps.lives, "half_in_kernel")
    assert user.self_seconds()["in_parent"] == timed(1, rel=0.15)
    assert user.value("select cpu_s from runs") == timed(1, rel=0.15)
    assert user.value("select system_s from ranks") == timed(1, rel=0.2)


@needs_event("page-faults")
def test_an_event_that_does_not_follow_time_leaves_seconds_right(user, apps):
    user.profile(apps.lives, "faults", spec="page-faults")
    assert user.value("select sampled_event from runs") == "page-faults"
    assert user.row("select value, status from counters") == (approx(50_000, rel=0.02), "counted")
    faults = dict(user.sql("select function, self_value from function_events"))
    assert faults["touch_pages"] == approx(50_000, rel=0.05)
    # The kernel's ticks may book a tenth of its half second as system time.
    user_s = user.value("select user_s from ranks")
    assert user_s > 0.3
    assert user.self_seconds()["in_parent"] == timed(min(0.5, user_s), rel=0.1)


@needs_event("task-clock")
def test_counted_events_go_to_the_stacks_that_they_happened_in(user, apps):
    user.profile(apps.split, 1, spec="cpu-clock,task-clock")
    query = "select function, self_value from function_events where event = 'task-clock'"
    nanoseconds = dict(user.sql(query))
    assert nanoseconds["three_quarters"] / nanoseconds["one_quarter"] == timed(3, rel=0.2)
    assert user.value("select sum(value) from stack_events where event = 'task-clock'") == timed(
        user.value("select value from counters where event = 'task-clock'"), rel=0.02
    )


@needs_event("task-clock")
def test_threads_shorter_than_a_period_get_their_share(user, apps):
    spent = float(user.profile(apps.lives, "brief_threads", 3000).stdout)
    assert user.self_seconds()["brief"] == timed(spent, rel=0.15)
    assert user.value("select count(*) from threads") == 3001


@needs_event("task-clock")
def test_the_timer_stands_in_only_while_threads_switch_very_often(user, apps):
    user.profile(apps.lives, "shares_a_core", spec="task-clock")
    with timing():
        assert user.sql("select sampled_event from threads order by thread") == [
            ("task-clock",),
            ("cpu-timer",),
        ]
        assert user.value("select sum(samples) from stacks where frames[-1] = 'late'") > 1200
    assert user.sampled_over_user_time() == timed(1, abs=0.08)


def test_a_small_spool_lowers_the_rate_and_keeps_the_end(user, apps):
    user.profile(apps.lives, "two_phases", 2.5, 1, spec="freq=10000", env={"PERFLOW_SPOOL_KB": 128})
    seconds = user.self_seconds()
    assert (seconds["early"], seconds["late"]) == (timed(2.5, rel=0.12), timed(1, rel=0.2))
    lost, slowdown = user.row("select lost_samples, slowdown from processes")
    assert lost == 0
    if can_count("task-clock"):
        assert slowdown >= 6
        assert "the rate fell" in user.perflow("report").stdout


@needs_event("task-clock")
def test_at_a_very_low_rate_the_last_sample_is_still_recent(user, apps):
    # So many threads' worth of samples that the rate falls below that of the signals.
    user.profile(apps.split, 3, 2, spec="freq=10000", env={"PERFLOW_SPOOL_KB": 128})
    assert user.sampled_over_user_time() == timed(1, abs=0.12)
    assert (
        user.value("select max(time_s) from timeline")
        > user.value("select elapsed_s from runs") - 1
    )


def test_the_timeline_has_each_phase_at_its_time(user, apps):
    user.profile(apps.lives, "two_phases", 0.4, 0.4)
    query = "select min(time_s), max(time_s) from timeline where function = ?"
    early, late = user.row(query, "early"), user.row(query, "late")
    assert early[0] < early[1] <= late[0] < late[1] <= user.value("select elapsed_s from runs")
    assert user.value("select sum(cpu_s) from timeline") == approx(
        user.value("select cpu_s from runs")
    )


def test_memory_over_time_shows_when_it_grew(user, apps):
    user.profile(apps.lives, "grows", 10, 8)
    readings = user.sql(
        "select resident_bytes / 2**20, virtual_bytes / 2**20 from memory order by time_s"
    )
    resident = [each for each, _ in readings]
    assert resident[0] < 5
    assert resident[-1] == approx(82, abs=4)
    with timing():
        assert len({round(each / 10) for each in resident}) >= 6
    grown = user.row("select grown_from_s, grown_bytes / 2**20 from processes")
    assert grown == (timed(0.3, abs=0.15), timed(80, abs=11))
    assert all(mapped > held for held, mapped in readings)


def test_peak_memory_is_each_image_s_own(user, apps):
    user.profile("sh", "-c", f"{apps.lives} holds_memory 200; {apps.lives} holds_memory 20")
    query = (
        "select max_rss_bytes / 2**20 from processes where exe like '%lives' order by started_at"
    )
    assert user.sql(query) == [(approx(202, abs=5),), (approx(22, abs=5),)]
    assert user.value("select peak_memory_bytes / 2**20 from hosts") == approx(205, abs=10)
