"""Listens for `perflow serve`, on loopback or on a Unix socket."""

import errno
import os
import secrets
import socket
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from waitress.server import create_server

from perflow.errors import PerFlowError, explain
from perflow.serve.app import create_app
from perflow.serve.guard import Guard
from perflow.store.paths import Store

_LOOPBACK = "127.0.0.1"
_FIRST_PORT, _PORTS = 20_000, 10_000
_MOST_HEADER_BYTES = 128 << 10


def usual_port() -> int:
    """The same each time, so that a user's tunnel and bookmarks go on working."""
    return _FIRST_PORT + os.geteuid() % _PORTS


def on_port(port: int | None) -> socket.socket:
    """Without one: the user's usual port, or else any."""
    try:
        return socket.create_server((_LOOPBACK, usual_port() if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return on_port(0)
        reason = os.strerror(error.errno or 0).lower()
        raise PerFlowError(
            f"cannot listen on port {port or 0}: {reason}. Give another --port."
        ) from None


def _is_abandoned(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        status = path.lstat()
        is_own = stat.S_ISSOCK(status.st_mode) and status.st_uid == os.geteuid()
        return is_own and probe.connect_ex(str(path)) == errno.ECONNREFUSED
    return False


@contextmanager
def on_path(path: Path) -> Iterator[socket.socket]:
    """Only the caller may connect to it."""
    if _is_abandoned(path):
        path.unlink()
    with socket.socket(socket.AF_UNIX) as listener:
        mask = os.umask(0o177)
        try:
            listener.bind(str(path))
        except OSError as error:
            raise PerFlowError(
                f"cannot listen on {path}: {explain(error)}. Give another --socket."
            ) from None
        finally:
            os.umask(mask)
        try:
            listener.listen()
            yield listener
        finally:
            path.unlink(missing_ok=True)


def serve(listener: socket.socket, public_url: str | None, on_ready: Callable[[str], None]) -> None:
    """Until it is interrupted. `on_ready` is given the token."""
    token = secrets.token_hex(16)
    server = create_server(
        Guard(create_app(Store.locate()), token, public_url),
        sockets=[listener],
        ident="",
        max_request_header_size=_MOST_HEADER_BYTES,
        max_request_body_size=1,
        # Any user of the host can connect, and must not shut ours out by just staying.
        connection_limit=500,
        channel_timeout=30,
        cleanup_interval=5,
        asyncore_use_poll=True,
    )
    on_ready(token)
    server.run()
