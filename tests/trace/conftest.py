"""Traces made to order, from records of (type, size, address)."""

import gzip
import io
import struct
import zipfile
from pathlib import Path

import pytest

from harness.apps import ROOT, compile_app, need
from perflow.store.paths import Store
from perflow.trace.analyze import analyze
from perflow.trace.settings import TOOLS, AnalysisSettings

REAL = ROOT.parent / "shared/data/drmemtrace"


class Traces:
    def __init__(self, factory):
        self.folder = lambda: factory.mktemp("trace")
        self.own = Store.locate(factory.mktemp("store")).own

    @staticmethod
    def pack(records):
        if isinstance(records, bytes):
            return records
        return b"".join(struct.pack("<HHQ", *record) for record in records)

    def thread(self, records, tid=1, pid=1, version=6):
        head, tail = [(25, 0, version), (22, 4, tid), (24, 4, pid)], [(23, 4, tid), (26, 0, 0)]
        return self.pack(head) + self.pack(records) + self.pack(tail)

    @staticmethod
    def zipped(chunks, method=zipfile.ZIP_DEFLATED):
        """From (number, bytes)."""
        with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
            for number, chunk in chunks:
                archive.writestr(f"chunk.{number:04}", chunk)
        return file.getvalue()

    def write(self, *threads, packed=False, **header):
        """A folder, with threads 1, 2 and so on."""
        folder = self.folder()
        for tid, records in enumerate(threads, 1):
            data = self.thread(records, tid, **header)
            (folder / f"{tid:05}.trace").write_bytes(gzip.compress(data, 1) if packed else data)
        return folder

    def analyze(self, path, tools=TOOLS, binaries=(), **settings):
        return analyze(path, AnalysisSettings(tools, **settings), self.own, binaries)


@pytest.fixture(scope="session")
def traces(tmp_path_factory):
    return Traces(tmp_path_factory)


@pytest.fixture(scope="session")
def real():
    if not REAL.is_dir():
        pytest.skip("../shared/data has no DynamoRIO traces")
    return lambda name: next(REAL.glob(f"drmemtrace.{name}*"))


@pytest.fixture(scope="session")
def walks(tmp_path_factory):
    need("valgrind")
    source = Path(__file__).with_name("walks.c")
    return compile_app(source, tmp_path_factory.mktemp("walks") / "walks", "-fPIE", "-pie")
