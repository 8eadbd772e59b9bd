"""The spool's records as numpy types, read from the C header that defines them."""

import re
from typing import Any

import numpy as np

from perflow.resources import packaged

_SOURCE = re.sub(r"/\*.*?\*/", "", packaged("runtime/spool/format.h").read_text(), flags=re.DOTALL)


def _record(body: str) -> np.dtype[Any]:
    fields = re.findall(r"(u?int\d+|double)(?:_t)?\s+(\w+)(?:\[(\d+)\])?;", body)
    return np.dtype([(name, kind, (int(n),) if n else ()) for kind, name, n in fields])


RECORDS = {
    name: _record(body)
    for name, body in re.findall(r"struct pf_(\w+) \{(.*?)\}", _SOURCE, re.DOTALL)
}
CONSTANTS = {name: int(value, 0) for name, value in re.findall(r"\bPF_(\w+) = (-?\w+)", _SOURCE)}


def names_of(prefix: str) -> dict[int, str]:
    """An enum's values, each with its name in lower case and without the prefix."""
    return {
        number: name.removeprefix(prefix).lower()
        for name, number in CONSTANTS.items()
        if name.startswith(prefix)
    }
