"""How soon `perflow serve` answers on a long history."""

import html
import os
import re
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from bench import PERFLOW, Bench
from figures import Figure
from scale import site_store
from site_history import FIRST_UID, Shape

_LISTS = "", "?user=*", "?user=*&q=input1+longer&sort=-cost", "?user=*&finding=sleep&page=50"
_SITE = "apps functions libraries users accounts findings gpus nodes regressions"


def _fetch(url: str) -> tuple[float, str]:
    began = time.perf_counter()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        page = response.read().decode()
    return time.perf_counter() - began, page


def _links(url: str, start: str) -> list[str]:
    return [
        html.unescape(each) for each in re.findall(rf'href="\./({start}[^"]*)"', _fetch(url)[1])
    ]


def _views(base: str) -> Iterator[tuple[str, str, float | None]]:
    """Each with its name, its address and its target."""
    yield from ((f"the list /{query}", query, 1) for query in _LISTS)
    yield from ((f"the site: {view}", f"site?view={view}", 1) for view in _SITE.split())
    yield "  a function's users", _links(f"{base}site?view=functions", r"site\?view=code")[0], 1
    own = _links(base, r"run\?")
    yield "a run's page", own[0], 2
    yield "  of the heaviest user", _links(f"{base}?user={FIRST_UID + 1}", r"run\?")[0], 2
    yield (
        "a comparison",
        "diff?" + "&".join(each.replace("run?id", "run") for each in own[:2]),
        None,
    )
    yield "a history", _links(base, r"history\?")[0], None


def figures(bench: Bench) -> Iterator[Figure]:
    """Each view's first request is among its values."""
    store = site_store(bench, Shape(500, 100_000, 30))
    began = time.perf_counter()
    variables = os.environ | {"PERFLOW_STORE": str(store.root)}
    command = [PERFLOW, "serve", "--port=0"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            base = next(iter(server.stdout or ())).strip()
            yield Figure("100,000 runs, as staff: starting", [time.perf_counter() - began], "s")
            for what, view, at_most in _views(base):
                yield Figure(
                    what, [_fetch(base + view)[0] for _ in range(bench.rounds)], "s", at_most
                )
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            yield Figure("the server's peak memory", [int(peak[0]) * 1024 / 1e6], "MB")
        finally:
            server.terminate()
