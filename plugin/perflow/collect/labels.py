"""Turns a spool's numbered names into a column of text."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from perflow.collect.spool import Records
from perflow.store.schema import storable


def labels(numbers: Records, label: Callable[[int], str | None]) -> "pa.StringArray":
    """Without Arrow's `take`, which imports pyarrow.compute while srun waits."""
    distinct, index = np.unique(numbers, return_inverse=True)
    texts = np.array([storable(label(number)) for number in distinct.tolist()], object)
    return pa.array(texts[index], pa.string())
