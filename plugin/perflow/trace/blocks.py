"""A trace file's bytes, block by block, whether it is raw, gzip or a zip of chunks.

No file stays open between blocks, since a trace may have more threads than a process has
descriptors. ISA-L releases the GIL, so workers decompress in parallel.
"""

import os
import re
import struct
import zipfile
from collections.abc import Generator, Iterator
from pathlib import Path

from isal import igzip_lib, isal_zlib

from perflow.errors import DamagedFileError
from perflow.trace.records import HEADER, NEWEST_VERSION, RECORD

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_OTHER_PACKINGS = {
    b"\x04\x22\x4d\x18": "lz4",
    b"\xff\x06\x00\x00": "snappy",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zX": "xz",
    b"BZh9": "bzip2",
}
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_AGAIN = "Copy or record it again."


class Blocks:
    """`position` is how many of the file's own bytes have been read."""

    def __init__(self, path: Path, block_bytes: int) -> None:
        self.path = path
        self.position = 0
        self.is_packed = False
        self._block_bytes = block_bytes

    def __iter__(self) -> Iterator[bytes]:
        magic = self._read(0, 4)
        if packing := _OTHER_PACKINGS.get(magic):
            raise DamagedFileError(
                f"{self.path}, offset 0: it is packed with {packing}, and traces are read raw, "
                "as gzip or as zip. Unpack it first."
            )
        self.is_packed = magic == _ZIP or magic.startswith(_GZIP)
        size = self.path.stat().st_size
        if self.is_packed:
            blocks = self._chunks(size) if magic == _ZIP else self._members(size)
        else:
            blocks = self._plain(0, size)
        head = b""
        while len(head) < RECORD.size and (block := next(blocks, b"")):
            head += block
        self._check_header(head)
        yield head
        head = block = b""
        yield from blocks

    def _check_header(self, head: bytes) -> None:
        kind, size, version = RECORD.unpack_from(head.ljust(RECORD.size, b"\0"))
        if not head:
            problem = f"it is empty. {_AGAIN}"
        elif (kind, size) != (HEADER, 0):
            problem = "it does not start with a drmemtrace header. " + (
                "DynamoRIO's raw files need converting first: drrun -t drmemtrace -indir DIR"
                if ".raw" in self.path.suffixes
                else "Give a trace from DynamoRIO or from `perflow trace record`."
            )
        elif version >> 32:
            problem = "its records are those of a 32-bit program. Trace a 64-bit one."
        elif version > NEWEST_VERSION:
            problem = (
                f"it has version {version}, and this PerFlow reads up to {NEWEST_VERSION}. "
                "Upgrade PerFlow."
            )
        else:
            return
        raise DamagedFileError(f"{self.path}, offset 0: {problem}")

    def _damaged(self, offset: int, problem: str) -> DamagedFileError:
        return DamagedFileError(f"{self.path}, offset {offset}: {problem}. {_AGAIN}")

    def _read(self, offset: int, size: int) -> bytes:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            data = os.pread(descriptor, size, offset)
        except OSError as error:
            error.filename = str(self.path)
            raise
        finally:
            os.close(descriptor)
        self.position = offset + len(data)
        return data

    def _plain(self, start: int, end: int) -> Iterator[bytes]:
        while start < end and (block := self._read(start, min(self._block_bytes, end - start))):
            start += len(block)
            yield block

    def _inflated(self, start: int, end: int, flag: int) -> Generator[bytes, None, int]:
        """Returns where the stream ended."""
        inflater, at = igzip_lib.IgzipDecompressor(flag), start
        while not inflater.eof:
            piece, is_hungry = b"", inflater.needs_input
            if is_hungry:
                piece = self._read(start := at, max(0, min(self._block_bytes // 2, end - at)))
                at += len(piece)
            try:
                block = inflater.decompress(piece, self._block_bytes)
            except igzip_lib.IsalError as error:  # type: ignore[misc]
                problem = f"its compressed data is damaged before offset {at} ({error})"
                raise self._damaged(start, problem) from None
            if block:
                yield block
            # Before 1.9, isal may ask for input while it still holds output.
            elif is_hungry and not piece and not inflater.eof:
                raise self._damaged(at, "it is truncated inside its compressed data")
        return at - len(inflater.unused_data)

    def _members(self, size: int) -> Iterator[bytes]:
        at = 0
        while at < size:
            at = yield from self._inflated(at, size, igzip_lib.DECOMP_GZIP)

    def _directory(self, size: int) -> list[zipfile.ZipInfo]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            problem = "it is truncated or damaged, since it ends without a zip directory"
            raise self._damaged(size, problem) from None
        numbered = []
        for entry in entries:
            name = re.fullmatch(r"chunk\.([0-9]{1,9})", entry.filename)
            if not name and len(entries) > 1:
                raise DamagedFileError(
                    f"{self.path}, offset {entry.header_offset}: it holds {entry.filename}, and a "
                    "thread's zip holds chunk.0000, chunk.0001 and so on. If it is an archive of "
                    "a trace's folder, unzip it first."
                )
            numbered.append((int(name[1]) if name else 0, entry))
        numbered.sort(key=lambda pair: pair[0])
        for expected, (number, entry) in enumerate(numbered):
            if number != expected:
                problem = f"it has {entry.filename} where chunk.{expected:04} belongs"
                raise self._damaged(entry.header_offset, problem)
        return [entry for _, entry in numbered]

    def _chunk(self, entry: zipfile.ZipInfo, size: int) -> Iterator[bytes]:
        at = entry.header_offset
        header = self._read(at, _LOCAL_HEADER.size) if 0 <= at < size else b""
        magic, name, extra = _LOCAL_HEADER.unpack(header.ljust(_LOCAL_HEADER.size, b"\0"))
        if magic != _ZIP:
            raise self._damaged(max(at, 0), f"{entry.filename} is not where its directory says")
        start = at + len(header) + name + extra
        if entry.compress_type == zipfile.ZIP_STORED:
            return self._plain(start, start + entry.compress_size)
        if entry.compress_type == zipfile.ZIP_DEFLATED:
            return self._inflated(start, start + entry.compress_size, igzip_lib.DECOMP_DEFLATE)
        raise DamagedFileError(
            f"{self.path}, offset {at}: {entry.filename} has compression method "
            f"{entry.compress_type}. Zip it again with deflate."
        )

    def _chunks(self, size: int) -> Iterator[bytes]:
        for entry in self._directory(size):
            checksum = 0
            for block in self._chunk(entry, size):
                checksum = isal_zlib.crc32(block, checksum)
                yield block
            if checksum != entry.CRC:
                raise self._damaged(entry.header_offset, f"{entry.filename} fails its checksum")
