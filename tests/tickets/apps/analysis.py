"""analysis.py TICKET [healthy]. Its work is hashing, which is compiled code and frees the GIL."""

import hashlib
import multiprocessing
import os
import socket
import sys
import time

IS_HEALTHY = len(sys.argv) > 2
BLOCK = bytes(1 << 20)


def checksum(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        hashlib.sha256(BLOCK)


def score(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(50_000):
            pass


def loop():
    (checksum if IS_HEALTHY else score)(1.3)


def pool():
    with multiprocessing.get_context("fork").Pool(2) as workers:
        workers.map(checksum, [0.9, 0.9] if IS_HEALTHY else [1.8, 0.2], 1)


def download():
    """Its server is outside the job, on loopback."""
    with socket.create_connection(("127.0.0.1", int(os.environ["SERVER_PORT"]))) as server:
        server.sendall(b"0" if IS_HEALTHY else b"1")
        server.recv(1)
    checksum(0.7 if IS_HEALTHY else 0.2)


def scan():
    end = time.monotonic() + (0.05 if IS_HEALTHY else 1.5)
    while time.monotonic() < end:
        os.close(os.open("sample", os.O_CREAT | os.O_WRONLY))
        os.unlink("sample")
    checksum(0.7 if IS_HEALTHY else 0.1)


globals()[sys.argv[1]]()
