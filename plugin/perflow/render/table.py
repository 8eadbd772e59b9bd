"""A table of text, which a terminal or a page can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Table:
    """The columns in `right` are numbers. Those in `cut` may be shortened."""

    title: str
    columns: Sequence[str]
    rows: list[list[str]]
    right: Sequence[int] = ()
    cut: Sequence[int] = ()
    leads: bool = False  # in a report, it comes before the hottest functions
    has_lines: bool = False  # it is of a script's own code, and replaces the hottest native lines


class Link(str):
    """A cell that leads to another of `perflow serve`'s pages."""

    address: str

    def __new__(cls, text: str, address: str) -> Self:
        link = super().__new__(cls, text)
        link.address = address
        return link
