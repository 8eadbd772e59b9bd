"""Writes a tree of files as a deb, with dpkg-deb, or as an rpm, with rpmbuild."""

import os
from dataclasses import dataclass
from pathlib import Path

from perflow.site.install import put
from perflow.site.packages.tools import run_tool
from perflow.temporary import plain_folder

_DEBIAN_MACHINES = {"x86_64": "amd64", "aarch64": "arm64"}
_RELOAD = "systemctl daemon-reload || true"


@dataclass(frozen=True)
class Package:
    name: str
    summary: str
    version: str
    release: str
    root: Path  # its files
    prefix: Path  # the folder that is all its own
    config: Path
    units: list[str]
    rivals: list[str]  # which have the same files
    glibc: str
    slurm_release: str
    slurm_packages: list[str]  # any one of them

    @property
    def bytes(self) -> int:
        return sum(path.lstat().st_size for path in self.root.rglob("*") if not path.is_dir())

    @property
    def slurm_bounds(self) -> tuple[str, str]:
        """The least version of its release, and one that is past it."""
        year, month = self.slurm_release.split(".")
        return self.slurm_release, f"{year}.{int(month) + 1:02}"

    @property
    def stop_units(self) -> str:
        """A shell command that leaves no link to them, and no failed unit."""
        timers = " ".join(unit for unit in self.units if unit.endswith(".timer"))
        units = " ".join(self.units)
        return (
            f"systemctl disable --quiet {timers}; systemctl stop {units}; "
            f"systemctl reset-failed {units} 2>/dev/null; "
            "rm -f /var/lib/systemd/timers/stamp-perflow-*"
        )


def _maintainer_script(action: str, command: str) -> bytes:
    is_live = '[ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ]'
    return f'#!/bin/sh\nif [ "$1" = {action} ] && {is_live}; then\n    {command}\nfi\n'.encode()


def write_deb(package: Package, folder: Path) -> Path:
    machine = _DEBIAN_MACHINES.get(os.uname().machine, os.uname().machine)
    depends = [f"libc6 (>= {package.glibc})", "libstdc++6"] + [
        " | ".join(f"{name} ({relation} {bound})" for name in package.slurm_packages)
        for relation, bound in zip((">=", "<<"), package.slurm_bounds, strict=True)
        if package.slurm_packages
    ]
    fields = {
        "Package": package.name,
        "Version": f"{package.version}-{package.release}",
        "Architecture": machine,
        "Maintainer": "root <root@localhost>",
        "Section": "admin",
        "Priority": "optional",
        "Installed-Size": -(-package.bytes // 1024),
        "Depends": ", ".join(depends),
        "Conflicts": ", ".join(package.rivals),
        "Replaces": ", ".join(package.rivals),
        "Description": package.summary,
    }
    control = package.root / "DEBIAN"
    put(control / "control", "".join(f"{k}: {v}\n" for k, v in fields.items()).encode())
    put(control / "conffiles", os.fsencode(f"{package.config}\n"))
    put(control / "postinst", _maintainer_script("configure", _RELOAD), 0o755)
    put(control / "prerm", _maintainer_script("remove", package.stop_units), 0o755)
    put(control / "postrm", _maintainer_script("remove", _RELOAD), 0o755)
    path = folder / f"{package.name}_{fields['Version']}_{machine}.deb"
    run_tool("dpkg-deb", "--root-owner-group", "-Zzstd", "-z3", "--build", package.root, path)
    return path


def _scriptlet(name: str, command: str, condition: str = "true") -> str:
    """In Lua, which rpm has built in, so that an image's empty root needs no shell."""
    is_live = 'posix.access("/run/systemd/system")'
    return f'%{name} -p <lua>\nif {condition} and {is_live} then os.execute("{command}") end'


def _rpm_files(package: Package) -> list[str]:
    lines = []
    for path in sorted(package.root.rglob("*")):
        final = Path("/") / path.relative_to(package.root)
        if path.is_dir() and not path.is_symlink():
            lines += [f'%dir "{final}"'] if final.is_relative_to(package.prefix) else []
        else:
            lines.append(("%config(noreplace) " if final == package.config else "") + f'"{final}"')
    return lines


def write_rpm(package: Package, folder: Path) -> Path:
    least, past = package.slurm_bounds
    slurms = [f"({name} >= {least} with {name} < {past})" for name in package.slurm_packages]
    lines = [
        f"Name: {package.name}",
        f"Version: {package.version}",
        f"Release: {package.release}",
        f"Summary: {package.summary}",
        "License: Unspecified",  # rpm insists on the field
        "AutoReqProv: no",
        f"Requires: glibc >= {package.glibc}, libstdc++.so.6()(64bit)",
        *([f"Requires: ({' or '.join(slurms)})"] if len(slurms) > 1 else []),
        *([f"Requires: {slurms[0]}"] if len(slurms) == 1 else []),
        f"Conflicts: {', '.join(package.rivals)}",
        f"%description\n{package.summary}",
        '%install\ncp -al "$PERFLOW_ROOT"/. "$RPM_BUILD_ROOT"',
        _scriptlet("post", _RELOAD),
        _scriptlet("preun", package.stop_units, "tonumber(arg[2]) == 0"),
        _scriptlet("postun", _RELOAD),
        "%files\n%defattr(-,root,root,-)",
        *_rpm_files(package),
    ]
    top = package.root.with_name(f"{package.root.name}.rpmbuild")
    put(top / "package.spec", os.fsencode("\n".join(lines) + "\n"))
    name = f"{package.name}-{package.version}-{package.release}.{os.uname().machine}.rpm"
    macros = {
        "_rpmfilename": name,
        "_binary_payload": "w3.zstdio",
        "_build_id_links": "none",
        "_buildhost": "localhost",
        "debug_package": "%{nil}",
        # It would strip the libraries, and compile and rewrite Python files for the system's.
        "__spec_install_post": "%{nil}",
    }
    # rpmbuild pastes its folder's path into shell commands, without quotes.
    with plain_folder() as plain:
        link = plain / "top"
        link.symlink_to(top)
        options = [f"--define={key} {value}" for key, value in {"_topdir": link, **macros}.items()]
        variables = {"PERFLOW_ROOT": str(package.root), "TMPDIR": str(plain)}
        run_tool("rpmbuild", "-bb", *options, link / "package.spec", **variables)
    return (top / "RPMS" / name).rename(folder / name)
