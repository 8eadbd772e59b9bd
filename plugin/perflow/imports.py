"""Makes imports faster in PerFlow's own processes, which spend most of their time importing."""

import atexit
import gc
import os
import sys

# pyarrow imports each of these if it can. pandas alone takes as long as a whole command.
_UNUSED = {"pandas", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs"}


class _Refuser:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(f"PerFlow's commands do not use {name}", name=name)


def tune_imports() -> None:
    sys.meta_path.insert(0, _Refuser())
    # numpy's BLAS would start a thread for each CPU, and they spin. This leaves os.environ, which
    # the user's own programs get, as it is.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    # Modules are no garbage, so looking through them as they load and at exit is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
