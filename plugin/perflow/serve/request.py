"""Reads the values in a request's address. None of them ever becomes SQL or a path."""

from collections.abc import Collection

from flask import request

from perflow.errors import UsageError
from perflow.store.schema import storable

_LONGEST = 20_000  # a C++ function's name can be thousands of letters


def text_of(name: str) -> str:
    """Empty if it is not there."""
    if len(value := request.args.get(name, "")) > _LONGEST:
        raise UsageError(f"{name} is over {_LONGEST:,} letters long. Shorten it.")
    return str(storable(value))


def choice_of(name: str, choices: Collection[str], default: str) -> str:
    if (value := text_of(name) or default) not in choices:
        raise UsageError(f"{name} must be one of {', '.join(filter(None, choices))}.")
    return value


def number_of(name: str) -> int | None:
    value = text_of(name)
    if value and not (value.isascii() and value.isdecimal() and len(value) < 10):
        raise UsageError(f"{name} must be a whole number, from 0 to 999,999,999.")
    return int(value) if value else None
