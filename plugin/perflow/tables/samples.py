"""The tables of samples: by address in a node file, and by function name once published."""

from perflow.tables.columns import OF_PROCESS, Tables, columns

MAX_EVENTS = 8

# The state of a row of `wall` for a thread that waited for a lock while others of its rank ran.
CONTENDED = "contended"

_COUNTS = ", ".join(f"count_{i} BIGINT" for i in range(MAX_EVENTS))
_ON_PATH = f"{OF_PROCESS}, thread INTEGER, path_id INTEGER"

TABLES = Tables(
    node={
        # One with a language is no binary. Its `path` is its name, and its frames are in `name`.
        "module": "module INTEGER, path PATH, build_id PUBLIC, binary PUBLIC, language PUBLIC",
        "frame": "frame INTEGER, parent INTEGER, module INTEGER, address BIGINT",
        "sample": f"""process INTEGER, thread INTEGER, time_us BIGINT, frame INTEGER,
            status INTEGER, samples BIGINT, weight_us BIGINT, cpu INTEGER, {_COUNTS}""",
        "pause": """process INTEGER, thread INTEGER, frame INTEGER, status INTEGER,
            began_ns BIGINT, ended_ns BIGINT""",
        "wall": """process INTEGER, thread INTEGER, frame INTEGER, status INTEGER, state PUBLIC,
            wait PUBLIC, wall_s DOUBLE, until_us BIGINT""",
        # Frames that came with their names: a script's, generated code, and those of some imports.
        "name": "module INTEGER, address BIGINT, function CODE, file PATH, line INTEGER",
    },
    published={
        "modules": """run_id PUBLIC, module PUBLIC, path PATH, build_id PUBLIC, self_s DOUBLE,
            unsymbolized_s DOUBLE, readable BOOLEAN""",
        "functions": """run_id PUBLIC, function CODE, module PUBLIC, category PUBLIC,
            self_s DOUBLE, total_s DOUBLE, language PUBLIC, is_unoptimized BOOLEAN""",
        "lines": """run_id PUBLIC, function CODE, module PUBLIC, file PATH, line INTEGER,
            self_s DOUBLE""",
        "function_events": """run_id PUBLIC, function CODE, module PUBLIC, event PUBLIC,
            self_value BIGINT, total_value BIGINT""",
        # A call path is stored once per run, and the tables below refer to it by its id.
        "paths": """run_id PUBLIC, path_id INTEGER, frames CODE[], modules PUBLIC[],
            category PUBLIC, status PUBLIC""",
        "path_samples": f"{_ON_PATH}, samples BIGINT, cpu_s DOUBLE",
        "path_events": f"{_ON_PATH}, event PUBLIC, value BIGINT",
        "path_times": f"{_ON_PATH}, time_s DOUBLE, width_s DOUBLE, samples BIGINT, cpu_s DOUBLE",
        "path_walls": """run_id PUBLIC, rank INTEGER, path_id INTEGER, state PUBLIC, wait CODE,
            wall_s DOUBLE, work_s DOUBLE, is_fault BOOLEAN, until_s DOUBLE""",
        "path_locks": f"{_ON_PATH}, wall_s DOUBLE",
    },
)

# What symbolizing hands to summarizing. An address's functions are outermost first.
NAMES = columns("""path PATH, binary PUBLIC, address BIGINT, functions CODE[], file PATH,
    line INTEGER, named BOOLEAN, readable BOOLEAN, spins BOOLEAN, is_unoptimized BOOLEAN,
    is_fault BOOLEAN""")
VARIABLES = columns("path PATH, binary PUBLIC, start BIGINT, size BIGINT, name CODE")
