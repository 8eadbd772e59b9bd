"""Finds the site's perflow.conf for the command line."""

import glob
import os
import re
from dataclasses import dataclass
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


@dataclass(frozen=True)
class PluginLine:
    """PerFlow's line of a plugstack.conf."""

    source: Path
    is_required: bool
    plugin: Path
    config: Path


def _find_line(path: Path, depth: int = 0) -> PluginLine | None:
    for line in _lines(path):
        if match := re.fullmatch(r"(\w+)\s+(\S*spank_perflow\.so)(?:.*\sconfig=(\S+))?.*", line):
            return PluginLine(
                path, match[1] == "required", Path(match[2]), Path(match[3] or _DEFAULT)
            )
        if (match := re.fullmatch(r"include\s+(\S+)", line)) and depth < _MAX_INCLUDE_DEPTH:
            for included in sorted(glob.glob(str(path.parent / match[1]))):
                if found := _find_line(Path(included), depth + 1):
                    return found
    return None


def plugin_line() -> PluginLine | None:
    slurm_conf = Path(os.environ.get("SLURM_CONF") or "/etc/slurm/slurm.conf")
    if "SLURM_CONF" not in os.environ and not slurm_conf.exists():
        slurm_conf = Path("/run/slurm/conf/slurm.conf")  # where a configless slurmd keeps it
    plugstack = "plugstack.conf"
    for line in _lines(slurm_conf):
        if match := re.match(r"PlugStackConfig\s*=\s*(\S+)", line, re.IGNORECASE):
            plugstack = match[1]
    return _find_line(slurm_conf.parent / plugstack)


def config_path() -> Path | None:
    """PERFLOW_CONFIG, else the file that Slurm's plugin reads, else /etc/perflow's, if any."""
    if chosen := os.environ.get("PERFLOW_CONFIG"):
        return Path(chosen)
    paths = [line.config, _DEFAULT] if (line := plugin_line()) else [_DEFAULT]
    return next((path for path in paths if os.access(path, os.R_OK)), None)


@cache
def site_config() -> dict[str, str]:
    return parse_config(config_path())


def is_stopped(config: dict[str, str]) -> bool:
    return bool(config["kill_switch"]) and os.path.exists(config["kill_switch"])
