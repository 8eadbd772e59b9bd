"""Installing as users and administrators do, and the sandbox's own promises."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from harness.apps import ROOT, compile_app, need
from harness.cluster import ClusterUser, sandbox
from harness.user import User, needs_root
from perflow.grammar import parse_config
from perflow.site.install import is_open_to_all


@pytest.fixture(scope="module")
def public():
    """A folder that other users can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def repository(public):
    """The checkout's files as they are now, committed, and nothing that git ignores."""
    listing = [need("git"), "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    folder = public / "repository"
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)
    return folder


def pip(environment, *arguments):
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/pip", "-q", *arguments], cwd="/", check=True)


@pytest.fixture(scope="module")
def from_git(public, repository):
    pip(public / "git", "install", f"git+file://{repository}")
    return public / "git"


@pytest.fixture(scope="module")
def from_wheel(public, repository, from_git):
    """It borrows the other installation's dependencies, which take a minute to install."""
    pip(public / "wheel", "wheel", "--no-deps", "-w", public, repository)
    pip(public / "wheel", "install", "--no-deps", *public.glob("perflow-*.whl"))
    packages = Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
    (public / "wheel" / packages / "borrowed.pth").write_text(f"{from_git / packages}\n")
    return public / "wheel"


def stranger(public, name, environment=None):
    """A user who is not root, in a folder of their own."""
    if not is_open_to_all(Path(sys.executable).resolve()):
        pytest.skip("other users cannot run this Python")
    entry = pwd.getpwnam(name)
    user = ClusterUser(Path(tempfile.mkdtemp(dir=public)), environment)
    for path in (user.folder, user.folder / "tmp"):
        os.chown(path, entry.pw_uid, entry.pw_gid)
    user.environment["HOME"] = str(user.folder)
    user.identity = {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
    return user


def processes_of(marker):
    """Those whose environment, command line or directory names the sandbox's folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            text = (process / "environ").read_bytes() + (process / "cmdline").read_bytes()
            if bytes(marker) in text + bytes((process / "cwd").readlink()):
                found.append(process.name)
    return found


@pytest.mark.parametrize("way", ["from_wheel", "from_git"])
def test_an_installation_runs_the_main_job_for_a_user_who_is_not_root(request, public, way):
    installed = request.getfixturevalue(way)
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


@needs_root
def test_under_root_s_cluster_each_user_s_run_is_their_own(public, from_git):
    administrator = User(Path(tempfile.mkdtemp(dir=public)))
    administrator.folder.chmod(0o755)
    administrator.store.mkdir()
    administrator.store.chmod(0o1777)
    with sandbox(administrator, from_git / "bin/perflow") as environment:
        first, second = (stranger(public, name, environment) for name in ("nobody", "daemon"))
        for user in (first, second):
            user.store = administrator.store
            user.environment |= {
                "PERFLOW_STORE": str(user.store),
                "PATH": f"{from_git}/bin:/usr/bin",
            }
        first.srun("--perflow", "sleep", 0)
        with second.site_settings(python="/nonexistent"):
            second.srun("--perflow", "true")
        ClusterUser(administrator.folder, environment).execute(
            from_git / "bin/perflow", "collect", "--all-users"
        )

        query = "sql", "select user_name, app from runs order by 1", "--format", "csv"
        assert first.perflow(*query).stdout.split()[1:] == ["nobody,sleep"]
        assert second.perflow(*query).stdout.split()[1:] == ["daemon,true"]
        for path in administrator.store.glob("*/**/*"):
            assert path.owner() == path.relative_to(administrator.store).parts[0]
        assert "Permission denied" in second.execute("ls", second.store / "nobody", code=2).stderr
    assert administrator.value("select count(*) from runs") == 2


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
