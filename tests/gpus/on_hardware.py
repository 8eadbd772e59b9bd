"""What the fakes cannot show. scripts/check-gpu runs it, and it exits 1 if a target is missed."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from statistics import fmean, stdev

WORKLOAD = sys.executable, str(Path(__file__).with_name("apps") / "torch_workload.py")


def run(*command):
    return subprocess.check_output([*map(str, command)], text=True)


def last_run(query):
    latest = "(SELECT arg_max(run_id, started_at) FROM runs)"
    return json.loads(run("perflow", "sql", "--format=json", f"{query} WHERE run_id = {latest}"))


def unix_time(instant):
    return datetime.strptime(instant, "%Y/%m/%d %H:%M:%S.%f").timestamp()


def judge(name, holds, figures):
    print(f"{'ok    ' if holds else 'MISSED'} {name}: {figures}", flush=True)
    return holds


def against_nvidia_smi(uuid, seconds):
    query = "--query-gpu=timestamp,utilization.gpu,memory.used", "--format=csv,noheader,nounits"
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(["nvidia-smi", "-i", uuid, *query, "-lms", "200"], stdout=log) as smi:
            try:
                run("perflow", "run", "--", *WORKLOAD, "paused", seconds)
            finally:
                smi.terminate()
        log.seek(0)
        rows = [line.split(",") for line in log if line.endswith("\n")]
    (span,) = last_run("SELECT epoch(started_at) AS start_s, elapsed_s FROM runs")
    readings = [
        (float(busy), float(mib))
        for instant, busy, mib in rows
        if 0 <= unix_time(instant) - span["start_s"] <= span["elapsed_s"]
    ]
    (gpu,) = last_run("FROM gpus")
    ours, theirs = 100 * (gpu["busy_fraction"] or 0), fmean(busy for busy, _ in readings)
    yield judge("busy share", abs(ours - theirs) <= 5, f"{ours:.1f} %, nvidia-smi {theirs:.1f} %")
    ours, theirs = (gpu["peak_memory_bytes"] or 0) / 2**20, max(mib for _, mib in readings)
    is_near = abs(ours - theirs) <= 0.02 * theirs
    yield judge("memory", is_near, f"{ours:.0f} MiB, nvidia-smi {theirs:.0f} MiB")
    (verdict,) = last_run("FROM verdicts")
    busy_s = (gpu["busy_fraction"] or 0) * verdict["elapsed_s"]
    is_near = abs(verdict["gpu_s"] - busy_s) <= 0.2 * busy_s
    yield judge("waiting", is_near, f"{verdict['gpu_s']:.1f} s, for {busy_s:.1f} s of kernels")


def slow_loader(seconds):
    run("perflow", "run", "--", *WORKLOAD, "loader", seconds)
    found = [f for f in last_run("FROM findings") if f["kind"] == "gpu_starved"]
    message = found[0]["message"] if found else "no finding"
    return judge("slow loader", "the data loader in decode" in message, message)


def overhead(spec, seconds, pairs):
    """The workload counts its own steps, so starting Python is on neither side."""
    plain, ratios = (*WORKLOAD, "steady", seconds), []
    for pair in range(pairs):
        commands = [plain, ("perflow", "run", "-e", spec, "--", *plain)]
        order = -1 if pair % 2 else 1  # so that a card that warms up favours neither
        without, profiled = [float(run(*command)) for command in commands[::order]][::order]
        ratios.append(100 * (without / profiled - 1))
    error = 2 * stdev(ratios) / len(ratios) ** 0.5
    return judge(f"overhead of {spec}", fmean(ratios) < 0.5, f"{fmean(ratios):.2f} ± {error:.2f} %")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="of the longer workloads")
    parser.add_argument("--pairs", type=int, default=6, help="of runs, for each overhead")
    options = parser.parse_args()
    try:
        listed = run("nvidia-smi", "--query-gpu=uuid,name,driver_version", "--format=csv,noheader")
        run(sys.executable, "-c", "import torch; assert torch.cuda.is_available()")
        run("perflow", "--version")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"This needs nvidia-smi, perflow, and a PyTorch that finds a GPU: {error}")
    print(card := listed.splitlines()[0])
    with tempfile.TemporaryDirectory() as store:
        uuid = card.partition(",")[0]
        os.environ.update(PERFLOW_STORE=store, CUDA_VISIBLE_DEVICES=uuid)
        results = [*against_nvidia_smi(uuid, options.seconds), slow_loader(options.seconds)]
        for spec in ("nopreload,freq=100", "preload"):
            results.append(overhead(spec, options.seconds / 6, max(2, options.pairs)))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
