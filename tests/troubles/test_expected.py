"""Each trouble gives the tables and the report that are kept beside its node files.

After a change that is meant, `--update-expected` writes them again. Read the difference.
"""

import zlib
from collections import defaultdict

import pytest

from harness.troubles import NAMES, TROUBLES, run_id
from perflow.store.catalog import Catalog
from perflow.tables.catalog import TABLES

# They depend on who copied the files, and when.
NOT_FIXED = {"run_id", "user_name", "stored_at"}


def _text(value):
    return f"{round(value, 9):z.6g}" if isinstance(value, float) else str(value)


def _summary(values):
    """A column's one value, or the sum of its numbers, or a checksum of its texts."""
    known = [value for value in values if value is not None]
    if len({*map(_text, values)}) == 1:
        return _text(values[0])
    if all(isinstance(value, int | float) for value in known):
        return f"sum {_text(sum(known))}"
    return f"crc {zlib.crc32(repr(sorted(map(_text, known))).encode()):08x}"


@pytest.fixture(scope="module")
def described(kept):
    """For each run, a line for each table that has rows of it."""
    lines = defaultdict(list)
    with Catalog(kept.store).connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        for table in sorted(TABLES):
            columns = [f'"{name}"' for name in TABLES[table] if name not in NOT_FIXED]
            lists = ", ".join(f"list({column})" for column in columns)
            for run, *values in connection.sql(
                f"select run_id, {lists} from {table} group by 1"
            ).fetchall():
                cells = (
                    f"{column[1:-1]} {_summary(own)}"
                    for column, own in zip(columns, values, strict=True)
                    if any(value is not None for value in own)
                )
                lines[run].append(f"{table} ({len(values[0])}): {'; '.join(cells)}\n")
    return lines


@pytest.fixture
def check(request):
    def compare(path, text):
        if request.config.getoption("--update-expected"):
            path.write_text(text)
        assert text == path.read_text()

    return compare


@pytest.mark.parametrize("name", NAMES)
def test_tables(described, check, name):
    check(TROUBLES / name / "tables.txt", "".join(described[run_id(name)]))


@pytest.mark.parametrize("name", NAMES)
def test_report(kept, check, name):
    check(TROUBLES / name / "report.txt", kept.perflow("report", name))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("v1_base", "v1_again"),
        ("v1_base", "v1_slower"),
        ("v1_base", "v1_spread"),
        ("v2_base", "v2_uneven"),
        ("v2_base", "v2_sleeps"),
        ("amdahl_1", "amdahl_2"),
    ],
)
def test_diff(kept, check, a, b):
    check(TROUBLES / b / "diff.txt", kept.perflow("diff", a, b))
