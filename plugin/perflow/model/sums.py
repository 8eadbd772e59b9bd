"""Grouped sums of integer columns."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.int64]


def column_of(batch: pa.RecordBatch, name: str) -> Integers:
    """With 0 for NULL, and for a column that is not there."""
    if name not in batch.schema.names or batch[name].null_count == len(batch):
        return np.zeros(len(batch), np.int64)
    column = batch[name].fill_null(0) if batch[name].null_count else batch[name]
    return np.asarray(column, np.int64)


def _order(keys: Integers) -> NDArray[np.intp]:
    """Sorting one number for each is several times as fast, where the keys fit in one."""
    least, most = keys.min(axis=1).tolist(), keys.max(axis=1).tolist()
    spans = [high - low + 1 for low, high in zip(least, most, strict=True)]
    if math.prod(spans) >= 1 << 63:
        return np.lexsort(keys[::-1])
    packed = np.zeros(keys.shape[1], np.int64)
    for key, low, span in zip(keys, least, spans, strict=True):
        packed = packed * span + (key - low)
    return packed.argsort()


def sum_by(keys: Integers, values: Integers) -> tuple[Integers, Integers]:
    """Both hold one column in each row. Returns the distinct keys in order, and their sums."""
    if not keys.shape[1]:
        return keys, values
    order = _order(keys)
    keys = keys.take(order, axis=1)
    starts = np.flatnonzero(np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)])
    return keys.take(starts, axis=1), np.add.reduceat(values.take(order, axis=1), starts, axis=1)


class Sums:
    """The same over many batches, holding little more than the result."""

    def __init__(self, key_count: int, value_count: int) -> None:
        self._parts = [(np.zeros((key_count, 0), np.int64), np.zeros((value_count, 0), np.int64))]

    def add(self, keys: list[Integers], values: Integers) -> None:
        self._parts.append(sum_by(np.stack(keys), values))
        if sum(keys.shape[1] for keys, _ in self._parts[1:]) > self._parts[0][0].shape[1]:
            self.result()

    def result(self) -> tuple[Integers, Integers]:
        if len(self._parts) > 1:
            keys, values = zip(*self._parts, strict=True)
            self._parts = [sum_by(np.hstack(keys), np.hstack(values))]
        return self._parts[0]
