"""The tables of `perflow valgrind`."""

from perflow.tables.columns import passed_through
from perflow.tables.sources.heap import SITE

_ERROR = f"""kind PUBLIC, message SENTENCE, {SITE}, count BIGINT, leaked_bytes BIGINT,
    indirect_bytes BIGINT, leaked_blocks BIGINT"""
_MASSIF = """snapshot INTEGER, time BIGINT, time_unit PUBLIC, heap_bytes BIGINT,
    extra_bytes BIGINT, stack_bytes BIGINT, is_peak BOOLEAN"""
_COST = """dump CODE, function CODE, module PUBLIC, file PATH, event PUBLIC, is_first BOOLEAN,
    self_value BIGINT, total_value BIGINT, calls BIGINT"""
_CALL = "dump CODE, caller CODE, callee CODE, calls BIGINT, value BIGINT"

TABLES = (
    passed_through("valgrind_error", "valgrind_errors", _ERROR)
    + passed_through("massif", "massif", _MASSIF)
    + passed_through("callgrind_cost", "callgrind_costs", _COST)
    + passed_through("callgrind_call", "callgrind_calls", _CALL)
)
