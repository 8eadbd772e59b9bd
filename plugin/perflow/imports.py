"""Guards the imports of PerFlow's own processes, which spend most of their time importing."""

import atexit
import gc
import os
import resource
import signal
import sys
from importlib import import_module

from perflow.errors import PerFlowError

# pyarrow imports each of these if it can. pandas alone takes as long as a whole command.
_UNUSED = {"pandas", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs"}


def why_duckdb_cannot_run() -> str | None:
    """Its wheel dies of SIGILL on an old CPU. Another build may not, so a child tries it first."""
    from perflow.grammar import cpu_is_old

    if "duckdb" in sys.modules or not cpu_is_old():
        return None
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, _Refuser)]
            import_module("duckdb").sql(
                "SELECT sum(n), min(n::VARCHAR) FROM range(9) AS t(n)"
            ).fetchall()
        finally:
            os._exit(0)
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGILL:
        return None
    return "This CPU lacks AVX2 or BMI2, and this build of DuckDB cannot run without them."


def check_duckdb() -> None:
    if reason := why_duckdb_cannot_run():
        raise PerFlowError(
            f"{reason} Read runs on a newer host, or give this virtual machine its host's CPU type."
        )


class _Refuser:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "duckdb":
            check_duckdb()
        if name in _UNUSED:
            raise ModuleNotFoundError(f"PerFlow's commands do not use {name}", name=name)


def tune_imports() -> None:
    sys.meta_path.insert(0, _Refuser())
    # numpy's BLAS would start a thread for each CPU, and they spin. This leaves os.environ, which
    # the user's own programs get, as it is.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator takes new huge pages, where malloc has some that numpy has freed.
    os.putenv("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Modules are no garbage, so looking through them as they load and at exit is wasted.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
