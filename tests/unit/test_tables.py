"""Declaring tables, filling them, and what --redact leaves of each kind of text."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import perflow
from perflow.analysis.query import typed_rows
from perflow.sources import SOURCES
from perflow.store.redaction import redacted
from perflow.store.schema import from_arrays, from_rows
from perflow.store.tablefile import TableWriter
from perflow.store.views import macros
from perflow.tables.catalog import TABLES
from perflow.tables.columns import Privacy, Tables, columns


@pytest.mark.parametrize("declared", ["VARCHAR", "VARCHAR[]", "TEXT", "BLOB", "JSON"])
def test_text_must_say_how_private_it_is(declared):
    with pytest.raises(ValueError, match="must say how private"):
        columns(f"run_id PUBLIC, path {declared}")


def test_a_name_is_declared_once():
    with pytest.raises(ValueError, match="twice"):
        columns("rank INTEGER, rank BIGINT")
    with pytest.raises(ValueError, match="twice"):
        Tables(published={"a": "x INTEGER"}) + Tables(published={"a": "y INTEGER"})


def test_a_misspelt_column_is_an_error(tmp_path):
    with pytest.raises(KeyError, match="wal_s"):
        from_arrays(TABLES["waits"], 1, {"wal_s": 1.0})
    with pytest.raises(KeyError, match="wal_s"):
        from_rows(TABLES["waits"], [{"wal_s": 1.0}])
    with pytest.raises(KeyError, match="wal_s"):
        TableWriter(tmp_path / "waits.parquet", TABLES["waits"]).add(pa.table({"wal_s": [1.0]}))


def test_every_source_file_is_of_a_listed_source():
    files = Path(perflow.__file__).parent.glob("*/sources/*.*")
    assert {path.stem for path in files} == {*SOURCES, "__init__"}


def redact(declared, value):
    own = columns(f"run_id PUBLIC, app PUBLIC, text {declared}")
    with duckdb.connect() as connection:
        connection.execute(macros())
        connection.register("given", from_rows(own, [{"run_id": "r1", "text": value}]))
        return connection.sql(redacted(own, "FROM given")).fetchall()[0][2]


@pytest.mark.parametrize("privacy", [each.name for each in Privacy if each is not Privacy.PUBLIC])
@pytest.mark.parametrize("shape", ["", "[]"])
def test_no_private_text_keeps_a_folder(privacy, shape):
    text = "(lambda at /home/secret project/f.cpp:3:9)"
    assert "secret" not in str(redact(privacy + shape, [text] if shape else text))


@pytest.mark.parametrize(
    ("sentence", "left"),
    [
        ("Tiny I/O: 5 reads, on /home/my data/x.dat.", "Tiny I/O: 5 reads, on one file."),
        ("It reads ~/secret/x often.", "It reads one file."),
        ('Open descriptor 3: "../secret/x"', 'Open descriptor 3: "one file.'),
        ("Time in f(lambda at /src/a.cpp:3:9) grew.", "Time in f(lambda at a.cpp:3:9) grew."),
        ("Use I/O of 1 MiB / call, or 2 GB/s.", "Use I/O of 1 MiB / call, or 2 GB/s."),
    ],
)
def test_a_sentence_ends_at_its_first_path(sentence, left):
    assert redact("SENTENCE", sentence) == left


@dataclass(frozen=True)
class Pair:
    least_s: float
    most_s: float


def test_a_query_s_columns_go_to_fields_by_name():
    connection = duckdb.connect()
    assert list(typed_rows(connection.execute("select 2 as most_s, 1 as least_s"), Pair)) == [
        Pair(1, 2)
    ]
    with pytest.raises(TypeError, match="do not fit Pair"):
        list(typed_rows(connection.execute("select 1 as least_s, 2"), Pair))
