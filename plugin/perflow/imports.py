"""Keeps a slow import out of PerFlow's own processes."""

import sys


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("PerFlow's commands do not use pandas", name=name)


def refuse_pandas() -> None:
    """pyarrow imports it wherever it is installed, which takes as long as a whole command."""
    sys.meta_path.insert(0, _NoPandas())
