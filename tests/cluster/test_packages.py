"""The real packages, unpacked or installed into empty roots. tests/machines has them run."""

import os
import re
import shutil
import subprocess
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.apps import ROOT, need
from harness.user import User, needs_root, wait_until
from perflow.grammar import parse_config
from perflow.site.packages.formats import Package, write_deb, write_rpm
from perflow.site.packages.linking import oldest_glibc
from perflow.site.plugin import find_slurm

PYTHON = "opt/perflow/python/bin/python3"
CONFIG = "opt/perflow/etc/perflow.conf"
AWKWARD_NAME = "a user's 100%{name} $HOME é " + "x" * 108  # too long for a socket, too


def output(*command):
    return subprocess.check_output(command, text=True)


def files_in(root):
    found = (path for path in root.rglob("*") if not path.is_dir())
    return [path for path in found if not re.search(r"dpkg|rpm", str(path.relative_to(root)))]


def make(folder, to):
    if not shutil.which("micromamba"):
        pytest.skip("conda-forge's Python is not installed")
    need("srun")
    command = "perflow", "site", "package", "--to", to, "-o", "made", "--store", "/shared/a store"
    (scratch := folder / AWKWARD_NAME).mkdir()
    # A wheel that pip kept from another build would hide a failure to build it here.
    options = {"env": {"TMPDIR": scratch, "PIP_NO_CACHE_DIR": "1"}, "umask": 0o077}
    result = User(folder).execute(*command, timeout=900, code=None, **options)
    if "micromamba failed" in result.stderr and os.uname().machine != "x86_64":
        pytest.skip("conda-forge's Python is not installed")  # a mirror may have little for Arm
    assert result.returncode == 0, result.stderr
    return folder / "made"


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    """Each package's file, and the folder that it is unpacked in."""
    folder = make(tmp_path_factory.mktemp("debs"), "deb")
    found = {path.name.split("_")[0]: (path, path.with_suffix("")) for path in folder.glob("*.deb")}
    for path, root in found.values():
        output("dpkg-deb", "-x", path, root)
    yield found
    shutil.rmtree(folder)


@pytest.mark.parametrize(("name", "most"), [("perflow-node", 200e6), ("perflow-diskless", 5e6)])
def test_sizes_dependencies_and_modes(debs, name, most):
    path, root = debs[name]
    assert sum(file.lstat().st_size for file in files_in(root)) <= most
    depends = output("dpkg-deb", "-f", path, "Depends")
    assert f"slurm-wlm-basic-plugins (>= {find_slurm().release})" in depends
    modes = {tuple(line.split()[:2]) for line in output("dpkg-deb", "-c", path).splitlines()}
    assert modes == {
        (mode, "root/root") for mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx")
    }
    assert 'store = "/shared/a store"' in (root / CONFIG).read_text()


def test_the_node_package_collects_every_source_and_serves_live(debs, cluster, apps):
    root = debs["perflow-node"][1]
    before = files_in(root)
    modules = root.glob("**/site-packages/perflow/collect/**/[!_]*.py")
    names = [
        ".".join(re.findall(r"\w+", str(path).split("site-packages")[1])[:-1]) for path in modules
    ]
    assert "perflow.collect.node" in names
    output(root / PYTHON, "-I", "-c", f"import {', '.join(names)}")
    runtime = root / "opt/perflow/lib/perflow/libperflow_mpi_sampler.so"
    with cluster.site_settings(python=root / PYTHON, runtime=runtime, epilogue="yes"):
        mpi = "-N2", "--mpi=pmix", "--perflow=io,heap,waits", apps.mpi_split(), 0.3
        assert cluster.srun(*mpi).stderr == ""
        job = cluster.sbatch("python3 -c 'sum(n * n for n in range(10**7))'", "--perflow")
        assert f"perflow report {job}" in cluster.output_of(job)
        running = cluster.submit(f"srun --perflow {apps.split} 100")
        wait_until(lambda: "three_quarters" in cluster.perflow("live", running, code=None).stdout)
    names = {name for (name,) in cluster.sql("select function from functions")}
    assert {"three_quarters", "<genexpr>"} <= names
    assert files_in(root) == before
    command = root / PYTHON, "-I", "-m", "perflow"
    with cluster.site_settings(store=cluster.store):
        cluster.leave_idle()
        assert "A step on n" in cluster.execute(*command, "site", "check", code=None).stdout
    assert "run this on a login node" in cluster.execute(*command, "report", code=1).stderr


def test_the_full_package_runs_the_commands(debs, user, apps):
    root = debs["perflow"][1]
    before = files_in(root)

    def perflow(*arguments):
        return user.execute(root / PYTHON, "-I", "-m", "perflow", *arguments)

    perflow("run", "--", need("mpirun.openmpi"), "--oversubscribe", "-n", 2, apps.mpi_split(), 0.3)
    assert "published 1 run" in perflow("process").stderr
    assert "three_quarters" in perflow("report").stdout
    perflow("report", "--html", "page.html")
    perflow("mpi", "-o", "plots")
    perflow("instrument", apps.split, "-o", "counted")
    assert "started_at" in perflow("sql", "select started_at from runs").stdout
    assert "perflow_runs" in perflow("site", "status", "--format=prometheus").stdout
    assert files_in(root) == before


def test_the_node_packages_programs_run_on_glibc_2_28(debs, user):
    root, old = debs["perflow-node"][1], ROOT / ".cache/glibc-2.28"
    assert oldest_glibc(root / "opt/perflow/python") <= "2.28"
    if not (libraries := next(old.glob("*/sysroot/lib64"), None)):
        pytest.skip("conda-forge's glibc 2.28 is not installed")
    # Nothing of this system is in there.
    inside = ["--ro-bind", libraries, "/lib64", "--symlink", "lib64", "/lib"]
    inside += ["--ro-bind", (old / "lib/libstdc++.so.6").resolve(), "/usr/lib64/libstdc++.so.6"]
    inside += ["--ro-bind", root / "opt", "/opt", "--proc", "/proc", "--dev", "/dev"]
    inside += ["--ro-bind", "/sys", "/sys", "--ro-bind", "/etc/passwd", "/etc/passwd"]
    bwrap = need("bwrap"), *inside, "--bind", user.folder, user.folder
    if "namespace" in user.execute(*bwrap, f"/{PYTHON}", "-V", code=None).stderr:
        pytest.skip("this machine allows no mount namespace")
    work = "import os; sum(n * n for n in range(10**7)); print(os.confstr('CS_GNU_LIBC_VERSION'))"
    for spec in ("io,heap", "nopreload"):
        run = f"/{PYTHON}", "-I", "-m", "perflow", "run", "-e", spec, "--", f"/{PYTHON}", "-c", work
        assert user.execute(*bwrap, *run).stdout == "glibc 2.28\n"
    assert user.sql(
        "select method, omissions = [] or omissions = ['no_perf'] from runs order by 1"
    ) == [
        ("nopreload", True),
        ("preload", True),
    ]
    assert user.value("select count(*) from functions where function = '<genexpr>'") >= 1
    loader = f"/lib64/{next(libraries.glob('ld-linux*')).name}"
    listed = user.execute(*bwrap, loader, "--list", "/opt/perflow/lib/perflow/spank_perflow.so")
    assert "not found" not in listed.stdout + listed.stderr


class Root:
    """An empty root, and the package manager's own commands for it."""

    def __init__(self, folder, to):
        self.folder = folder
        if to == "deb":
            (folder / "var/lib/dpkg").mkdir(parents=True)
            options = f"--root={folder}", f"--log={folder}/dpkg.log", "--force-script-chrootless"
            dpkg = "dpkg", *options, "--force-unsafe-io"
            self._install, self._remove, self._force = (
                (*dpkg, "-i"),
                (*dpkg, "-P"),
                "--force-depends",
            )
        else:
            rpm = need("rpm"), "--root", folder
            self._install, self._remove, self._force = (*rpm, "-U"), (*rpm, "-e"), "--nodeps"

    def install(self, path):
        output(self._install[0], self._force, *self._install[1:], path)

    def refusal(self, path):
        return subprocess.run([*self._install, path], capture_output=True, text=True).stderr

    def remove(self, name):
        output(*self._remove, name)


@needs_root
def test_the_rpm_installs_into_an_empty_root_and_leaves_it_empty(tmp_path):
    need("rpmbuild")
    (node,) = make(tmp_path, "rpm").glob("perflow-node-*.rpm")
    root = Root(tmp_path / "root", "rpm")
    assert f"slurm >= {find_slurm().release}" in root.refusal(node)
    root.install(node)
    output(root.folder / PYTHON, "-I", "-c", "import perflow.collect.node")
    assert (
        output(
            "rpm", "--root", root.folder, "-V", "--nodeps", "--nouser", "--nogroup", "perflow-node"
        )
        == ""
    )
    root.remove("perflow-node")
    assert files_in(root.folder) == []
    shutil.rmtree(tmp_path / "made")


@needs_root
@pytest.mark.parametrize(("to", "write"), [("deb", write_deb), ("rpm", write_rpm)])
def test_an_upgrade_keeps_the_sites_settings(tmp_path, to, write):
    root = Root(tmp_path / "root", to)
    package = Package(
        *("perflow-node", "Test", "1.0", "", tmp_path, Path("/opt/perflow"), Path("/", CONFIG)),
        *(["perflow-collect.timer"], ["perflow"], "2.28", "24.11", ["slurm"]),
    )
    for release in ("slurm24.11.2", "slurm25.05.1"):
        tree = tmp_path / release
        (tree / CONFIG).parent.mkdir(parents=True)
        (tree / CONFIG).write_text("# mode = request\n")
        (tree / "opt/perflow" / release).touch()
        root.install(write(replace(package, root=tree, release=release), tmp_path))
        if release.startswith("slurm24"):
            (root.folder / CONFIG).write_text("mode = auto\n")
    assert sorted(os.listdir(root.folder / "opt/perflow")) == ["etc", "slurm25.05.1"]
    assert (root.folder / CONFIG).read_text() == "mode = auto\n"


@pytest.mark.parametrize(
    ("options", "tools", "code", "said"),
    [
        (["--slurm-packages", "a\nb"], [], 2, "commas between"),
        (["--config", "bad.conf"], ["dpkg-deb", "micromamba"], 1, "bad.conf"),
        ([], ["dpkg-deb"], 1, "there is no micromamba"),
        ([], ["dpkg-deb", "micromamba"], 1, "micromamba failed"),
    ],
)
def test_what_cannot_be_packaged_is_refused(user, options, tools, code, said):
    (user.folder / "bad.conf").write_text("mode = sometimes\n")
    (folder := user.folder / "bin").mkdir()
    for name in ("srun", "strip", "tar", "cc", "as", "ld", "perflow"):
        (folder / name).symlink_to(shutil.which(name, path=user.environment["PATH"]) or need(name))
    for name in tools:
        (folder / name).symlink_to("/bin/false")
    command = "site", "package", "--to", "deb", "-o", "made", *options
    assert said in user.perflow(*command, env={"PATH": folder}, code=code).stderr
    assert not list(user.folder.glob("made/*"))


def test_the_lock_file_pins_all_that_the_project_asks_for():
    lines = (ROOT / "site-config/requirements.lock").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, project["dependencies"]):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier
    assert not {"matplotlib", "plotly"} & pins.keys()


def test_the_man_pages_have_every_command_and_setting(cluster):
    cluster.perflow("site", "install", "--prefix", "site")

    def page(name):
        options = "--warnings=w", "-M", cluster.folder / "site/share/man"
        result = cluster.execute(
            need("man"), *options, name, env={"MANWIDTH": 200, "LC_ALL": "C.UTF-8"}
        )
        assert result.stderr == ""
        return result.stdout

    commands, settings = page("perflow"), page("perflow.conf")
    for words in ("perflow report [OPTIONS] [RUN]", "perflow site package", "--staff-group GROUP"):
        assert words in commands
    for key in parse_config(None):
        assert re.search(rf"(?m)^ +{key} =", settings)
