"""speedscope's JSON: one profile of the whole run, and one for each rank."""

import json
from collections import Counter, defaultdict
from typing import BinaryIO

from perflow.analysis.stacks import Function, Stacks


def write_speedscope(stacks: Stacks, file: BinaryIO) -> None:
    weights: dict[str, Counter[int]] = defaultdict(Counter, {"whole": Counter()})
    has_ranks = stacks.run.ranks > 1 and stacks.scope.rank is None
    for cost in stacks.costs(apart=True):
        weights["whole"][cost.path_id] += stacks.time_us(cost)
        if has_ranks and cost.rank is not None:
            weights[f"rank {cost.rank}"][cost.path_id] += stacks.time_us(cost)
    frames: dict[Function, int] = {}
    name = f"{stacks.run.app} {stacks.run.run_id}"
    profiles = [
        {
            "type": "sampled",
            "name": name if part == "whole" else part,
            "unit": "microseconds",
            "startValue": 0,
            "endValue": paths.total(),
            "samples": [
                [frames.setdefault(each, len(frames)) for each in stacks.paths[path]]
                for path in +paths
            ],
            "weights": list((+paths).values()),
        }
        for part, paths in weights.items()
    ]
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": name,
        "exporter": "perflow",
        "activeProfileIndex": 0,
        "shared": {
            "frames": [{"name": function, "file": module or ""} for function, module in frames]
        },
        "profiles": profiles,
    }
    file.write(json.dumps(document, separators=(",", ":")).encode())
