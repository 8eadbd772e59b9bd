"""Hardware overflow sampling and the aarch64 unwinder, under a real kernel in QEMU."""

import pytest
from pytest import approx

from harness.guest import run_in_guest
from perflow.collect.node import collect_step
from perflow.collect.step import FACTS, Step, write_entries

PROGRAMS = {
    "split": ["split.c"],
    "frames": ["frames.c", "-mbranch-protection=standard"],
    "frames_fp": ["frames.c", "-fno-omit-frame-pointer"],
    "lives": ["lives.c"],
    "signal_stacks": ["signal_stacks.c"],
    "skid": ["skid.c"],
    "confined": ["confined.c"],
    "waits": ["waits.c"],
}
# The CPU has six counters beside that of cycles. Raw 8 is instructions, and raw 0x11 is cycles;
# a bit that the kernel ignores makes each a distinct event.
TOO_MANY = "cycles,instructions," + ",".join(f"r{n}0000008" for n in range(1, 7))
COMMANDS = {
    "cycles": ("cycles,instructions,l1dcm", "split 1 2"),
    "slow": ("PAPI_TOT_CYC,freq=200", "split 0.6"),
    "instructions": ("instructions,cycles,freq=100", "split 1.5"),
    "multiplexed": (TOO_MANY, "split 1"),
    "deep": ("cycles", "frames recursion 200"),
    "shapes": ("cycles", "frames shapes"),
    "signal": ("cycles", "frames in_handler alternate"),
    "vdso": ("cycles", "frames read_clock"),
    "garbage": ("cycles", "frames garbage"),
    "fp": ("cycles,unwind=fp", "frames_fp recursion 5"),
    "family": ("cycles", "lives family"),
    "observed": ("nopreload,cycles,instructions,freq=200", "split 1"),
    "observed sleep": ("nopreload,task-clock,freq=50", "waits sleep 0.5"),
    "observed lock": ("nopreload,task-clock,freq=50", "waits lock 0.5"),
    # These check themselves, and `run_in_guest` fails unless each exits with 0.
    "small signal stack": ("cycles", "signal_stacks small"),
    "nested handlers": ("cycles", "signal_stacks one_handler_in_another"),
    "registers": ("cycles", "signal_stacks registers thread"),
    "skid": ("cycles", "skid sample"),
    "seccomp": ("cycles", "confined allow_list"),
}


@pytest.fixture(scope="module")
def spools(tmp_path_factory):
    folders = run_in_guest(tmp_path_factory.mktemp("guest"), PROGRAMS, list(COMMANDS.values()))
    return dict(zip(COMMANDS, folders, strict=True))


@pytest.fixture
def imported(user, spools):
    return lambda name: user.perflow("import", spools[name])


def test_a_known_split_by_cycle_overflow(user, imported):
    imported("cycles")
    assert user.value("select sampled_event from runs") == "cycles"
    assert user.splits("thread") == [(0, approx(75, abs=3)), (1, approx(75, abs=3))]
    assert user.sampled_over_user_time() == approx(1, abs=0.05)
    assert user.complete_share() > 0.995


def test_the_other_events_are_counted_by_function(user, imported):
    imported("cycles")
    # The emulated CPU runs one instruction a cycle, at 1 GHz, and has no cache events.
    assert user.sql("select event, value, status from counters order by 1") == [
        ("cycles", approx(2e9, rel=0.05), "counted"),
        ("instructions", approx(2e9, rel=0.05), "counted"),
        ("l1dcm", None, "unavailable"),
    ]
    query = "select event, self_value from function_events where function = 'three_quarters'"
    assert dict(user.sql(query)) == {
        "cycles": approx(1.5e9, rel=0.06),
        "instructions": approx(1.5e9, rel=0.06),
    }
    report = user.perflow("report").stdout
    assert "IPC 1.00" in report
    assert "l1dcm: unavailable" in report


@pytest.mark.parametrize(("name", "hz"), [("cycles", 1000), ("slow", 200)])
def test_the_rate_holds_though_the_first_guess_of_the_period_is_twice_too_long(
    user, imported, name, hz
):
    imported(name)
    assert user.value("select samples / user_s from processes") == approx(hz, rel=0.08)


def test_sampling_on_instructions(user, imported):
    imported("instructions")
    assert user.value("select sampled_event from runs") == "instructions"
    counts = dict(
        user.sql("select function, self_value from function_events where event = 'instructions'")
    )
    assert counts["three_quarters"] / sum(counts.values()) == approx(0.75, abs=0.08)
    (node,) = user.own.glob("nodes/*/*.parquet")
    samples = "select unnest(sample, recursive := true) from read_parquet(?)"
    overflows = user.value(f"select count(*) from ({samples}) where samples = 0", str(node))
    assert overflows == approx(150, rel=0.15)
    # Seconds are not checked: QEMU notices this overflow late, at the clock's own interrupt, and
    # the two signals merge. The test of sampling on page faults checks them.


def test_multiplexed_counts_are_scaled_and_marked(user, imported):
    imported("multiplexed")
    counters = user.sql("select value, status from counters")
    assert counters == [(approx(1e9, rel=0.06), "scaled")] * 8
    assert user.sampled_over_user_time() == approx(1, abs=0.08)
    assert user.splits() == [(approx(75, abs=4),)]
    assert "(scaled)" in user.perflow("report").stdout


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("deep", ["main", "recursion", *["descend"] * 200, "leaf"]),
        ("shapes", ["main", "shapes", "odd_register", "huge_frame", "realigned", "leaf"]),
        ("fp", ["main", "recursion", *["descend"] * 5, "leaf"]),
    ],
)
def test_stacks(user, imported, name, frames):
    imported(name)
    assert user.stacks_of("leaf") == [frames]
    assert user.complete_share() > 0.98


def test_a_signal_frame(user, imported):
    imported("signal")
    (frames,) = user.stacks_of("leaf")
    assert frames[:3] + frames[4:] == ["main", "in_handler", "interrupted", "on_alarm", "leaf"]


def test_the_vdso(user, imported):
    imported("vdso")
    stacks = user.sql("select frames from stacks where modules[-1] = '[vdso]'")
    assert stacks
    assert all("main" in frames for (frames,) in stacks)


def test_garbage_in_the_frame_pointer(user, imported):
    imported("garbage")
    assert user.self_seconds()["lying"] == approx(user.value("select user_s from ranks"), rel=0.1)


def test_through_fork_and_exec(user, imported):
    imported("family")
    query = """select arg_max(frames[-1], cpu_s), sum(cpu_s) / max(user_s)
        from stacks join processes using (process_id) group by process_id order by process_id"""
    names = "in_parent", "in_child", "after_exec", "after_exec"
    # The kernel tells user from system time by its ticks, of which each has only 50 to 75.
    assert user.sql(query) == [(name, approx(1, abs=0.2)) for name in names]


@pytest.mark.parametrize("name", ["small signal stack", "nested handlers", "registers"])
def test_a_program_with_signal_stacks_is_sampled(user, imported, name):
    imported(name)
    assert user.self_seconds()["work"] > 0.1


def test_the_runtime_steps_aside_for_a_seccomp_filter(user, imported):
    imported("seccomp")
    assert user.value("select omissions from runs") == ["seccomp"]


@pytest.fixture
def observed(user, spools):
    def collect(name):
        facts = {"spec": COMMANDS[name][0], "PERFLOW_STORE": user.store, "binaries_mb": 100}
        write_entries(spools[name] / FACTS, facts.items())
        collect_step(Step.read(spools[name]))

    return collect


def test_the_observer_samples_and_counts(user, observed):
    observed("observed")
    assert user.splits() == [(approx(75, abs=8),)]
    assert user.complete_share() > 0.99
    counts = dict(user.sql("select event, value from counters"))
    assert counts == {"cycles": approx(1e9, rel=0.1), "instructions": approx(1e9, rel=0.1)}
    query = """select self_value from function_events
        where function = 'three_quarters' and event = 'cycles'"""
    assert user.value(query) == approx(0.75e9, rel=0.2)


@pytest.mark.parametrize(("name", "wait"), [("observed sleep", "timer"), ("observed lock", "lock")])
def test_the_observer_unwinds_a_sleeping_thread_without_its_link_register(
    user, observed, name, wait
):
    observed(name)
    frames = user.value("select arg_max(frames, wall_s) from wall_stacks where wait = ?", wait)
    assert (frames[0], "planted" in frames) == ("_start", True)
