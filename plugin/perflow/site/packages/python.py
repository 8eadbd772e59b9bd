"""The packages' own Python: conda-forge's, which runs on any current Linux, cut to what is used."""

import json
import os
import shutil
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from perflow.resources import packaged
from perflow.site.packages.linking import libraries_needed
from perflow.site.packages.tools import run_tool
from perflow.temporary import plain_folder

RELEASE = "3.13"
PROGRAM = "bin/python3"
_LIBRARY = f"lib/python{RELEASE}"
_PACKAGES = f"{_LIBRARY}/site-packages"
# pip asks a module of this name which wheels will do. RHEL 8 has glibc 2.28.
_MANYLINUX = "def manylinux_compatible(major, minor, arch):\n    return (major, minor) <= (2, 28)\n"


def _under(folder: str, names: str) -> list[str]:
    return [f"{folder}/{name}" for name in names.split()]


# Patterns of paths. One that names a folder stands for all that is in it.
_NEVER_USED = [
    *("*/tests", "*.pyi", "*.pxd", "*.pxi", "*.pyx", "*.a", "*/direct_url.json"),
    *_under(_LIBRARY, "config-* ensurepip idlelib pydoc_data test tkinter turtle* venv"),
    *_under(f"{_LIBRARY}/lib-dynload", "_tkinter* _test* _ctypes_test* xx* _xx*"),
    *_under(_PACKAGES, "pip pip-* numpy/f2py numpy/_core/include pyarrow/include pyarrow/src"),
    *_under(
        f"{_PACKAGES}/pyarrow", "_azurefs* _flight* _gcsfs* _hdfs* _s3fs* _substrait* *_tests*"
    ),
]
# The collector needs numpy and pyarrow. The others are small, and let `perflow site check` run.
_ON_NODES = "perflow", "numpy", "numpy.libs", "pyarrow", "click", "rich", "elftools", "pyelftools"
_NOT_ON_NODES = [
    "bin/patchelf",
    *_under(f"{_LIBRARY}/lib-dynload", "_sqlite3* _curses* readline*"),
    *_under(f"{_PACKAGES}/numpy", "random polynomial fft testing"),
    *_under(f"{_PACKAGES}/pyarrow", "_acero* _csv* _dataset* _feather* _json* _orc*"),
    *_under(
        f"{_PACKAGES}/perflow",
        "findings formats instrument process serve trace workflow workflows spank render/html "
        "lib/plotly*",
    ),
]


def _copy_perflow(target: Path) -> None:
    """The installation that is running, which may be spread over a checkout."""
    ignored = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(Path(__file__).parents[2], target, ignore=ignored)
    for name in ("include", "lib", "runtime", "site-config", "spank", "workflows"):
        shutil.copytree(packaged(name), target / name, ignore=ignored, dirs_exist_ok=True)


def _copy_licences(folder: Path) -> None:
    """conda keeps them outside an environment. Those of wheels are in their dist-info."""
    for path in folder.glob("conda-meta/*.json"):
        record = json.loads(path.read_bytes())
        if (licences := Path(record["extracted_package_dir"], "info/licenses")).is_dir():
            shutil.copytree(licences, folder / "share/licenses" / record["name"])


def _install_requirements(folder: Path) -> None:
    # Building a package that has no wheel, setuptools expands $ and {} in Python's own path.
    with plain_folder() as plain:
        (link := plain / "python").symlink_to(folder)
        (plain / "_manylinux.py").write_text(_MANYLINUX)
        run_tool(
            *(link / PROGRAM, "-s", "-B", "-m", "pip", "install", "--no-compile", "--no-deps"),
            *("--requirement", packaged("site-config/requirements.lock")),
            PYTHONPATH=str(plain),
        )


def fetch_python(folder: Path, final_place: Path) -> None:
    """Makes it in `folder`, with PerFlow and what the lock file pins."""
    run_tool(
        *("micromamba", "create", "--yes", "--quiet", "--always-copy", "--no-pyc"),
        *("--prefix", folder, "--relocate-prefix", final_place),
        *("--override-channels", "--channel", "conda-forge", f"python={RELEASE}", "pip"),
    )
    python = (folder / PROGRAM).resolve()
    run_tool("strip", "--strip-debug", python, *folder.glob(f"{_LIBRARY}/lib-dynload/*"))
    _install_requirements(folder)
    _copy_perflow(folder / _PACKAGES / "perflow")
    _copy_licences(folder)


def _files(folder: Path, part: str, left_out: list[str]) -> Iterator[Path]:
    if part.endswith("__pycache__") or any(fnmatch(part, pattern) for pattern in left_out):
        return
    if (folder / part).is_dir():
        for name in os.listdir(folder / part):
            yield from _files(folder, f"{part}/{name}", left_out)
    else:
        yield folder / part


def copy_python(folder: Path, target: Path, final_place: Path, *, for_nodes: bool) -> None:
    """What a package needs of the one in `folder`."""
    left_out = list(_NEVER_USED)
    if for_nodes:
        installed = os.listdir(folder / _PACKAGES)
        others = [name for name in installed if name.partition("-")[0] not in _ON_NODES]
        left_out += [*_NOT_ON_NODES, *(f"{_PACKAGES}/{name}" for name in others)]
    parts = PROGRAM, "bin/patchelf", _LIBRARY, "share/licenses", "share/zoneinfo"
    files = {file for part in parts for file in _files(folder, part, left_out)}
    optional = {*folder.glob("lib/*.so*"), *folder.glob(f"{_PACKAGES}/pyarrow/lib[!.]*.so*")}
    files -= optional
    files |= libraries_needed(files, {path.name: path for path in optional})
    for file in files:
        copy = target / file.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.hardlink_to(file.resolve())
    # With all bytecode in the package, root's commands leave nothing behind when it is removed.
    compileall = folder / PROGRAM, "-I", "-B", "-m", "compileall", "-qq", "-j0"
    paths = "-s", target, "-p", final_place, target / "lib"
    with plain_folder() as plain:  # for the socket through which it starts its workers
        run_tool(*compileall, "--invalidation-mode=unchecked-hash", *paths, TMPDIR=str(plain))
