"""Runs the observer beside the command of `perflow run`, as the plugin does beside a step."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from perflow.resources import OBSERVER_NAME, packaged

_SETTINGS = (
    "PERFLOW_SPEC",
    "PERFLOW_SAMPLING_FREQ",
    "PERFLOW_SPOOL_KB",
    "PERFLOW_KEEP_ENVIRONMENT",
    "LD_LIBRARY_PATH",
)
_LAST_LOOK_S = 0.5


class LocalObserver:
    """It is the command's sibling, in a session of its own, so Ctrl-C and Ctrl-Z leave it alone."""

    def __init__(self, folder: Path, settings: Mapping[str, str]) -> None:
        self._folder = folder
        # It sees the GPUs, and finds their driver's library, as the command does.
        self._environment = {
            name: value
            for name, value in settings.items()
            if name in _SETTINGS or not name.startswith(("PERFLOW_", "LD_"))
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._lifeline = -1

    def start(self, pid: int) -> None:
        """The command runs on whatever goes wrong here, as when `ulimit -u` allows no process."""
        with suppress(OSError):
            command = [packaged(f"lib/{OBSERVER_NAME}"), self._folder, f"0:{pid}"]
            theirs, self._lifeline = os.pipe()
            with open(theirs, "rb") as lifeline:
                self._process = subprocess.Popen(
                    [*map(str, command)],
                    stdin=subprocess.PIPE,
                    stdout=lifeline,
                    stderr=subprocess.DEVNULL,
                    env=self._environment,
                    cwd="/",
                    start_new_session=True,
                )

    def stop(self) -> None:
        if self._process:
            try:
                self._process.communicate(timeout=_LAST_LOOK_S)
            except subprocess.TimeoutExpired:
                self._process.kill()
        if self._lifeline >= 0:
            os.close(self._lifeline)
        self._process, self._lifeline = None, -1
