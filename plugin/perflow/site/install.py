"""`perflow site install`: the plugin, the runtime and their configuration under one prefix."""

import logging
import os
import re
import shlex
import shutil
import stat
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from string import Template

from perflow.errors import UsageError
from perflow.grammar import parse_config
from perflow.resources import OBSERVER_NAME, RUNTIME_NAME, library_names, packaged
from perflow.site import platforms
from perflow.site.plugin import PLUGIN_NAME, Slurm, compile_plugin
from perflow.store.paths import STAFF_STORE_MODE

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Installation:
    slurm_release: str
    plugstack: Path
    config: Path
    modulefile: Path
    units: Path
    store: str
    spool: str


def _make_public_folder(path: Path, mode: int = 0o755) -> None:
    """Whatever the administrator's umask. A folder that exists is left as it is."""
    if not path.is_dir():
        _make_public_folder(path.parent)
        path.mkdir()
        path.chmod(mode)


def _put(path: Path, content: bytes, mode: int = 0o644) -> None:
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
            _put(folder / name / library, platforms.empty_i386_library())
    for name in platforms.NATIVE:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(".")


def _make_store(path: Path, staff_group: str) -> None:
    _make_public_folder(path, 0o1777)
    if not staff_group:
        return
    try:
        shutil.chown(path, group=staff_group)
        path.chmod(STAFF_STORE_MODE)
    except LookupError:
        raise UsageError(
            f'there is no group "{staff_group}". Make it, or correct staff_group.'
        ) from None
    except PermissionError:
        logger.warning(
            "as the store's owner, run: chgrp %s %s; chmod 3777 %s", staff_group, path, path
        )


def _read(path: Path) -> str:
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


def install(
    prefix: Path,
    slurm: Slurm,
    store: Path | None,
    spool: Path | None,
    *,
    staff_group: str | None = None,
    shared: bool = True,
) -> Installation:
    """Run again, it keeps the administrator's settings. `shared` makes a store for all users."""
    prefix = Path(os.path.abspath(prefix))
    if re.search(r"[\s:#$%{}\"'\\]", str(prefix)):
        raise UsageError(
            f"plugstack.conf and LD_PRELOAD cannot name {prefix}. "
            "Choose a prefix without spaces, quotes or any of : # $ % { } \\."
        )
    plugin, runtime = prefix / "lib/perflow" / PLUGIN_NAME, prefix / "lib/perflow" / RUNTIME_NAME
    config, plugstack = prefix / "etc/perflow.conf", prefix / "etc/plugstack.conf"
    settings: dict[str, object] = {
        "runtime": runtime,
        "python": sys.executable,
        "slurm_bin": slurm.bin,
    }
    if not parse_config(config if config.exists() else None)["kill_switch"]:
        settings["kill_switch"] = prefix / "etc/perflow.off"
    if not config.exists() and not spool and os.geteuid() != 0:
        spool = prefix / "var/spool"
    if staff_group:
        settings["staff_group"] = staff_group
    chosen = {"store": store, "spool": spool}
    settings |= {key: os.path.abspath(path) for key, path in chosen.items() if path}
    if any(re.search(r"[\r\n]", str(value)) for value in settings.values()):
        raise UsageError("perflow.conf cannot name a path with a line break in it. Choose another.")

    with tempfile.TemporaryDirectory() as directory:
        compile_plugin(slurm, Path(directory, PLUGIN_NAME))
        _put(plugin, Path(directory, PLUGIN_NAME).read_bytes())
    for name in library_names():
        _put(runtime.with_name(name), packaged(f"lib/{name}").read_bytes())
    _put(runtime.with_name(OBSERVER_NAME), packaged(f"lib/{OBSERVER_NAME}").read_bytes(), 0o755)
    _put_platforms(runtime.parent)
    templates = packaged("site-config")
    text = _read(config if config.exists() else templates / config.name)
    _put(config, os.fsencode(with_settings(text, settings)))

    def filled(name: str) -> str:
        return Template(_read(templates / name)).substitute(
            plugin=plugin, config=config, python=sys.executable, bin=prefix / "lib/perflow/bin"
        )

    existing = _read(plugstack) if plugstack.exists() else ""
    _put(plugstack, os.fsencode(_with_plugin(existing, filled(plugstack.name))))
    modulefile, units = prefix / "share/modulefiles/perflow", prefix / "lib/systemd/system"
    _put(modulefile, os.fsencode(filled("modulefile")))
    for unit in sorted(templates.glob("perflow-*")):
        _put(units / unit.name, os.fsencode(filled(unit.name)))
    # The modulefile puts this on PATH, rather than a folder that has our Python in it too.
    command = prefix / "lib/perflow/bin/perflow"
    _put(
        command, os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -m perflow "$@"\n')
    )
    command.chmod(0o755)

    values = parse_config(config)
    if os.geteuid() != 0:
        _make_public_folder(Path(values["spool"]).parent)
    if shared:
        if values["store"]:
            _make_store(Path(values["store"]), values["staff_group"])
        for path in (Path(sys.executable), Path(__file__).parent, runtime.parent):
            if not is_open_to_all(path):
                logger.warning(
                    "other users cannot reach %s, so their jobs will not be profiled. "
                    "Install PerFlow where all can read it.",
                    path,
                )
    return Installation(
        slurm.release,
        plugstack,
        config,
        modulefile,
        units,
        values["store"],
        values["spool"],
    )
