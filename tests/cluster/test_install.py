"""Installing as users and administrators do, and the sandbox's own promises."""

import contextlib
import os
import signal
import tempfile
from pathlib import Path

import pytest

from harness.apps import ROOT, compile_app, need
from harness.site import stranger
from harness.user import User
from perflow.grammar import parse_config


def processes_of(marker):
    """Those whose environment, command line or directory names the sandbox's folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            text = (process / "environ").read_bytes() + (process / "cmdline").read_bytes()
            if bytes(marker) in text + bytes((process / "cwd").readlink()):
                found.append(process.name)
    return found


def test_an_installation_runs_the_main_job_for_a_user_who_is_not_root(public, from_git):
    installed = from_git
    user = (
        stranger(public, "nobody")
        if os.geteuid() == 0
        else User(Path(tempfile.mkdtemp(dir=public)))
    )
    user.environment["PATH"] = f"{installed}/bin:/usr/bin:/bin"
    compile_app(ROOT / "examples/mpi_work.c", user.folder / "app", "-lm", compiler="mpicc.openmpi")
    assert user.perflow("path", "runtime").stdout.startswith(str(installed))
    job = "srun", "-N2", "--perflow=cycles,l1dcm", "./app", 10
    assert user.perflow("sandbox", "--", *job).stdout.startswith("2 ranks, 10 rounds")
    assert "published 1 run" in user.perflow("process").stderr
    assert "multiply_matrices" in user.perflow("report").stdout


def test_the_sandbox_ends_its_jobs_keeps_their_runs_and_leaves_nothing(user, apps):
    need("srun")
    script = f"""dirname $SLURM_CONF
        setsid -f sleep 600
        sbatch -N3 --perflow -o log --wrap 'srun {apps.lives} dies' >/dev/null
        until [ "$(grep -sc working log)" = 3 ]; do sleep 0.1; done
        exit 7"""
    result = user.perflow("sandbox", "--nodes", 3, "--", "sh", "-c", script, code=7)
    folder = Path(result.stdout.strip())
    assert "cancelling the jobs" in result.stderr
    assert not folder.exists()
    assert processes_of(folder) == []
    assert user.row("select nodes_reported, state from runs where step_id = '0'") == (
        3,
        "CANCELLED",
    )


def test_a_terminated_sandbox_leaves_nothing(user):
    need("srun")
    with user.start(
        "perflow", "sandbox", "sh", "-c", "dirname $SLURM_CONF; exec sleep 600"
    ) as process:
        folder = Path(process.stdout.readline().strip())
        assert len(processes_of(folder)) >= 4
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert processes_of(folder) == []


def test_a_job_id_that_comes_again_is_another_run(user):
    need("srun")
    for program in ("true", "false"):
        user.perflow("sandbox", "--nodes", 1, "srun", "--perflow", program, code=None)
    assert user.sql("select job_id from jobs") == [(1,), (1,)]
    result = user.perflow("report", 1)
    assert result.stdout.startswith("false ")
    assert "2 jobs have had the id 1" in result.stderr


def test_site_install_keeps_what_the_administrator_wrote(user):
    need("srun")
    prefix = user.folder / "site"
    config, plugstack = prefix / "etc/perflow.conf", prefix / "etc/plugstack.conf"
    plugstack.parent.mkdir(parents=True)
    plugstack.write_text("required other.so\n")
    user.perflow("site", "install", "--prefix", "site", "--store", "a store")
    config.write_text(config.read_text() + "spool_mb = 7\n")
    first = plugstack.read_text()
    assert f"include {plugstack}" in user.perflow("site", "install", "--prefix", prefix).stdout

    assert plugstack.read_text() == first
    other, _, ours = first.splitlines()
    plugin = prefix / "lib/perflow/spank_perflow.so"
    assert (other, ours) == ("required other.so", f"optional {plugin} config={config}")
    settings = parse_config(config)
    assert (settings["store"], settings["spool_mb"]) == (f"{user.folder}/a store", "7")
    assert (user.folder / "a store").stat().st_mode & 0o7777 == 0o1777
    assert plugin.read_bytes()[:4] == Path(settings["runtime"]).read_bytes()[:4] == b"\x7fELF"
    assert user.execute(prefix / "lib/perflow/bin/perflow", "--version").stdout.startswith(
        "perflow "
    )


@pytest.mark.parametrize(
    ("arguments", "variables", "code", "said"),
    [
        (["--prefix", "a b"], {}, 2, "without spaces"),
        (["--prefix", "p", "--slurm-prefix", "tmp"], {}, 1, "there is no srun"),
        (["--prefix", "p"], {"CC": "no-such-cc"}, 1, "Install gcc"),
    ],
)
def test_site_install_refuses(user, arguments, variables, code, said):
    need("srun")
    assert said in user.perflow("site", "install", *arguments, env=variables, code=code).stderr
    assert not (user.folder / arguments[1]).exists()
