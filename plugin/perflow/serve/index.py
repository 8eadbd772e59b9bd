"""The little that the server keeps of every run, so that a list or a sum reads no file.

It lasts only as long as the server. Each request looks at which folders can be read and which have
changed, so it follows permissions, `perflow delete` and retention at once.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, time
from pathlib import Path

from perflow.analysis.compare.regressions import define_slowdowns
from perflow.analysis.query import Connection, bound, queries_in
from perflow.on_demand import process_new_runs
from perflow.render.verdict import ASLEEP
from perflow.store import log
from perflow.store.catalog import Catalog
from perflow.store.paths import Store, UserFolder, own_name, user_name
from perflow.store.views import macros, new_connection, views_in

# In days before today's start.
PERIODS = (7, 30, 90, 365)
_QUERIES = queries_in(Path(__file__).with_suffix(".sql"))
_FOR_LIST = ("runs", "findings")
_RANK_VERDICTS = "CREATE OR REPLACE VIEW rank_verdicts AS SELECT run_id, rank, useful_s FROM ranks"
_USERS_AT_ONCE = 250

_Folders = dict[UserFolder, int]  # each with its log's version


def midnight() -> float:
    return datetime.combine(date.today(), time()).timestamp()


class Index:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._lock = threading.Lock()
        self._connection = new_connection()
        self._connection.execute("CREATE SCHEMA kept; CREATE SCHEMA source")
        self._loaded: dict[str, _Folders] = {}
        self._tables: tuple[str, ...] = ()
        self._midnight = 0.0

    @property
    def is_staff(self) -> bool:
        """Whether the caller could read others' runs at the last look."""
        return bool(self._loaded.keys() - {own_name()})

    def folders_of(self, users: set[str]) -> list[UserFolder]:
        return [folder for user in users for folder in self._loaded.get(user, ())]

    def _readable(self) -> dict[str, _Folders]:
        found: dict[str, _Folders] = {}
        for folder in self.store.readable_folders():
            with suppress(OSError):  # it has gone, or been shut, meanwhile
                owner, version = user_name(folder.owner() or 0), log.newest_version(folder)
                found.setdefault(owner, {})[folder] = version
        return found

    def _load(self, users: dict[str, _Folders], *, is_first: bool) -> None:
        """They replace those users' rows."""
        catalog = Catalog(self.store, folders=[folder for own in users.values() for folder in own])
        has_site = "slowdowns" in self._tables
        wanted = " ".join(_QUERIES[table] for table in self._tables)
        values = {"asleep": ASLEEP, "periods": list(PERIODS), "midnight": self._midnight}
        with self._connection.cursor() as source:
            source.execute("USE source; BEGIN")
            source.execute(catalog.definitions(views_in(f"{wanted} comparable_runs programs")))
            if has_site:
                define_slowdowns(source, max(PERIODS) + 1)
            for table in self._tables:
                start = f"CREATE OR REPLACE TABLE kept.{table} AS"
                if not is_first:
                    forget = f"DELETE FROM kept.{table} WHERE list_contains(?, owner)"
                    source.execute(forget, [list(users)])
                    start = f"INSERT INTO kept.{table}"
                source.execute(f"{start} {_QUERIES[table]}", bound(_QUERIES[table], values))
            if is_first and has_site:
                source.execute(f"USE kept; {macros()}")
                source.execute(_RANK_VERDICTS)
            source.execute("COMMIT")
        self._loaded = {user: own for user, own in (self._loaded | users).items() if own}

    def _refresh(self, *, everyone: bool) -> None:
        readable = self._readable()
        tables = tuple(_QUERIES) if readable.keys() - {own_name()} else _FOR_LIST
        if (tables, today := midnight()) != (self._tables, self._midnight):
            self._tables, self._midnight, self._loaded = tables, today, {}
            try:
                self._load({}, is_first=True)
            except BaseException:
                self._tables = ()
                raise
            everyone = True
        changed = [
            user
            for user in readable.keys() | self._loaded.keys()
            if readable.get(user) != self._loaded.get(user)
            # What may no longer be read goes at once. Others' new runs can wait until asked for.
            if everyone or user == own_name() or user not in readable
        ]
        for start in range(0, len(changed), _USERS_AT_ONCE):
            users = changed[start : start + _USERS_AT_ONCE]
            self._load({user: readable.get(user, {}) for user in users}, is_first=False)

    @contextmanager
    def current(self, *, everyone: bool) -> Iterator[Connection]:
        """Its tables, up to date for the caller's runs or for everyone's. One request at a time."""
        with self._lock:
            process_new_runs(self.store)
            self._refresh(everyone=everyone)
            with self._connection.cursor() as kept:
                yield kept.execute("USE kept")
