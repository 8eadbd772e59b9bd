"""Mixed steps of several users in auto, in waves, each under a fault. scripts/soak runs 500."""

import itertools
import math
import os
import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

from harness.observer import observers_of
from harness.site import ask
from harness.user import wait_until

USERS = ("nobody", "daemon", "bin")


def kinds(site, apps):
    """Each one's command, exit code, output, and number of runs."""
    split, guests = site.share(apps.split), site.share(apps.guests)
    static = site.share(apps.build("static", "split.c", "-static"))
    script = "sbatch", "--wait", "--quiet", "-o", "/dev/null", "--wrap"
    return [
        (["srun", "true"], 0, "", 1),
        (["srun", "sh", "-c", "echo out; exit 3"], 3, "out\n", 1),
        (["srun", "-N2", split, 0.1], 0, "done\n" * 2, 1),
        (["srun", "sh", "-c", "kill -SEGV $$"], 139, "", 1),
        (["srun", static, 0.05], 0, "done\n", 1),
        (["srun", guests, "storm", 40], 0, "40\n", 1),
        (["srun", "--perflow=off", "false"], 1, "", 0),
        ([*script, f"srun {split} 0.05; exit 2"], 2, "", 2),
    ]


def faults(site, installed):
    """Each one's block, and whether the steps under it have runs."""
    dying = site.store.with_name(f"{site.store.name}-python")
    limit = "$((RANDOM % 4)).$((RANDOM % 9 + 1))"
    dying.write_text(f'#!/bin/bash\nexec timeout -s KILL {limit} {installed}/bin/python "$@"\n')
    dying.chmod(0o755)

    @contextmanager
    def closed_store():
        site.store.chmod(0o3700)
        yield
        site.store.chmod(0o3777)

    @contextmanager
    def harassed_observers():
        """Each of this cluster's observers is killed or stopped at some moment."""
        is_over, chance = threading.Event(), random.Random(0)

        def harass():
            while not is_over.wait(chance.uniform(0.01, 0.1)):
                for pid in observers_of(site.root.spool):
                    with suppress(ProcessLookupError):
                        os.kill(pid, chance.choice([0, signal.SIGKILL, signal.SIGSTOP]))

        (thread := threading.Thread(target=harass)).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()
        wait_until(lambda: not observers_of(site.root.spool))

    settings = site.root.site_settings
    return [
        (nullcontext, True),
        (harassed_observers, True),
        (lambda: settings(auto_spec="preload"), True),
        (lambda: settings(python=dying), True),
        (closed_store, True),
        (lambda: settings(python="/nonexistent"), True),
        (lambda: settings(min_seconds=3600), False),
        (lambda: settings(spool="/dev/null/spool"), False),
        (lambda: settings(mode="broken"), False),
    ]


def test_soak(site, apps, installed, pytestconfig):
    total = pytestconfig.getoption("soak_steps")
    chance = random.Random(total)
    users, choices = {name: site.user(name) for name in USERS}, kinds(site, apps)
    cycle = faults(site, installed)
    wave_size = min(10, math.ceil(total / len(cycle)))
    expected = Counter()

    def run(number, name, kind):
        (program, *rest), code, output, _ = kind
        result = users[name].execute(program, "-J", f"step{number}", *rest, code=code)
        assert result.stdout == output
        assert "perflow" not in result.stderr

    with site.root.site_settings(mode="auto", min_seconds=0), ThreadPoolExecutor(6) as pool:
        for first, (fault, has_runs) in zip(range(0, total, wave_size), itertools.cycle(cycle)):
            numbers = range(first, min(total, first + wave_size))
            wave = [(n, chance.choice(USERS), chance.choice(choices)) for n in numbers]
            with fault():
                list(pool.map(lambda step: run(*step), wave))
            expected.update({(name, f"step{n}"): kind[-1] * has_runs for n, name, kind in wave})

    def is_delivered():
        site.root.perflow("collect", "--all-users", code=None, timeout=1800)
        return not list(site.root.spool.glob("*/*/step.facts"))

    wait_until(is_delivered, 1800)
    site.root.perflow("process", "--all-users", timeout=1800)
    query = """select user_name, job_name, count(*) from runs
        where nodes = nodes_reported group by all"""
    found = {(name, job): int(n) for name, job, n in ask(site.user(site.STAFF), query)}
    assert found == +expected
    print(f"{total} steps, {sum(found.values())} runs")
