"""What --redact replaces, by each text column's declared privacy.

It is done in the views, so no page or export can miss a place.
"""

from collections.abc import Callable

from perflow.tables.columns import Column, Columns, Privacy


def _base_name(text: str) -> str:
    return f"regexp_replace({text}, '^.*/', '', 's')"


def _code_name(text: str) -> str:
    """Compilers put a file in some names: (lambda at /home/…/f.cpp:3:9)."""
    return rf"regexp_replace({text}, '(\(| at )[^()]*/', '\1', 'g')"


def _sentence(text: str) -> str:
    """A path may have spaces in it, so all that follows its start goes too."""
    # The folders in a function's name go first, which spares the rest of the sentence.
    named = rf"regexp_replace({text}, '( at )/[^()]*/([^()/]*:\d+:\d+\))', '\1\2', 'g')"
    return rf"""regexp_replace({named}, '(^|[\s(=:"''`])(~|\.\.?)?/\S.*', '\1one file.', 's')"""


def _data_file(text: str) -> str:
    return f"'[file ' || dense_rank() OVER (PARTITION BY run_id ORDER BY {text}) || ']'"


def _arguments(words: str) -> str:
    number = f"dense_rank() OVER (PARTITION BY app ORDER BY arguments_digest({words}))"
    return f"if(len({words}) > 0, ['[arguments ' || {number} || ']'], {words})"


# These work on each item of a list, too.
_BY_ITEM: dict[Privacy, Callable[[str], str]] = {
    Privacy.CODE: _code_name,
    Privacy.PATH: _base_name,
    Privacy.SENTENCE: _sentence,
}


def _replacement(name: str, column: Column, columns: Columns) -> str:
    """Where a privacy has no meaning for a column's shape, nothing of the column is left."""
    quoted, is_list = f'"{name}"', column.sql_type.endswith("[]")
    if replace := _BY_ITEM.get(column.privacy):
        return f"[{replace('item')} FOR item IN {quoted}]" if is_list else replace(quoted)
    if column.privacy is Privacy.DATA_FILE and not is_list:
        return _data_file(quoted)
    if column.privacy is Privacy.ARGUMENTS and is_list and "app" in columns:
        return _arguments(quoted)
    return f"NULL::{column.sql_type}"


def redacted(columns: Columns, select: str) -> str:
    replacements = ", ".join(
        f'{_replacement(name, column, columns)} AS "{name}"'
        for name, column in columns.items()
        if column.privacy is not Privacy.PUBLIC
    )
    return f"SELECT * REPLACE ({replacements}) FROM ({select})" if replacements else select
