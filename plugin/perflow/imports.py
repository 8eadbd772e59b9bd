"""Makes imports cheap in PerFlow's own processes, most of whose time they are."""

import atexit
import gc
import sys


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("PerFlow's commands do not use pandas", name=name)


def hasten_imports() -> None:
    # pyarrow imports it wherever it is installed, which takes as long as a whole command.
    sys.meta_path.insert(0, _NoPandas())
    # Modules are no garbage, so looking through them as they load and at exit is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
