"""The two ways in which Lackey's log reaches the recorder. Neither touches a disk.

Valgrind inherits a channel's `writing`. `read` gives what has arrived, by its writer's pid, or None
once no process can write any more.
"""

import fcntl
import os
import resource
import socket
import struct
from collections import defaultdict
from contextlib import suppress

BUFFER_BYTES = 1 << 20
# Valgrind takes this many descriptors at the top of the limit, and keeps the program from them.
_RESERVED_DESCRIPTORS = 12
_CREDENTIALS = struct.Struct("iII")
_MOST_PIECES, _SMALL_PIECE_BYTES = 4096, 1024


class Pipe:
    """For one process. It is three times as fast as a socket."""

    def __init__(self) -> None:
        self.reading, self.writing = os.pipe()
        os.set_inheritable(self.writing, True)
        self.pid = 0
        with suppress(OSError):
            fcntl.fcntl(self.reading, fcntl.F_SETPIPE_SZ, BUFFER_BYTES)

    def read(self) -> dict[int, bytes] | None:
        return {self.pid: text} if (text := os.read(self.reading, BUFFER_BYTES)) else None

    def close(self) -> None:
        os.close(self.reading)


class Socket:
    """For many processes. Lackey's lines name none, but the kernel says who sent each."""

    def __init__(self) -> None:
        self._socket, other = socket.socketpair()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        other.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * BUFFER_BYTES)
        self.reading, self.writing = self._socket.fileno(), _out_of_reach(other.detach())
        self._buffer = memoryview(bytearray(BUFFER_BYTES))

    def read(self) -> dict[int, bytes] | None:
        """Each piece is from one writer, so processes that run together make many small ones."""
        pieces: dict[int, list[bytes]] = defaultdict(list)
        room = socket.CMSG_SPACE(_CREDENTIALS.size)
        with suppress(BlockingIOError):
            for _ in range(_MOST_PIECES):
                size, notes, *_ = self._socket.recvmsg_into(
                    [self._buffer], room, socket.MSG_DONTWAIT
                )
                if not size and not pieces:
                    return None
                if size:
                    pid = _CREDENTIALS.unpack(notes[0][2])[0]
                    pieces[pid].append(bytes(self._buffer[:size]))
                if not size or size > _SMALL_PIECE_BYTES:
                    break
        return {pid: b"".join(texts) for pid, texts in pieces.items()}

    def close(self) -> None:
        self._socket.close()


def _out_of_reach(descriptor: int) -> int:
    """Moves it among Valgrind's own, where a program that closes all that it inherits cannot.

    After each exec Valgrind would raise the limit again, and so reserve others. It cannot once the
    hard limit is down at the soft one. The program sees the same limit either way.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = min(soft + _RESERVED_DESCRIPTORS, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    os.dup2(descriptor, limit - 1)
    os.close(descriptor)
    return limit - 1
