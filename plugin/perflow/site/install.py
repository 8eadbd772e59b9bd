"""`perflow site install`: the plugin, the runtime and their configuration under one prefix."""

import logging
import os
import re
import shlex
import stat
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from string import Template

from perflow.errors import UsageError
from perflow.grammar import parse_config
from perflow.resources import OBSERVER_NAME, RUNTIME_NAME, library_names, packaged
from perflow.site import platforms
from perflow.site.plugin import PLUGIN_NAME, Slurm, compile_plugin
from perflow.store.paths import STAFF_STORE_MODE, group_id

logger = logging.getLogger(__name__)

# Under the prefix.
CONFIG, UNITS, COMMAND = "etc/perflow.conf", "lib/systemd/system", "lib/perflow/bin/perflow"
MANUAL = "share/man"


@dataclass(frozen=True)
class Installation:
    slurm_release: str
    plugstack: Path
    config: Path
    modulefile: Path
    units: Path
    store: str
    spool: str
    store_command: str | None  # for the file server, if the store could not be made from here


def _make_public_folder(path: Path, mode: int = 0o755) -> None:
    """Whatever the administrator's umask. A folder that exists is left as it is."""
    if not path.is_dir():
        _make_public_folder(path.parent)
        path.mkdir()
        path.chmod(mode)


def put(path: Path, content: bytes, mode: int = 0o644) -> None:
    """By renaming: jobs that are running have the old libraries mapped."""
    _make_public_folder(path.parent)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.chmod(mode)
    partial.replace(path)


def _put_platforms(folder: Path) -> None:
    if not platforms.has_narrow_programs():
        return
    for name in platforms.NARROW:
        for library in library_names():
            put(folder / name / library, platforms.empty_i386_library())
    for name in platforms.NATIVE:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(".")


def _make_store(path: Path, staff_group: str) -> str | None:
    """Where it may not, as under root_squash, it returns the command that the file server needs."""
    if (gid := group_id(staff_group) if staff_group else -1) is None:
        raise UsageError(f'there is no group "{staff_group}". Make it, or correct staff_group.')
    mode, is_new = STAFF_STORE_MODE if staff_group else 0o1777, False
    try:
        if is_new := not path.exists():
            _make_public_folder(path, 0o1777)
        status = path.stat()
        if is_new and status.st_uid != os.geteuid():  # its owner could replace any user's folder
            raise PermissionError
        if staff_group and (status.st_gid, stat.S_IMODE(status.st_mode)) != (gid, mode):
            os.chown(path, -1, gid)
            path.chmod(mode)
    except PermissionError:
        if is_new:
            with suppress(OSError):
                path.rmdir()
        return store_command(path, staff_group)
    return None


def store_command(path: Path, staff_group: str) -> str:
    mode = ["-m", "3777", "-g", staff_group] if staff_group else ["-m", "1777"]
    return shlex.join(["install", "-d", "-o", "root", *mode, str(path)])


def read_text(path: Path) -> str:
    return path.read_text("utf-8-sig", "surrogateescape")


def with_settings(text: str, settings: dict[str, object]) -> str:
    """Set each key where the file has it, or shows it as a comment. The rest stays."""
    for key, value in settings.items():
        quote = "'" if '"' in str(value) else '"'
        line = f"{key} = {quote + str(value) + quote if re.search(r'[ #]', str(value)) else value}"
        for start in (r"[ \t]*", "# "):
            pattern = re.compile(rf"^{start}{key}[ \t]*=.*$", re.MULTILINE | re.IGNORECASE)
            text, found = pattern.subn(line.replace("\\", r"\\"), text)
            if found:
                break
        else:
            text = f"{text.rstrip()}\n{line}\n"
    return text


def _with_plugin(text: str, template: str) -> str:
    """A plugstack.conf may list other plugins."""
    ours = template.splitlines()
    others = [line for line in text.splitlines() if PLUGIN_NAME not in line and line not in ours]
    return "".join(f"{line}\n" for line in (*others, *ours))


def is_open_to_all(path: Path) -> bool:
    folders = {*path.absolute().parents, *path.resolve().parents}
    return all(part.stat().st_mode & stat.S_IXOTH for part in (path, *folders))


def put_files(
    root: Path, prefix: Path, slurm: Slurm, python: str, config_text: str, manual: Mapping[str, str]
) -> None:
    """All that is under `prefix` on a node. It is written below `root`, as for a package.

    `manual` has the man pages, by their file names.
    """
    base = root / prefix.relative_to("/")
    libraries, plugin = base / "lib/perflow", prefix / "lib/perflow" / PLUGIN_NAME
    with tempfile.TemporaryDirectory() as directory:
        compile_plugin(slurm, Path(directory, PLUGIN_NAME))
        put(libraries / PLUGIN_NAME, Path(directory, PLUGIN_NAME).read_bytes())
    for name in library_names():
        put(libraries / name, packaged(f"lib/{name}").read_bytes())
    put(libraries / OBSERVER_NAME, packaged(f"lib/{OBSERVER_NAME}").read_bytes(), 0o755)
    _put_platforms(libraries)
    put(base / CONFIG, os.fsencode(config_text))
    templates, plugstack = packaged("site-config"), base / "etc/plugstack.conf"

    def filled(name: str) -> str:
        return Template(read_text(templates / name)).substitute(
            plugin=plugin, config=prefix / CONFIG, python=python, prefix=prefix
        )

    existing = read_text(plugstack) if plugstack.exists() else ""
    put(plugstack, os.fsencode(_with_plugin(existing, filled(plugstack.name))))
    put(base / "share/modulefiles/perflow", os.fsencode(filled("modulefile")))
    for unit in sorted(templates.glob("perflow-*")):
        put(base / UNITS / unit.name, os.fsencode(filled(unit.name)))
    for name, page in manual.items():
        put(base / MANUAL / f"man{name[-1]}" / name, page.encode())
    # The modulefile puts this on PATH, rather than a folder that has our Python in it too.
    script = f'#!/bin/sh\nexec {shlex.quote(python)} -I -m perflow "$@"\n'
    put(base / COMMAND, os.fsencode(script), 0o755)


def checked_path(path: Path) -> Path:
    path = Path(os.path.abspath(path))
    if re.search(r"[\s:#$%{}\"'\\]", str(path)):
        raise UsageError(
            f"plugstack.conf and LD_PRELOAD cannot name {path}. "
            "Choose a prefix without spaces, quotes or any of : # $ % { } \\."
        )
    return path


def config_text(config: Path | None, prefix: Path, chosen: dict[str, object]) -> str:
    """That of a file, or else the default one, with the settings in `chosen` that are not None."""
    settings: dict[str, object] = {"runtime": prefix / "lib/perflow" / RUNTIME_NAME}
    if not parse_config(config)["kill_switch"]:
        settings["kill_switch"] = prefix / "etc/perflow.off"
    for key, value in chosen.items():
        if value:
            settings[key] = os.path.abspath(value) if isinstance(value, Path) else value
    if any(re.search(r"[\r\n]", str(value)) for value in settings.values()):
        raise UsageError("perflow.conf cannot name a path with a line break in it. Choose another.")
    return with_settings(read_text(config or packaged("site-config/perflow.conf")), settings)


def install(
    prefix: Path,
    slurm: Slurm,
    store: Path | None,
    spool: Path | None,
    *,
    staff_group: str | None = None,
    shared: bool = True,
    manual: Mapping[str, str] | None = None,
) -> Installation:
    """Run again, it keeps the administrator's settings. `shared` makes a store for all users."""
    prefix = checked_path(prefix)
    config = prefix / CONFIG
    if not config.exists() and not spool and os.geteuid() != 0:
        spool = prefix / "var/spool"
    chosen: dict[str, object] = {"python": sys.executable, "slurm_bin": slurm.bin}
    chosen |= {"staff_group": staff_group, "store": store, "spool": spool}
    text = config_text(config if config.exists() else None, prefix, chosen)
    put_files(Path("/"), prefix, slurm, sys.executable, text, manual or {})

    values, command = parse_config(config), None
    if os.geteuid() != 0:
        _make_public_folder(Path(values["spool"]).parent)
    if shared:
        if values["store"]:
            command = _make_store(Path(values["store"]), values["staff_group"])
        for path in (Path(sys.executable), Path(__file__).parent, prefix / "lib/perflow"):
            if not is_open_to_all(path):
                logger.warning(
                    "other users cannot reach %s, so their jobs will not be profiled. "
                    "Install PerFlow where all can read it.",
                    path,
                )
    return Installation(
        slurm.release,
        prefix / "etc/plugstack.conf",
        config,
        prefix / "share/modulefiles/perflow",
        prefix / UNITS,
        values["store"],
        values["spool"],
        command,
    )
