"""Sums of counters, hybrid CPUs and the kernel's limit, on a PMU whose events are page faults."""

import os
import platform
import re
import subprocess

import pytest
from pytest import approx

from harness.apps import need
from harness.steal import timed
from harness.user import can_count, needs_event, needs_two_cpus

pytestmark = needs_event("page-faults")
FAULTS = 50_000


@pytest.fixture
def fake_pmu(user, apps):
    if can_count("cycles"):
        pytest.skip("this machine has a PMU, whose counts would be added")
    launcher = apps.build("fake_pmu", "fake_pmu.c", "-static")
    if user.execute(launcher, "true", code=None).returncode:
        pytest.skip("this machine allows no ptrace")
    return launcher


def mount_over(user, path, replacement):
    """For the user's commands alone, which each get a mount namespace."""
    if subprocess.run([need("unshare"), "--mount", "true"]).returncode:
        pytest.skip("this machine allows no mount namespace")
    script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    user.prefix = "unshare", "--mount", "sh", "-c", script, "-", replacement, path


def profile(user, *command, spec, family="skx"):
    user.profile(*command, "faults", spec=spec, env={"LIBPFM_FORCE_PMU": family})


def test_a_preset_is_the_weighted_sum_of_its_counters(user, apps, fake_pmu):
    profile(user, fake_pmu, apps.lives, spec="PAPI_DP_OPS,PAPI_SP_OPS,PAPI_L2_DCM,PAPI_L1_ICA")
    assert user.sql("select event, value, status, encoding from counters order by 1") == [
        (
            "dpops",
            approx((1 + 2 + 4 + 8) * FAULTS, rel=0.02),
            "counted",
            "skx: r01c7 + 2*r04c7 + 4*r10c7 + 8*r40c7",
        ),
        ("l1ica", None, "unavailable", None),
        ("l2dcm", approx(0, abs=5), "counted", "skx: r4f2e - r2424"),
        (
            "spops",
            approx((1 + 4 + 8 + 16) * FAULTS, rel=0.02),
            "counted",
            "skx: r02c7 + 4*r08c7 + 8*r20c7 + 16*r80c7",
        ),
    ]
    query = "select sum(value) from stack_events where event = 'dpops'"
    assert user.value(query) == approx(15 * FAULTS, rel=0.05)
    assert user.value("select sampled_event from runs") == "task-clock"
    said = " ".join(user.perflow("report").stdout.split())
    number, unit = re.search(r"([\d.]+) ?([kM]) FLOP/s in double precision", said).groups()
    rate = float(number) * {"k": 1e3, "M": 1e6}[unit]
    assert rate == approx(15 * FAULTS / user.value("select elapsed_s from runs"), rel=0.03)


def test_events_past_the_sixteenth_counter_are_unavailable(user, apps, fake_pmu):
    profile(user, fake_pmu, apps.lives, spec="dpops,spops,fpops,tlbdm,l2dcm,l1dcm")
    assert user.sql("select event from counters where value is null") == [("l2dcm",)]
    assert user.value("select value from counters where event = 'l1dcm'") == approx(
        FAULTS, rel=0.02
    )


def test_diff_says_when_an_event_counted_something_else(user, apps, fake_pmu):
    profile(user, fake_pmu, apps.lives, spec="tag=old,task-clock,l2dcm,l1ldm")
    profile(user, fake_pmu, apps.lives, spec="task-clock,l2dcm,l1ldm", family="spr")
    said = user.perflow("diff", "tag:old", "last").stdout
    assert [line.split(maxsplit=2)[1] for line in re.findall(r"encoding .*", said)] == ["l2dcm"]
    assert "spr: r0821" in said


@needs_two_cpus
@pytest.mark.parametrize("core", [0, 1])
def test_a_hybrid_cpu_is_counted_on_both_kinds_of_core(user, apps, fake_pmu, core):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    is_x86 = platform.machine() == "x86_64"
    names = ("cpu_core", "cpu_atom") if is_x86 else ("armv8_pmuv3_0", "armv8_pmuv3_1")
    for name, cpu in zip(names, cpus, strict=True):
        (user.folder / "pmus" / name).mkdir(parents=True)
        (user.folder / "pmus" / name / "type").write_text(f"{100 + cpu}\n")
    mount_over(user, "/sys/bus/event_source/devices", user.folder / "pmus")
    pinned = "taskset", "-c", cpus[core], fake_pmu, apps.lives
    profile(user, *pinned, spec="cycles,l1dcm", family="adl_glc")
    # Only the performance cores have the event that l1dcm means.
    assert user.sql("select event, value from counters order by 1") == [
        ("cycles", approx(FAULTS, rel=0.02)),
        ("l1dcm", None if core else approx(FAULTS, rel=0.02)),
    ]
    # The kernel tells user from system time by its ticks, so only their sum is exact.
    query = "select sum(wall_s) from wall_stacks where frames[-1] = 'in_parent'"
    assert user.value(query) == timed(0.5, rel=0.1)


# On a loaded machine, the observer's budget holds it to a still lower rate.
@pytest.mark.parametrize("spec", ["", pytest.param("nopreload", marks=pytest.mark.undisturbed)])
def test_the_rate_stays_below_the_kernel_s_limit_and_the_report_says_so(user, apps, spec):
    (user.folder / "limit").write_text("400\n")
    mount_over(user, "/proc/sys/kernel/perf_event_max_sample_rate", user.folder / "limit")
    user.profile(apps.split, 0.7, spec=spec)
    assert user.row("select sample_hz, cpu_s from runs") == (
        timed(200, rel=0.15),
        timed(0.7, rel=0.2),
    )
    assert "throttles sampling above 400 Hz" in " ".join(user.perflow("report").stdout.split())
