"""Collects which interpreters a process had, and how many of its stacks they could be read in."""

from perflow.collect.context import Collector, ProcessSpool
from perflow.collect.script_frames import LANGUAGES
from perflow.collect.spool import LARGEST, Records
from perflow.store.schema import Row


def interpreter_rows(records: Records, process: int) -> list[Row]:
    rows = []
    for record in records:
        language, version = LANGUAGES.get(int(record["language"])), int(record["version"])
        row = {"process": process, "language": language, "supported": bool(record["is_supported"])}
        row["version"] = f"{'3.' if language == 'python' else ''}{version}" if version else None
        row |= {name: min(int(record[name]), LARGEST) for name in ("stacks", "unread")}
        rows += [row] if language else []
    return rows


class InterpreterCollector(Collector):
    def add_process(self, process: ProcessSpool) -> None:
        records = process.spool.table("interpreter")
        self.out.add_rows("interpreter", interpreter_rows(records, process.number))


COLLECTOR = InterpreterCollector
