"""The tables of `perflow trace`."""

from perflow.tables.columns import Tables, passed_through

_COUNTS = """records BIGINT, instructions BIGINT, unique_instructions BIGINT,
    unfetched_instructions BIGINT, loads BIGINT, stores BIGINT, prefetches BIGINT"""
_MISSES = """l1i_misses BIGINT, l1d_load_misses BIGINT, l1d_store_misses BIGINT,
    ll_instruction_misses BIGINT, ll_load_misses BIGINT, ll_store_misses BIGINT"""
_PLACE = "function CODE, module PUBLIC, file PATH, line INTEGER"

_DECLARATIONS = {
    "trace_analyses": f"""path PATH, tools PUBLIC[], architecture PUBLIC, workers INTEGER,
        analysis_s DOUBLE, threads INTEGER, {_COUNTS}, line_bytes INTEGER, lines BIGINT,
        first_accesses BIGINT, mean_distance DOUBLE, median_distance BIGINT, {_MISSES},
        cores INTEGER, quantum BIGINT, block_threshold_us BIGINT, block_scale BIGINT,
        max_block BIGINT, max_load_imbalance DOUBLE, imbalance DOUBLE, peak_imbalance DOUBLE""",
    "trace_threads": f"thread INTEGER, pid BIGINT, tid BIGINT, {_COUNTS}, {_MISSES}",
    "trace_reuse": "distance BIGINT, count BIGINT, data_count BIGINT",
    "trace_caches": """cache PUBLIC, size_bytes BIGINT, ways INTEGER, accesses BIGINT,
        misses BIGINT, miss_rate DOUBLE""",
    "trace_misses": f"pid BIGINT, address BIGINT, {_PLACE}, {_MISSES}",
    "trace_cores": f"""core INTEGER, instructions BIGINT, idle BIGINT, switches BIGINT,
        preemptions BIGINT, blocks BIGINT, migrations BIGINT, balancing_waits BIGINT,
        balancing_wait_s DOUBLE, {_MISSES}""",
    "trace_opcodes": """function CODE, module PUBLIC, mnemonic PUBLIC, instruction_class PUBLIC,
        count BIGINT""",
    "trace_branches": f"""pid BIGINT, address BIGINT, mnemonic PUBLIC, {_PLACE}, taken BIGINT,
        not_taken BIGINT""",
    "trace_sharing": f"""pid BIGINT, tid BIGINT, cache_line BIGINT, first_byte INTEGER,
        last_byte INTEGER, variable CODE, variable_offset BIGINT, address BIGINT, {_PLACE},
        loads BIGINT, stores BIGINT, false_accesses BIGINT, true_accesses BIGINT""",
}

TABLES = sum((passed_through(name, name, text) for name, text in _DECLARATIONS.items()), Tables())
