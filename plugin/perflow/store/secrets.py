"""Masks the credentials in command lines and environment variables.

One list of regular expressions does it, in Python as a run is stored and in DuckDB as an older run
is read. So each is written in what Python's `re` and RE2 have in common. They are applied to all of
a command's arguments at once, with a NUL before each.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from perflow.store.schema import Row

if TYPE_CHECKING:
    import pyarrow as pa

MASK = "MASKED"

# The names of options and variables. `--max-tokens` and `--key-size` are none, so "token" and "key"
# count only at a name's end. Short words count only whole, which spares `--bypass` and `--monkey`.
_ANYWHERE = (
    r"(?:(?i:pass(?:word|wd|phrase)|secret|api[-_]?key)|TOKEN|_KEY)(?:[-_.A-Z0-9][\w.-]{0,40})?"
)
_AT_END = r"(?i:token|credentials?|authorization|(?:access|private|secret|licen[cs]e|auth|app)key)"
_WHOLE = r"(?i:key|pass|pwd|pw|auth)"
_NAME = (
    rf"(?:[\w.-]*{_ANYWHERE}"
    rf"|(?:[\w.-]*(?:{_AT_END}|[a-z](?:Key|Pass|Pwd|Auth))|(?:[\w.-]*[-_.])?{_WHOLE})"
    r"(?:[-_.]?(?i:[0-9]+|value|string))?)"
)
# A word of a shell script, of JSON or of a header, with any quoted parts.
_QUOTED = r""""[^"\x00]*"|'[^'\x00]*'|\\[^\x00]"""
_REST = rf"""(?:{_QUOTED}|[^\s\x00"'])"""
_SHAPES = (
    r"gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}"
    r"|sk-(?:(?:proj|ant|or|svcacct)-[\w-]{20,}|[A-Za-z0-9]{20,})|[rs]k_(?:live|test)_\w{16,}"
    r"|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w.-]{20,}"
    r"|pypi-Ag[\w-]{30,}|npm_[A-Za-z0-9]{36}|eyJ\w{8,}(?:-\w*){0,9}\.[\w-]{8,}\.[\w-]*"
)
# Each pattern's first group stays, and the replacement follows it.
_RULES = (
    (r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^\x00]*", MASK),
    # A shell's script is many words in one argument. The mark keeps the next rule away from it.
    (r"(sh\x00-[a-z]*c\x00)", "\x01"),
    (rf"(\x00{_NAME}=)[^\x00]+", MASK),
    (rf"(\x00-{_NAME}\x00)-?[^-\x00][^\x00]*", MASK),
    # The user information of a URL, whose password may have a slash in it.
    (r"(://)[^/\s\x00:@]*:[0-9]*[^0-9/\s\x00:@][^\s\x00:@]*@", MASK + "@"),
    (r"(://)[^/\s\x00]*@", MASK + "@"),
    (r"([\x00\s=][\w.-]+:)[^\s\x00@/:]+@", MASK + "@"),
    (rf"""([?&](?:{_NAME}|(?i:sig|(?:x-amz-|x-goog-)?signature))=)[^&\s\x00"']+""", MASK),
    (rf"""([^\w.?&-]{_NAME}\\?["']?\s*[=:]\s*)(?:(?i:bearer|basic|token) +)?{_REST}+""", MASK),
    (rf"""([\x00\x01\s"']-{_NAME} +)-?(?:{_QUOTED}|[^-\s\x00"']){_REST}*""", MASK),
    # curl's -u, and the -p of the programs where that is no port, prefix or number of processes.
    (rf"([\x00\s](?:-u|--user)[\x00\s=]?[\w.@-]+:){_REST}+", MASK),
    (rf"((?:mysql|mariadb)[\w-]{{0,16}}(?:[\x00 ][^\x00 ]+){{0,12}}?[\x00 ]-p){_REST}+", MASK),
    (rf"(sshpass[\x00 ]-p[\x00 ]?){_REST}+", MASK),
    (r"(\bBearer )[\w.~+/=-]+", MASK),
    (rf"(\b)(?:{_SHAPES})", MASK),
    (r"(sh\x00-[a-z]*c\x00)\x01", ""),
)
# A word of a command, as shlex.join writes it.
_WORD = r"""(?:'[^']*'|"'"|[^ ])+"""
_QUOTED_WORD = r"(?s)'.*'"
_PLAIN_WORD = r"[\w@%+=:,./-]+"
_ESCAPED_QUOTE = "'\"'\"'"


@cache
def _compiled() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern, re.ASCII), rf"\g<1>{new}") for pattern, new in _RULES]


@lru_cache(maxsize=1024)  # a job's ranks mostly have the same arguments
def _mask_joined(text: str) -> str:
    for pattern, replacement in _compiled():
        text = pattern.sub(replacement, text)
    return text


def mask_arguments(arguments: Sequence[str]) -> list[str]:
    """A command's words, or NAME=VALUE entries."""
    return _mask_joined("".join(f"\0{word}" for word in arguments)).split("\0")[1:]


def mask_text(text: str) -> str:
    return " ".join(mask_arguments([text]))


def mask_command(command: str) -> str:
    words = [
        word[1:-1].replace(_ESCAPED_QUOTE, "'") if re.fullmatch(_QUOTED_WORD, word) else word
        for word in re.findall(_WORD, command)
    ]
    masked = mask_arguments(words)
    return command if masked == words else shlex.join(masked)


# In any table, of a node file or published, a column of one of these names is masked.
_MASKS: dict[str, Callable[[Any], Any]] = {
    "arguments": mask_arguments,
    "environment": mask_arguments,
    "command": mask_command,
    "job_name": mask_text,
}


def mask_row(row: Row) -> Row:
    return row | {name: mask(row[name]) for name, mask in _MASKS.items() if row.get(name)}


def mask_table(table: pa.Table) -> pa.Table:
    import pyarrow as pa

    for name in _MASKS.keys() & set(table.column_names):
        field = table.schema.field(name)
        values = [value and _MASKS[name](value) for value in table[name].to_pylist()]
        table = table.set_column(
            table.column_names.index(name), field, pa.array(values, field.type)
        )
    return table


def masked_columns(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if name in _MASKS]


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _sql_arguments(words: str) -> str:
    text = f"chr(0) || array_to_string({words}, chr(0))"
    for pattern, new in _RULES:
        replacement = _literal(r"\1" + new)
        text = f"regexp_replace({text}, {_literal(pattern)}, {replacement}, 'g')"
    return f"if(len({words}) > 0, string_split({text}, chr(0))[2:], {words})"


def _sql_command(command: str) -> str:
    quote, escaped = _literal("'"), _literal(_ESCAPED_QUOTE)
    is_quoted = f"regexp_full_match(w, {_literal(_QUOTED_WORD)})"
    unquoted = f"if({is_quoted}, replace(w[2:-2], {escaped}, {quote}), w)"
    words = f"[{unquoted} FOR w IN regexp_extract_all({command}, {_literal(_WORD)})]"
    is_plain = f"regexp_full_match(w, {_literal(_PLAIN_WORD)})"
    quoted = f"if({is_plain}, w, {quote} || replace(w, {quote}, {escaped}) || {quote})"
    joined = f"if(masked = words, {command}, array_to_string([{quoted} FOR w IN masked], ' '))"
    # A list of one item stands in for a variable.
    return f"[[{joined} FOR masked IN [{_sql_arguments('words')}]][1] FOR words IN [{words}]][1]"


def sql_masked(column: str) -> str:
    """DuckDB's expression for what `mask_row` makes of a column."""
    if _MASKS[column] is mask_arguments:
        return _sql_arguments(column)
    if _MASKS[column] is mask_command:
        return _sql_command(column)
    return f"if({column} IS NULL, NULL, {_sql_arguments(f'[{column}]')}[1])"
