"""An instrumented program's tables: which probes ran, and its loops."""

from perflow.tables.columns import Tables, passed_through

_PROBE = """kind PUBLIC, name CODE, module PUBLIC, file PATH, line INTEGER, address BIGINT,
    ran BOOLEAN"""
_LOOP = """function CODE, module PUBLIC, file PATH, line INTEGER, address BIGINT, parent BIGINT,
    iterations BIGINT, self_s DOUBLE, total_s DOUBLE"""

TABLES = Tables(
    node={"instrumented": _PROBE}, published={"instrumented": f"run_id PUBLIC, {_PROBE}"}
) + passed_through("loop", "loops", _LOOP)
