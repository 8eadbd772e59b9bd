"""torch_workload.py steady|paused|loader SECONDS. It prints its steps a second."""

import sys
import time

import torch


def decode():
    end = time.thread_time() + 0.05
    while time.thread_time() < end:
        sum(range(2000))
    return torch.zeros(16)


class Images(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            yield decode()


def step(weights):
    for _ in range(4):
        torch.mm(weights, weights)
    torch.cuda.synchronize()


def train(kind, seconds):
    weights = torch.zeros(4096, 4096, device="cuda")
    held = torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
    batches = (
        iter(torch.utils.data.DataLoader(Images(), num_workers=1)) if kind == "loader" else None
    )
    step(weights)
    steps, began = 0, time.monotonic()
    while (before := time.monotonic()) < began + seconds:
        if kind == "loader":
            next(batches)
        step(weights)
        if kind == "paused":
            time.sleep((time.monotonic() - before) / 2)
        steps += 1
    print(steps / (time.monotonic() - began))
    del held


if __name__ == "__main__":
    train(sys.argv[1], float(sys.argv[2]))
