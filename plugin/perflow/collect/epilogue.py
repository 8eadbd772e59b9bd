"""Ends a batch job's output with its summary, if that is ready while Slurm still waits."""

import os
import subprocess
import sys
import time
from contextlib import suppress

from perflow.collect.delivery import deliver
from perflow.collect.step import Step
from perflow.collect.turns import limit_memory
from perflow.errors import PerFlowError

# Of the plugin's wait, this much is kept for starting the collector and for writing.
_MARGIN_S = 1


class Epilogue:
    """The plugin hands the job's stderr over as descriptor 0. Slurm opened it for appending."""

    def __init__(self, seconds: int) -> None:
        self._deadline = time.monotonic() + seconds - _MARGIN_S
        self._output = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def _summary(self, step: Step) -> bytes:
        """It is made in a process of its own, which can be ended on time whatever it is doing."""
        job_id = step.number("job_id")
        for other in step.folder.parent.glob(f"{job_id}.*"):
            with suppress(OSError, PerFlowError):
                if Step.read(other).is_over():
                    deliver(other)  # or wait for its own collector to do so
        limit_memory(None)  # DuckDB reserves a stack for each of the node's CPUs
        arguments = [str(job_id), str(step.number("started_ns") or 0)]
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(
                [sys.executable, "-I", "-m", "perflow.cli.epilogue", *arguments],
                env=os.environ | {"PERFLOW_STORE": str(step.store.root)},
                timeout=max(0, self._deadline - time.monotonic()),
            )
        return f"PerFlow: `perflow report {job_id}` shows where this job's time went.\n".encode()

    def _ends_in_mid_line(self) -> bool:
        with suppress(OSError), open(f"/proc/self/fd/{self._output}", "rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n"
        return False

    def write(self, step: Step) -> None:
        """Once the step is delivered. Later than the deadline, others may be reading the file."""
        with suppress(OSError), open(self._output, "wb", buffering=0) as output:
            summary = self._summary(step)
            if time.monotonic() < self._deadline + _MARGIN_S / 2:
                output.write(b"\n" + summary if self._ends_in_mid_line() else summary)
