"""The spool's records as numpy types, read from the C headers that define them."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from perflow.resources import packaged


def _record(body: str) -> np.dtype[Any]:
    fields = re.findall(r"(u?int\d+|double)(?:_t)?\s+(\w+)(?:\[(\d+)\])?;", body)
    return np.dtype([(name, kind, (int(n),) if n else ()) for kind, name, n in fields])


def read_layout(*headers: Path) -> tuple[dict[str, np.dtype[Any]], dict[str, int]]:
    """The structs and the enumerators of the runtime's headers, without their prefix."""
    text = "".join(header.read_text() for header in headers)
    source = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    structs = re.findall(r"struct pf_(\w+) \{(.*?)\}", source, re.DOTALL)
    constants = re.findall(r"\bPF_(\w+) = (-?\w+)", source)
    return (
        {name: _record(body) for name, body in structs},
        {name: int(value, 0) for name, value in constants},
    )


HEADERS = (
    *(packaged(f"runtime/spool/{name}.h") for name in ("format", "observed", "scripts")),
    *packaged("runtime").glob("sources/*/records.h"),
)
RECORDS, CONSTANTS = read_layout(*HEADERS)


def names_of(prefix: str) -> dict[int, str]:
    """An enum's values, each with its name in lower case and without the prefix."""
    return {
        number: name.removeprefix(prefix).lower()
        for name, number in CONSTANTS.items()
        if name.startswith(prefix)
    }


WALL_KINDS = names_of("WALL_")
