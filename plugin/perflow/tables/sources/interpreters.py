"""The tables of Python, R and Java, beside their frames in the tables of samples."""

from perflow.tables.columns import OF_PROCESS, Tables, passed_through

# What a script's seconds are spent on. Each has a column in `script_lines`.
ACTIVITIES = ("script", "native", "import", "garbage", "compile", "system", "blocked")

TABLES = passed_through(
    "interpreter",
    "interpreters",
    "language PUBLIC, version PUBLIC, supported BOOLEAN, stacks BIGINT, unread BIGINT",
) + Tables(
    published={
        "script_lines": f"""run_id PUBLIC, function CODE, module PUBLIC, file PATH, line INTEGER,
            language PUBLIC, {", ".join(f"{activity}_s DOUBLE" for activity in ACTIVITIES)}""",
        # A tree, since these stacks are many and deep, and are seldom asked for.
        "native_frames": """run_id PUBLIC, frame_id INTEGER, parent_id INTEGER, function CODE,
            module PUBLIC, category PUBLIC""",
        "native_samples": f"""{OF_PROCESS}, thread INTEGER, frame_id INTEGER, status PUBLIC,
            samples BIGINT, cpu_s DOUBLE""",
    },
)
