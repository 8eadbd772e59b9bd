"""The tables that cover a run as a whole: its paths, functions, lines and modules."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from perflow.model.call_paths import CallPath, CallPaths, Function
from perflow.model.sums import Integers
from perflow.process.source_locations import SourceLocation
from perflow.store.schema import Row

# The rows of a matrix of sums. Each counted event's follows.
SAMPLES, WEIGHT, FIRST_EVENT = range(3)

TableRows = Iterator[tuple[str, list[Row]]]

_PATHS_AT_ONCE = 4096


def _path_row(path_id: int, path: CallPath) -> Row:
    return {
        "path_id": path_id,
        "frames": [name for name, _ in path.functions],
        "modules": [module for _, module in path.functions],
        "category": path.categories[-1],
        "status": path.status,
    }


def function_rows(
    paths: CallPaths, sums: Integers, events: dict[int, str], traits: dict[Function, Row]
) -> TableRows:
    """`sums` has a column for each path. `events` names the rows that were counted."""
    own: dict[Function, list[int]] = defaultdict(list)
    within: dict[Function, list[int]] = defaultdict(list)
    weight_as: dict[Function, Counter[str]] = defaultdict(Counter)
    path_rows = []
    for path_id, (path, weight) in enumerate(zip(paths, sums[WEIGHT].tolist(), strict=True)):
        path_rows.append(_path_row(path_id, path))
        if len(path_rows) == _PATHS_AT_ONCE:
            yield "paths", path_rows
            path_rows = []
        own[path.functions[-1]].append(path_id)
        # As a dictionary, so that a recursive function counts once.
        for function, category in dict(zip(path.functions, path.categories, strict=True)).items():
            if function[1]:
                within[function].append(path_id)
                weight_as[function][category] += weight
    yield "paths", path_rows

    functions, counts = [], []
    for function, path_ids in within.items():
        name = {"function": function[0], "module": function[1]}
        total = sums[:, path_ids].sum(axis=1).tolist()
        if not any(total):
            continue  # it was only ever seen in a pause
        alone = sums[:, own[function]].sum(axis=1).tolist()
        seconds = {"self_s": alone[WEIGHT] / 1e6, "total_s": total[WEIGHT] / 1e6}
        kinds = {"category": weight_as[function].most_common(1)[0][0]}
        functions.append(name | kinds | seconds | {"language": "native"} | traits.get(function, {}))
        counts += [
            name | {"event": event, "self_value": alone[row], "total_value": total[row]}
            for row, event in events.items()
        ]
    yield "functions", functions
    yield "function_events", counts


def location_rows(
    weights_us: Counter[SourceLocation],
    loaded: dict[tuple[str, str | None], tuple[str, str | None]],
    readable: dict[tuple[str, str | None] | None, bool],
) -> TableRows:
    """`loaded` has each binary's module and build id. `readable` has those on a stack."""
    by_line: Counter[tuple[str, str | None, str | None, int | None]] = Counter()
    by_binary: Counter[object] = Counter()
    unnamed: Counter[object] = Counter()
    for location, weight in weights_us.items():
        by_line[*location.functions[-1], location.file, location.line] += weight
        by_binary[location.binary] += weight
        unnamed[location.binary] += 0 if location.named else weight
    lines = [
        {"function": function, "module": module, "file": file, "line": line, "self_s": weight / 1e6}
        for (function, module, file, line), weight in by_line.items()
        if weight
    ]
    yield "lines", lines
    modules = [
        {
            "module": module,
            "path": binary[0],
            "build_id": build_id,
            "self_s": by_binary[binary] / 1e6,
            "unsymbolized_s": unnamed[binary] / 1e6,
            "readable": readable.get(binary),
        }
        for binary, (module, build_id) in loaded.items()
    ]
    yield "modules", modules
