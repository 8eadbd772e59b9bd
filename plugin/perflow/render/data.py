"""JSON and CSV, written row by row."""

import csv
import dataclasses
import datetime
import decimal
import itertools
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from perflow.text import as_text, printable


def _fields_of(record: Any) -> dict[str, Any]:
    """A flattened dictionary's items take its place, or their fields if they have any."""
    found = {}
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if not field.metadata.get("flattened"):
            found[field.name] = value
            continue
        for name, item in value.items():
            found |= _fields_of(item) if dataclasses.is_dataclass(item) else {name: item}
    return found


def plain(value: Any) -> Any:
    """Only what JSON has. It has no NaN and no infinity, so those are null."""
    if isinstance(value, decimal.Decimal):
        value = int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if dataclasses.is_dataclass(value):
        value = _fields_of(value)
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return value.hex() if isinstance(value, bytes) else str(value)


def print_json(result: object) -> None:
    print(json.dumps(plain(result), indent=2))


def _distinct(columns: Sequence[str]) -> list[str]:
    """Two columns may share a name, and an object's keys may not."""
    names: dict[str, None] = {}
    for column in columns:
        name, number = column, 0
        while name in names or (number and name in columns):
            number += 1
            name = f"{column}_{number}"
        names[name] = None
    return list(names)


def print_json_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    names = _distinct(columns)
    before = "["
    for row in rows:
        sys.stdout.write(f"{before}\n  {json.dumps(dict(zip(names, plain(row), strict=True)))}")
        before = ","
    print("[]" if before == "[" else "\n]")


def _cell(value: Any, *, to_terminal: bool) -> Any:
    value = value if isinstance(value, float) else plain(value)
    if isinstance(value, bool | list | dict):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    return printable(as_text(value)) if to_terminal else as_text(value)


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    to_terminal = sys.stdout.isatty()
    # The writer quotes a carriage return only if its lines end in one.
    writer = csv.writer(_UnixLines())
    for row in itertools.chain([columns], rows):
        writer.writerow([_cell(value, to_terminal=to_terminal) for value in row])


class _UnixLines:
    def write(self, line: str) -> None:
        sys.stdout.write(line.removesuffix("\r\n") + "\n")
