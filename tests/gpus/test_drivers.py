"""What is read from drivers old and new, and what is lost when one misbehaves."""

import subprocess
import time

import pytest

from harness.apps import ROOT, need
from harness.cluster import ClusterUser, sandbox
from harness.gpus import APPS, GIB, Cards, make_amd_sysfs
from harness.steal import timed, timing
from harness.user import LATEST

pytestmark = pytest.mark.undisturbed

FIGURES = "busy_fraction, peak_memory_bytes, power_w, sm_fraction, tensor_fraction"


def uuids(user):
    return [uuid for (uuid,) in user.sql(f"select uuid from gpus where {LATEST} order by gpu")]


def test_a_card_s_figures(user, cards):
    user.assert_unchanged(cards.train, "fetch=0.2", "seconds=2")
    busy, peak, power, sm, tensor = user.row(f"select {FIGURES} from gpus")
    assert (busy, sm, tensor) == tuple(timed(share, abs=0.04) for share in (0.8, 0.4, 0.2))
    assert (peak, power) == (20 * GIB, timed(250, rel=0.02))
    assert user.row("select model, memory_bytes, is_shared, is_used, gpus.ranks from gpus") == (
        ("Fake 40GB", 40 * GIB, False, True, [0])
    )
    assert user.value("select gpus.energy_j / elapsed_s from gpus, runs") == pytest.approx(power)
    assert user.sql("select distinct used_memory_bytes from gpu_usage") == [(20 * GIB,)]
    assert user.value("select count(*) from gpu_usage") in range(4, 9)  # four a second at most
    user.assert_parts_add_up()


def test_an_old_driver(user, tmp_path_factory):
    old = Cards(tmp_path_factory.mktemp("old"), "-DOLD")
    old.reset("hot")
    user.profile(old.train, env={"LD_LIBRARY_PATH": old.folder})
    expected = timed(1, abs=0.04), 20.5 * GIB, pytest.approx(250), None, None, pytest.approx(1), [0]
    assert user.row(f"select {FIGURES}, throttled_fraction, ranks from gpus") == expected


@pytest.mark.parametrize(
    ("fault", "lost"),
    [
        (["hang nvmlGpmSampleGet"], {"sm_fraction", "tensor_fraction"}),
        (["crash nvmlDeviceGetMemoryInfo_v2"], {"peak_memory_bytes"}),
        (["crash nvmlDeviceGetName", "fail nvmlDeviceGetSamples"], set()),
        (["fail nvmlDeviceGetPowerUsage", "fail nvmlDeviceGetTotalEnergyConsumption"], {"power_w"}),
    ],
)
def test_a_call_that_misbehaves_costs_only_its_figures(user, cards, fault, lost):
    cards.reset(*fault)
    user.profile(cards.train, f"seconds={3.5 if 'hang' in fault[0] else 1.2}")
    figures = dict(zip(FIGURES.split(", "), user.row(f"select {FIGURES} from gpus"), strict=True))
    with timing():
        assert {name for name, value in figures.items() if value is None} == lost
    assert user.value("select omissions from runs") == []
    assert not list(user.folder.glob("core*"))


def test_a_driver_that_hangs_as_it_starts_delays_nothing(user, cards):
    cards.reset("hang nvmlInit_v2")
    user.profile(cards.train, "seconds=0.5")
    assert (uuids(user), user.value("select samples > 0 from runs")) == ([], True)
    pollers = "grep -l perflow-gpus /proc/[0-9]*/comm | sed s/comm/environ/ | xargs -r grep -l"
    time.sleep(0.1)
    assert not user.execute("sh", "-c", f"{pollers} {user.folder}", code=None).stdout


@pytest.mark.parametrize(
    ("settings", "visible", "expected"),
    [
        ([], None, [0, 1, 2, 3]),
        ([], "3, 1,3", [3, 1]),
        ([], "GPU-2,0", [2, 0]),
        ([], "1,7,2", [1]),
        ([], "-1", []),
        ([], "", []),
        (["lost"], "1,0,2", [1, 2]),
        (["mig"], "MIG-5-fake", [5]),
        (["mig"], "2", [1]),  # as Slurm counts: the two instances, and then the next card
    ],
)
def test_only_the_visible_ones_are_polled(user, cards, settings, visible, expected):
    cards.reset(*settings)
    del user.environment["CUDA_VISIBLE_DEVICES"]
    user.profile("sleep", 0.2, env={} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert [int(uuid[4]) for uuid in uuids(user)] == expected
    assert {device for device, polls in enumerate(cards.polls()) if polls} == set(expected)


@pytest.mark.parametrize("is_hopper", [True, False])
def test_a_mig_instance_has_no_figure_of_the_whole_card_s(user, cards, is_hopper):
    cards.reset("mig", "" if is_hopper else "ampere")
    user.profile(cards.train, "gib=5", env={"CUDA_VISIBLE_DEVICES": "MIG-4-fake,MIG-5-fake"})
    query = "select busy_fraction, peak_memory_bytes, power_w, is_used from gpus order by gpu"
    assert user.sql(query) == [
        (timed(1, abs=0.04) if is_hopper else None, 5 * GIB, None, True),
        (0 if is_hopper else None, 0, None, False),
    ]
    assert ("from Hopper on" in user.perflow("report").stdout) != is_hopper


def test_a_shared_card_has_only_the_job_s_own_memory(user, cards):
    cards.reset("stranger")
    user.profile(cards.train, "gib=1")
    assert user.row("select is_shared, peak_memory_bytes from gpus") == (True, GIB)
    assert "Fake 40GB (shared)" in user.perflow("report").stdout
    assert "gpu_memory_low" not in user.findings()


def test_in_a_container_its_own_processes_are_no_strangers(user, cards):
    if subprocess.run([need("unshare"), "--pid", "--fork", "--mount-proc", "true"]).returncode:
        pytest.skip("this machine allows no pid namespace")
    cards.reset("host_pids")
    user.prefix = "unshare", "--pid", "--fork", "--mount-proc"
    user.profile(cards.train, "before=0.1")
    query = "select is_shared, is_used, ranks, peak_memory_bytes from gpus"
    assert user.row(query) == (False, True, None, 20 * GIB)


def test_without_a_gpu_nothing_is_said_of_them(user, apps):
    del user.environment["LD_LIBRARY_PATH"]
    user.profile(apps.crowd, 1, 0.3, env={"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": ""})
    for command in (["report"], ["efficiency", "last"], ["digest"], ["history", "crowd"]):
        assert "GPU" not in user.perflow(*command).stdout


def test_amd_s_cards_under_slurm(user):
    if subprocess.run([need("unshare"), "--mount", "true"]).returncode:
        pytest.skip("this machine allows no mount namespace")
    make_amd_sysfs(classes := user.folder / "class", [90, 35, 0])
    del user.environment["LD_LIBRARY_PATH"], user.environment["CUDA_VISIBLE_DEVICES"]
    user.prefix = (
        "unshare",
        "--mount",
        "sh",
        "-ec",
        'mount --bind "$0" /sys/class; exec "$@"',
        classes,
    )
    own = f"{classes}/kfd/kfd/proc/$$"
    with sandbox(user, "perflow", "--gpus=3", "--nodes=1") as environment:
        cluster = ClusterUser(user.folder, environment)
        cluster.submit("sleep 60", "--gres=gpu:1")
        script = f"mkdir {own}; echo {GIB} > {own}/vram_1002; echo 0 > {own}/vram_1003; sleep 1.5"
        cluster.srun("--perflow", "--gres=gpu:2", "sh", "-c", script)
        cluster.leave_idle()
    query = (
        "select uuid, model, busy_fraction, peak_memory_bytes, power_w, ranks from gpus order by 1"
    )
    assert cluster.sql(query) == [
        ("GPU-abc2", "Instinct Fake", pytest.approx(0.35), 16 * GIB, pytest.approx(300), [0]),
        ("GPU-abc3", "Instinct Fake", 0, 16 * GIB, pytest.approx(300), []),
    ]
    assert "gpu_partly_used" in cluster.findings()


@pytest.mark.parametrize(
    ("numbers", "minors", "expected"), [("0,1", "3", "2 3"), ("0", "c", "0"), ("3", "c", "")]
)
def test_the_files_that_its_tasks_may_open_overrule_slurm_s_numbers(
    user, apps, numbers, minors, expected
):
    """The fake cards' files are in the opposite order."""
    parts = "observer/gpus/choice.c", "observer/gpus/nvidia.c", "runtime/base/text.c"
    flags = f"-I{ROOT}/observer", f"-I{ROOT}/runtime", *(ROOT / part for part in parts), "-ldl"
    settings = {"CUDA_VISIBLE_DEVICES": numbers, "PERFLOW_GPU_MINORS": minors}
    chosen = user.execute(apps.build("choose", f"{APPS}/choose.c", *flags), env=settings)
    assert chosen.stdout.strip() == expected
