"""GPUs as Slurm's resources: each finding, and each command that shows them."""

import json
import sys

import pytest

from harness.apps import ROOT
from harness.browser import chromium, frames, opened, traces
from harness.gpus import GIB
from harness.steal import timed, timing
from harness.user import LATEST, needs_event, needs_two_cpus, wait_until

pytestmark = [pytest.mark.undisturbed, needs_two_cpus, needs_event("task-clock")]

# srun's options, the program's and the driver's settings; and the finding's kind and words.
TICKETS = {
    "healthy": ("", "", "capped", None, None),
    "healthy ranks": ("--gres=gpu:2 -n2", "device=-1", "", None, None),
    "unused": ("", "seconds=0 before=1.5", "", "gpu_unused", "train never used its GPU"),
    "one of four": ("--gres=gpu:4", "", "", "gpu_partly_used", "only 1 of its 4 GPUs"),
    "crowded": ("--gres=gpu:2 -n2", "gib=10", "", "gpu_crowded", "Tasks 0-1 are crowded on one"),
    "function": ("", "augment=0.7 seconds=2", "", "gpu_starved", "waiting for augment"),
    "function, asleep": ("", "augment=0.7 seconds=2", "blocking", "gpu_starved", "for augment"),
    "sleep": ("", "fetch=0.7 seconds=2", "", "gpu_starved", "waiting for fetch"),
    "start": ("", "before=1.5 seconds=1", "", "gpu_late_start", "waiting for build_index"),
    "end": ("", "after=1.7 seconds=1", "", "gpu_early_end", "waiting for write_results"),
    "full": ("", "gib=38", "", "gpu_memory_full", "38.0 GiB of 40.0 GiB"),
    "small": ("", "gib=2", "", "gpu_memory_low", "2.00 GiB of 40.0 GiB"),
    "hot": ("", "", "hot", "gpu_throttled", "GPU 0 of n1 was throttled"),
}


def srun(cluster, *arguments):
    return cluster.srun("--perflow", "-N1", "--gres=gpu:1", *arguments)


def first_finding(cluster):
    query = f"select kind, message, cost_s, gpu_hours from findings where {LATEST} order by 3 desc"
    return next(iter(cluster.sql(query)), (None, "", 0, 0))


@pytest.mark.parametrize("ticket", TICKETS)
def test_a_ticket(cluster, cards, ticket):
    options, arguments, setting, expected, words = TICKETS[ticket]
    cards.reset(setting)
    srun(cluster, *options.split(), cards.train, *arguments.split())
    kind, message, cost_s, gpu_hours = first_finding(cluster)
    with timing():
        assert (kind, (words or "") in message) == (expected, True), message
    assert (gpus := cluster.value("select count(*) from gpus"))
    assert gpu_hours * 3600 == pytest.approx(cost_s * gpus)


@pytest.mark.parametrize(
    ("kind", "words"), [("loader", "the data loader in decode"), ("io", "I/O in read_shard")]
)
def test_a_script_that_waits_for_its_data(cluster, cards, kind, words):
    package = cluster.folder / "site-packages/torch"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("def _worker_loop(load, out):\n  while 1: out.put(load())")
    command = sys.executable, "-S", ROOT / "tests/gpus/apps/train.py", cards.runtime, kind
    srun(cluster, "env", f"PYTHONPATH={package.parent}", *command)
    found, message, *_ = first_finding(cluster)
    with timing():
        assert (found, words in message) == ("gpu_starved", True), message
    idle_s = cluster.value("select sum((1 - busy_fraction) * interval_s) from gpu_usage")
    assert cluster.value("select sum(idle_s) from gpu_idle_stacks") == timed(idle_s, abs=0.05)


def test_another_job_s_gpus_are_never_polled(cluster, cards):
    other = cluster.submit("echo up; sleep 60", "--gres=gpu:2", "-w", "n1")
    wait_until(lambda: cluster.output_of(other))
    cluster.srun("--perflow", "-w", "n1", "sleep", 0.3)
    assert (cards.polls(), cluster.sql("from gpus")) == ([0] * 6, [])
    srun(cluster, "-w", "n1", "env", "CUDA_VISIBLE_DEVICES=0", "sleep", 0.3)
    assert cluster.sql("select uuid from gpus") == [("GPU-2-fake",)]
    assert [bool(polls) for polls in cards.polls()] == [False, False, True, False, False, False]


def test_a_job_cannot_have_its_own_library_loaded_outside_it(cluster, cards):
    (cluster.folder / "libnvidia-ml.so.1").write_text("no library")
    cluster.environment["LD_LIBRARY_PATH"] = str(cluster.folder)
    srun(cluster, "sleep", 0.3)
    assert cluster.sql("select model from gpus") == [("Fake 40GB",)]


def test_a_driver_that_does_not_answer_is_named(cluster, cards):
    cards.reset("fail nvmlInit_v2")
    assert srun(cluster, "sleep", 0.5).stderr == ""
    assert cluster.value("select omissions from runs") == ["gpus_unread"]
    assert "their driver did not answer" in cluster.perflow("report").stdout


def test_a_shard_is_shared(cluster, cards):
    cluster.environment["SLURM_SHARDS_ON_NODE"] = "1"
    srun(cluster, cards.train, "seconds=0.5")
    assert cluster.value("select is_shared from gpus")


def test_an_automatic_run(cluster, cards):
    with cluster.site_settings(mode="auto", min_seconds=0):
        cluster.srun("--gres=gpu:1", cards.train, "augment=0.7", "seconds=3")
        cluster.settle()
    with timing():
        assert cluster.findings()["gpu_starved"].function == "augment"


def test_tracing_of_kernels_is_refused(cluster):
    assert "every run records" in cluster.srun("--perflow=gpu", "true", code=None).stderr
    assert cluster.sql("from runs") == []


def test_a_job_s_gpus_count_once_though_its_script_and_its_step_both_see_them(cluster, cards):
    script = f"srun --gres=gpu:1 {cards.train} seconds=2; sleep 2"
    with cluster.site_settings(epilogue="yes"):
        job = cluster.sbatch(script, "--perflow", "-N1", "--gres=gpu:3")
    (result,) = json.loads(cluster.perflow("efficiency", job, "--format=json").stdout)
    assert [result[key]["gpus"] for key in ("requested", "used", "suggested")] == [3, 1, 1]
    assert result["used"]["gpu_share"] == timed(1 / 6, abs=0.03)
    assert "1 of 3 GPUs used" in cluster.output_of(job)
    assert "Lower the number in your --gres" in cluster.perflow("efficiency", job).stdout
    assert cluster.sql("from gpus where is_shared") == []
    (row,) = json.loads(cluster.perflow("sql", "--name=wasted-gpus", "--format=json").stdout)
    spent_s = [3600 * row[f"{kind}gpu_hours"] for kind in ("", "idle_", "unused_")]
    assert (row["app"], spent_s) == ("train", [timed(s, rel=0.1) for s in (12.6, 10.6, 8.4)])
    assert "Idle GPU-hours" in cluster.perflow("digest").stdout


def test_the_ranks_of_an_mpirun(cluster, cards):
    ranks = f"sh -c 'exec {cards.train} device=$OMPI_COMM_WORLD_RANK'"
    script = f"sleep 1; mpirun.openmpi --bind-to none -n 2 {ranks}"
    cluster.sbatch(script, "--perflow", "-N1", "-n2", "--gres=gpu:2")
    query = (
        "select gpus.ranks, busy_fraction from gpus join runs using (run_id) where kind = 'mpirun'"
    )
    assert sorted(cluster.sql(query)) == [([rank], timed(0.95, abs=0.1)) for rank in (0, 1)]
    assert cluster.sql("select kind from findings where starts_with(kind, 'gpu')") == []


def test_live(cluster, cards):
    cluster.submit(f"{cards.train} seconds=60", "--perflow", "--gres=gpu:1")

    def polled():
        answer = cluster.perflow("live", "--format=json", code=None).stdout
        gpus = json.loads(answer)["runs"][0]["gpus"] if answer else []
        return gpus and gpus[0]["busy_fraction"] and gpus

    (gpu,) = wait_until(polled)
    assert (gpu["busy_fraction"], gpu["used_memory_bytes"]) == (timed(1, abs=0.1), 20 * GIB)
    shown = cluster.perflow("live").stdout
    assert "waiting for a GPU, in step" in shown
    assert "20.0 GiB of 40.0 GiB" in shown


def test_the_page_draws_them_and_shows_what_ran_in_a_chosen_stretch(cluster, cards):
    srun(cluster, "--gres=gpu:2", cards.train, "before=1.5")
    cluster.perflow("report", "--html", "page.html")
    query = "select 100 * busy_fraction from gpu_usage where uuid = 'GPU-0-fake' order by time_s"
    with chromium() as browser, opened(browser, cluster.folder / "page.html") as page:
        used, unused = traces(page, "gpu-busy")
        assert used["y"] == pytest.approx([busy for (busy,) in cluster.sql(query)])
        assert (unused["name"], set(unused["y"])) == ("GPU 1 of n1", {0})
        assert "step" in frames(page)
        page.locator("#gpu-busy").scroll_into_view_if_needed()
        box = page.locator("#gpu-busy .nsewdrag").bounding_box()
        page.mouse.move(box["x"] + 0.05 * box["width"], box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.35 * box["width"], box["y"] + box["height"] / 2, steps=5)
        page.mouse.up()
        wait_until(lambda: "step" not in frames(page), 5)
        assert "build_index" in frames(page)
