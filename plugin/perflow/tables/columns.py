"""How a table is declared: a list of columns as in SQL, where a text says how private it is."""

from dataclasses import dataclass, field
from enum import Enum


class Privacy(Enum):
    """The types of text, which differ in what --redact leaves of them."""

    PUBLIC = "all of it"
    CODE = "the name of a function or region, less the folders that a compiler put in it"
    PATH = "the base name of a binary or source file"
    DATA_FILE = "a number, which keeps a run's different files apart"
    ARGUMENTS = "a number, which keeps an application's different arguments apart"
    SENTENCE = "its words up to the first path"
    HIDDEN = "nothing"


_OTHER_TYPES = ("INTEGER", "BIGINT", "DOUBLE", "BOOLEAN", "TIMESTAMPTZ")


@dataclass(frozen=True)
class Column:
    sql_type: str
    privacy: Privacy = Privacy.PUBLIC


Columns = dict[str, Column]


def _column(name: str, declared: str) -> Column:
    element = declared.removesuffix("[]")
    if element in _OTHER_TYPES:
        return Column(declared)
    if element not in Privacy.__members__:
        raise ValueError(
            f"the column {name} has the type {declared}. Text must say how private it is, by one "
            f"of {', '.join(Privacy.__members__)}. The other types are {', '.join(_OTHER_TYPES)}."
        )
    return Column(declared.replace(element, "VARCHAR"), Privacy[element])


def columns(declaration: str) -> Columns:
    """From text such as "rank INTEGER, frames CODE[]"."""
    pairs = [column.split() for column in declaration.split(",")]
    if len({name for name, _ in pairs}) < len(pairs):
        raise ValueError(f"a column is declared twice in: {declaration}")
    return {name: _column(name, declared) for name, declared in pairs}


# The first columns of a published table whose rows each belong to one process.
OF_PROCESS = "run_id PUBLIC, rank INTEGER, process_id INTEGER"


@dataclass(frozen=True)
class Tables:
    """Some tables' declarations, by name.

    In a node file, instants are Unix times and ids are the file's own. A published table starts
    with `run_id`.
    """

    node: dict[str, str] = field(default_factory=dict)
    published: dict[str, str] = field(default_factory=dict)
    # Node tables that are published as they are, each with the name that it then has.
    passed_through: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "Tables") -> "Tables":
        twice = self.node.keys() & other.node.keys() or self.published.keys() & other.published
        if twice:
            raise ValueError(f"the table {min(twice)} is declared twice. Rename one.")
        return Tables(
            self.node | other.node,
            self.published | other.published,
            self.passed_through | other.passed_through,
        )


def passed_through(node_name: str, published_name: str, declaration: str) -> Tables:
    """A table that needs no processing: its `process` becomes a rank and a process id."""
    return Tables(
        node={node_name: f"process INTEGER, {declaration}"},
        published={published_name: f"{OF_PROCESS}, {declaration}"},
        passed_through={node_name: published_name},
    )
