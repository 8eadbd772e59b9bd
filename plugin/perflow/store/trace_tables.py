"""The tables of `perflow trace`. A node file has each with `process`, and a run with its rank."""

TRACE_TABLES: dict[str, str] = {}
