"""What --redact replaces. It is done in the views, so no page or export can miss a place."""


def _base_name(column: str) -> str:
    return f"regexp_replace({column}, '^.*/', '', 's')"


def _in_name(name: str) -> str:
    """Compilers put a file in some names: (lambda at /home/…/f.cpp:3:9)."""
    return rf"regexp_replace({name}, '(\(| at )[^()]*/', '\1', 'g')"


def _in_sentence(column: str) -> str:
    return _in_name(f"regexp_replace({column}, ' on /.*', ' on one file.', 's')")


_FUNCTION = {"function": _in_name("function")}
_SOURCE = _FUNCTION | {"file": _base_name("file")}
_FRAMES = {"frames": f"[{_in_name('frame')} FOR frame IN frames]"}
# A number in place of arguments or a path keeps different ones apart.
_REPLACED = {
    "runs": {
        "command": "NULL::VARCHAR",
        "environment": "NULL::VARCHAR[]",
        "arguments": """if(len(arguments) > 0,
            ['[arguments ' || dense_rank() OVER (PARTITION BY app
                ORDER BY arguments_digest(arguments)) || ']'],
            arguments)""",
        "job_name": _base_name("job_name"),
    },
    "processes": {"command": "NULL::VARCHAR", "exe": _base_name("exe")},
    "modules": {"path": _base_name("path")},
    "functions": _FUNCTION,
    "function_events": _FUNCTION,
    "lines": _SOURCE,
    "parallel_regions": _SOURCE,
    "paths": _FRAMES,
    "heap_sites": _SOURCE | _FRAMES,
    "valgrind_errors": _SOURCE | _FRAMES,
    "region_calls": {"path": f"[{_in_name('part')} FOR part IN path]"},
    "instrumented": {"name": _in_name("name"), "file": _base_name("file")},
    "loops": _SOURCE,
    "memory_accesses": _SOURCE,
    "callgrind_costs": _SOURCE,
    "callgrind_calls": {name: _in_name(name) for name in ("caller", "callee")},
    "trace_analyses": {"path": _base_name("path")},
    "trace_misses": _SOURCE,
    "files": {"path": "'[file ' || dense_rank() OVER (PARTITION BY run_id ORDER BY path) || ']'"},
    "findings": _FUNCTION | {c: _in_sentence(c) for c in ("message", "evidence", "next_step")},
}


def redacted(table: str, select: str) -> str:
    if table not in _REPLACED:
        return select
    columns = ", ".join(f'{value} AS "{name}"' for name, value in _REPLACED[table].items())
    return f"SELECT * REPLACE ({columns}) FROM ({select})"
