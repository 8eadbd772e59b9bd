"""What a heap profile adds to a malloc and its free, beside heaptrack and Massif."""

import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from figures import HERE, Figure
from perflow.resources import heap_library


def heap_figures(
    folder: Path, rounds: int, environment: Callable[[str | None], dict[str, str]]
) -> Iterator[Figure]:
    program = folder / "allocate"
    subprocess.run(["cc", "-O2", "-g", HERE / "allocate.c", "-o", program], check=True)

    def pair_ns(spec: str | None, *tool: str) -> float:
        variables = environment(spec)
        if spec:
            variables["LD_PRELOAD"] = f"{heap_library()}:{variables['LD_PRELOAD']}"
        command = [*tool, str(program), "41"]
        said = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True)
        return float(re.findall(r"pair_ns (\S+)", said.stdout)[0])

    peers = {"heaptrack": ["heaptrack", "-o", "heaptrack"], "Massif": ["valgrind", "--tool=massif"]}
    peers = {name: tool for name, tool in peers.items() if shutil.which(tool[0])}
    added: dict[str, list[float]] = {name: [] for name in ("heap", "heap=exact", *peers)}
    plain = []
    for _ in range(rounds):
        plain.append(pair_ns(None))
        for name, found in added.items():
            found.append(
                (pair_ns(None, *peers[name]) if name in peers else pair_ns(name)) - plain[-1]
            )
    yield Figure("malloc and free, plain", plain, "ns")
    for name, found in added.items():
        yield Figure(f"  added by {name}", found, "ns", 15 if name == "heap" else None)
    for name in peers:
        ratios = [
            ours / theirs for ours, theirs in zip(added["heap=exact"], added[name], strict=True)
        ]
        yield Figure(f"  heap=exact / {name}", ratios, "", 1 if name == "heaptrack" else None)
