"""script_workloads.py NAME [NUMBER] runs one of these Python programs, and prints its seconds."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any


def spin() -> None:
    while time.thread_time() < 2:
        sum(range(20_000))


def deep(depth: int) -> None:
    """Spins under that many functions. As in a large program, no two share a page."""
    kept: list[object] = []
    scope: dict[str, Any] = {"level_0": spin}
    for level in range(1, 100):  # the same for each depth, so that only the spinning differs
        for name in (f"level_{level}", *(f"other_{level}_{n}" for n in range(80))):
            text = f"def {name}(): level_{level - 1}()"
            kept.append(code := compile(text, f"/project/package/module_{level // 4}.py", "exec"))
            exec(code, scope)
    scope[f"level_{depth}"]()


def by_rows(frame: Any) -> float:
    return sum(row["a"] * row["b"] for _, row in frame.iterrows())


def by_columns(frame: Any) -> None:
    for _ in range(60):
        frame.sort_values("b")


def rows(count: int) -> None:
    frame = import_module("pandas").DataFrame(
        {"a": range(count), "b": import_module("numpy").random.rand(count)}
    )
    by_rows(frame)
    by_columns(frame)


def count_up(limit: int) -> int:
    total = 0
    for number in range(limit):
        total += number % 7
    return total


def sort_texts(limit: int) -> int:
    return len(sorted(map(str, range(limit))))


def task(limit: int) -> int:
    return count_up(limit) + sort_texts(limit // 8)


def pool(tasks: int) -> None:
    with import_module("multiprocessing").get_context("spawn").Pool(2) as workers:
        workers.map(task, [1_000_000] * tasks)


def forward(model: Any, batch: Any) -> Any:
    return model(batch).square().mean()


def backward(loss: Any) -> None:
    loss.backward()


def update(optimizer: Any) -> None:
    optimizer.step()
    optimizer.zero_grad()


def train(steps: int) -> None:
    torch = import_module("torch")
    torch.set_num_threads(1)
    layers = [each for _ in range(4) for each in (torch.nn.Linear(512, 512), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers)
    optimizer, batch = torch.optim.Adam(model.parameters()), torch.rand(256, 512)
    for _ in range(steps):
        backward(forward(model, batch))
        update(optimizer)


WORKLOADS: dict[str, Callable[[int], None]] = {f.__name__: f for f in (deep, rows, pool, train)}

if __name__ == "__main__":
    began = time.perf_counter()
    WORKLOADS[sys.argv[1]](int(sys.argv[2]))
    print("seconds", time.perf_counter() - began)
