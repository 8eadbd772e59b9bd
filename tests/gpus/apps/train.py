"""train.py LIBRARY KIND: a training loop on a fake GPU, which waits for its data."""

import ctypes
import multiprocessing
import os
import sys
import time

import torch  # the test's own, which has only a loader's worker

cuda = ctypes.CDLL(sys.argv[1])


def decode():
    end = time.thread_time() + 0.04
    while time.thread_time() < end:
        sum(range(2000))


def read_shard():
    end = time.monotonic() + 0.04
    while time.monotonic() < end:
        os.pread(zeros.fileno(), 1 << 20, 0)


def train(next_batch):
    cuda.cudaSetDevice(0)
    cuda.cudaMalloc(None, ctypes.c_size_t(20 << 30))
    for _ in range(45):
        next_batch()
        cuda.launch(ctypes.c_double(0.01))
        cuda.cudaDeviceSynchronize()


if sys.argv[2] == "loader":
    forking = multiprocessing.get_context("fork")
    batches = forking.Queue(1)
    forking.Process(target=torch._worker_loop, args=(decode, batches), daemon=True).start()
    train(batches.get)
else:
    with open("/dev/zero", "rb") as zeros:
        train(read_shard)
