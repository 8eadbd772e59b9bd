"""Time in which the host waits for a GPU is a part of its own, and never compute."""

import json

import pytest

from harness.apps import SOURCES
from harness.gpus import APPS
from harness.steal import timed
from harness.user import needs_event
from perflow.model.categories import category_below

pytestmark = [pytest.mark.undisturbed, needs_event("task-clock")]


@pytest.mark.parametrize("spec", ["preload", "nopreload"])
@pytest.mark.parametrize("how", ["spinning", "blocking"])
def test_a_wait_in_cuda(user, cards, spec, how):
    cards.reset(how)
    user.profile(cards.train, "augment=0.25", "seconds=2", spec=spec)
    shares = user.row("select gpu_s / elapsed_s, compute_s / elapsed_s from verdicts")
    assert shares == (timed(0.75, abs=0.1), timed(0.25, abs=0.1))
    user.assert_parts_add_up()


@pytest.mark.parametrize(
    ("device", "work"), [("pthread", "kernel"), ("basic", "kernel"), ("pthread", "event")]
)
def test_a_wait_for_a_real_opencl_device(user, apps, device, work):
    program = apps.build("opencl", f"{APPS}/opencl.c", f"-I{SOURCES}", "-lOpenCL")
    settings = {"POCL_DEVICES": device, "POCL_CACHE_DIR": apps.folder, "CUDA_VISIBLE_DEVICES": ""}
    if user.execute(program, "kernel", env=settings, code=None).returncode:  # it fills the cache
        pytest.skip("PoCL is not installed")
    user.profile(program, work, env=settings)
    gpu_s, compute_s = user.row("select gpu_s, compute_s from verdicts")
    assert (gpu_s, compute_s) == (timed(1, abs=0.15), timed(0.6, abs=0.2))
    assert user.findings() == {}
    assert "waiting for a GPU" in user.perflow("report").stdout


@pytest.mark.parametrize(
    ("functions", "category"),
    [
        ("cuCtxSynchronize cuStreamSynchronize_ptsz cuMemcpyDtoH_v2 cudaEventQuery", "gpu"),
        ("cudaMemcpyAsync hipDeviceSynchronize hipMemcpyWithStream hsa_signal_wait_relaxed", "gpu"),
        ("ncclGroupEnd pncclAllReduce clWaitForEvents clEnqueueReadBuffer", "gpu"),
        ("ncclProxyProgress(void*)", "spin"),
        ("cudaLaunchKernel cudaMalloc cumsum clFinished", "compute"),
    ],
)
def test_each_library_s_waits_are_known_by_name(functions, category):
    for function in functions.split():
        assert category_below("compute", function, "libany.so") == category


def test_diff_and_history_say_what_changed_on_the_gpu(user, cards):
    user.profile(cards.train, "seconds=1", "augment=0.4")
    user.profile(cards.train, "seconds=2")
    result = json.loads(user.perflow("diff", "last~1", "last", "--format=json").stdout)
    cause = result["causes"][0]
    assert (cause["kind"], cause["function"], cause["delta_s"]) == (
        "gpu",
        "step",
        timed(1.4, abs=0.15),
    )
    assert ("gpu", "time busy") in [
        (change["kind"], change["name"]) for change in result["changes"]
    ]
    assert "GPUS BUSY" in user.perflow("history", "train").stdout


@pytest.mark.parametrize("how", ["spinning", "blocking"])
def test_a_job_that_is_killed_while_its_gpu_works_did_not_hang(user, cards, how):
    cards.reset(how)
    user.profile("timeout", 3, cards.train, "seconds=60", code=124)
    assert user.findings() == {}
