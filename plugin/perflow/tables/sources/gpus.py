"""A run's GPUs, their use over time, and what the host ran while they were idle."""

from perflow.tables.columns import Tables

# The shares of an interval. A GPU's are their means over its intervals.
FRACTIONS = tuple(
    f"{name}_fraction" for name in ("busy", "sm", "tensor", "throttled", "overheated")
)
# Of a GPU's idle time: before it was first busy, between its uses, and after its last.
PHASES = START, BETWEEN, END = "start", "between", "end"

_SHARES = ", ".join(f"{name} DOUBLE" for name in FRACTIONS)
_GPU = "uuid PUBLIC, model PUBLIC, memory_bytes BIGINT, is_slice BOOLEAN, is_shared BOOLEAN"
_USAGE = f"interval_s DOUBLE, used_memory_bytes BIGINT, power_w DOUBLE, {_SHARES}"

TABLES = Tables(
    node={
        # `processes` are those of the file that used it. It is NULL where the driver cannot say.
        "gpu": f"gpu INTEGER, {_GPU}, processes INTEGER[]",
        "gpu_interval": f"gpu INTEGER, time_us BIGINT, {_USAGE}",
    },
    published={
        "gpus": f"""run_id PUBLIC, host PUBLIC, gpu INTEGER, {_GPU}, peak_memory_bytes BIGINT,
            energy_j DOUBLE, power_w DOUBLE, {_SHARES}, measured_s DOUBLE, is_used BOOLEAN,
            first_use_s DOUBLE, last_use_s DOUBLE, ranks INTEGER[]""",
        "gpu_usage": f"run_id PUBLIC, host PUBLIC, uuid PUBLIC, time_s DOUBLE, {_USAGE}",
        "path_gpu_idle": """run_id PUBLIC, rank INTEGER, path_id INTEGER, phase PUBLIC,
            state PUBLIC, wait CODE, idle_s DOUBLE""",
    },
)
