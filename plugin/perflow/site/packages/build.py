"""Lays out a package for each kind of host, and has them written."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from perflow.site import install
from perflow.site.packages.formats import Package, write_deb, write_rpm
from perflow.site.packages.linking import oldest_glibc
from perflow.site.packages.python import PROGRAM, copy_python, fetch_python
from perflow.site.packages.tools import require, run_tool
from perflow.site.plugin import Slurm
from perflow.version import VERSION

logger = logging.getLogger(__name__)

PREFIX = Path("/opt/perflow")
_PYTHON = PREFIX / "python"
_FULL, _NODE, _DISKLESS = "perflow", "perflow-node", "perflow-diskless"
_SUMMARIES = {
    _NODE: "Profiler for Slurm clusters, for compute nodes",
    _DISKLESS: "Profiler for Slurm clusters, for compute nodes that collect from shared storage",
    _FULL: "Profiler for Slurm clusters, for login nodes",
}
_WRITERS = {"deb": ("dpkg-deb", write_deb), "rpm": ("rpmbuild", write_rpm)}
_SLURM_PACKAGES = {
    "deb": ["slurm-wlm-basic-plugins", "slurm-smd"],  # Debian's, and SchedMD's
    "rpm": ["slurm", "slurm-ohpc"],
}


@dataclass(frozen=True)
class Order:
    to: str  # deb or rpm
    slurm: Slurm
    slurm_packages: list[str] | None  # None for the usual ones
    build: int
    config: Path | None
    store: Path | None
    staff_group: str | None
    shared_python: Path
    manual: Mapping[str, str]


@dataclass(frozen=True)
class Made:
    path: Path
    installed_bytes: int
    summary: str
    glibc: str


def _config_text(order: Order) -> str:
    chosen: dict[str, object] = {"python": _PYTHON / PROGRAM}
    chosen |= {"store": order.store, "staff_group": order.staff_group}
    # The nodes may have Slurm elsewhere than this host does.
    if not (order.config and re.search(r"(?mi)^\s*slurm_bin\s*=", install.read_text(order.config))):
        chosen["slurm_bin"] = order.slurm.bin
    return install.config_text(order.config, PREFIX, chosen)


def _in(root: Path, path: Path | str) -> Path:
    return root / Path(path).relative_to("/")


def _put_common_files(root: Path, order: Order, config_text: str) -> None:
    python = str(_PYTHON / PROGRAM)
    install.put_files(root, PREFIX, order.slurm, python, config_text, order.manual)
    for ours, systems in (
        (install.UNITS, "/usr/lib/systemd/system"),
        (install.MANUAL, "/usr/share/man"),
    ):
        _in(root, systems).parent.mkdir(parents=True)
        _in(root, PREFIX / ours).rename(_in(root, systems))
    _in(root, PREFIX / install.UNITS).parent.rmdir()
    _in(root, "/usr/bin").mkdir()
    _in(root, "/usr/bin/perflow").symlink_to(PREFIX / install.COMMAND)


def _open_to_all(root: Path) -> None:
    """Whatever the umask, and the modes in a checkout or a wheel."""
    for path in (root, *root.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _package(name: str, root: Path, order: Order) -> Package:
    _open_to_all(root)
    slurms = _SLURM_PACKAGES[order.to] if order.slurm_packages is None else order.slurm_packages
    return Package(
        name=name,
        summary=_SUMMARIES[name],
        version=VERSION.replace(".dev", "~dev"),  # which sorts before the release
        release=f"slurm{order.slurm.release}.{order.build}",
        root=root,
        prefix=PREFIX,
        config=PREFIX / install.CONFIG,
        units=sorted(os.listdir(_in(root, "/usr/lib/systemd/system"))),
        rivals=[other for other in _SUMMARIES if other != name],
        glibc=oldest_glibc(root),
        slurm_release=order.slurm.release,
        slurm_packages=slurms,
    )


def _write_all(work: Path, order: Order, config_text: str) -> list[Made]:
    _put_common_files(work / "common", order, config_text)
    logger.info("Fetching Python, and the packages in the lock file")
    fetch_python(work / "python", _PYTHON)
    _, write = _WRITERS[order.to]
    made: dict[str, Made] = {}
    for name in _SUMMARIES:
        logger.info("Making %s", name)
        root = Path(shutil.copytree(work / "common", work / name, symlinks=True))
        if name == _DISKLESS:
            _in(root, _PYTHON).symlink_to(order.shared_python)
        else:
            copy_python(work / "python", _in(root, _PYTHON), _PYTHON, for_nodes=name == _NODE)
        package = _package(name, root, order)
        size = package.bytes  # before a deb's control files are added
        made[name] = Made(write(package, work), size, package.summary, package.glibc)
    archive = work / f"perflow-python-{VERSION}-{os.uname().machine}.tar.gz"
    options = "--owner=0", "--group=0", "--use-compress-program=gzip -1"
    run_tool("tar", "-cf", archive, *options, "-C", _in(work / _FULL, _PYTHON), ".")
    summary = f"For {_DISKLESS}: unpack it in {order.shared_python}"
    return [*made.values(), replace(made[_FULL], path=archive, summary=summary)]


def make_packages(order: Order, output: Path) -> list[Made]:
    """None reaches `output` unless all can be made."""
    require(_WRITERS[order.to][0], "micromamba", "strip", "tar")
    config_text = _config_text(order)
    output.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=output).close()  # so that it fails now if it cannot write there
    with tempfile.TemporaryDirectory(prefix="perflow-package-") as work:
        made = _write_all(Path(work), order, config_text)
        for each in made:
            shutil.move(each.path, output / each.path.name)
    return made
