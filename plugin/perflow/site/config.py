"""Finds the site's perflow.conf for the command line."""

import glob
import os
import re
from functools import cache
from pathlib import Path

from perflow.grammar import parse_config

_DEFAULT = Path("/etc/perflow/perflow.conf")
_MAX_INCLUDE_DEPTH = 4


def _lines(path: Path) -> list[str]:
    try:
        text = path.read_text(errors="surrogateescape")
    except OSError:
        return []
    return [line.partition("#")[0].strip() for line in text.splitlines()]


def _named_by_plugstack(path: Path, depth: int = 0) -> Path | None:
    for line in _lines(path):
        if match := re.search(r"spank_perflow\.so\s.*\bconfig=(\S+)", line):
            return Path(match[1])
        if (match := re.fullmatch(r"include\s+(\S+)", line)) and depth < _MAX_INCLUDE_DEPTH:
            for included in sorted(glob.glob(str(path.parent / match[1]))):
                if found := _named_by_plugstack(Path(included), depth + 1):
                    return found
    return None


def _named_by_slurm() -> Path | None:
    slurm_conf = Path(os.environ.get("SLURM_CONF") or "/etc/slurm/slurm.conf")
    plugstack = "plugstack.conf"
    for line in _lines(slurm_conf):
        if match := re.match(r"PlugStackConfig\s*=\s*(\S+)", line, re.IGNORECASE):
            plugstack = match[1]
    return _named_by_plugstack(slurm_conf.parent / plugstack)


@cache
def site_config() -> dict[str, str]:
    """PERFLOW_CONFIG, else the file that Slurm's plugin reads, else /etc/perflow's, if any."""
    if chosen := os.environ.get("PERFLOW_CONFIG"):
        return parse_config(Path(chosen))
    for path in (_named_by_slurm(), _DEFAULT):
        if path and os.access(path, os.R_OK):
            return parse_config(path)
    return parse_config(None)
