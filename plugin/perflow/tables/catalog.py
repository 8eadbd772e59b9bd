"""Every stored table. docs/schema.md and docs/formats.md say what the columns mean.

A table may gain columns at its end, and they are NULL in the files that were written before. A
column is never removed, renamed or given another type.
"""

from perflow.sources import source_modules
from perflow.tables import runs, samples, verdicts
from perflow.tables.columns import Columns, Tables, columns

_ALL: Tables = sum(
    (module.TABLES for module in source_modules("tables").values()),
    runs.TABLES + samples.TABLES + verdicts.TABLES,
)

# What one node delivers for one run.
NODE_TABLES: dict[str, Columns] = {name: columns(text) for name, text in _ALL.node.items()}
# What SQL reads.
TABLES: dict[str, Columns] = {name: columns(text) for name, text in _ALL.published.items()}
PASSED_THROUGH = _ALL.passed_through
