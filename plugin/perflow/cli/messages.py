"""Warnings and progress, on stderr. The rest of the package sends both through `logging`."""

import logging
import os
import shutil
import sys
import time
from contextlib import suppress

from perflow.text import printable

# Brief work shows no progress. Longer work shows it on one line, or in a file every few seconds.
_QUIET_S = 1.0
_FILE_PAUSE_S = 3.0
_ERASE_LINE = "\r\x1b[K"


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.next_progress: float | None = None
        self.showing = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            tell(record.getMessage())
        elif self.next_progress is None:
            quiet_s = _QUIET_S if sys.stderr.isatty() else _FILE_PAUSE_S
            self.next_progress = time.monotonic() + quiet_s
        elif time.monotonic() >= self.next_progress:
            text = printable(record.getMessage())
            if sys.stderr.isatty():
                width = shutil.get_terminal_size().columns - 1
                print(_ERASE_LINE + text[:width], end="", file=sys.stderr, flush=True)
                self.showing = True
            else:
                tell(text)
                self.next_progress = time.monotonic() + _FILE_PAUSE_S


_handler = _Handler()


def show_on_stderr() -> None:
    logger = logging.getLogger("perflow")
    logger.addHandler(_handler)
    logger.setLevel(logging.INFO)


def end_progress() -> None:
    if _handler.showing:
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
    _handler.showing = False


def tell(message: str) -> None:
    end_progress()
    text = "\n".join(map(printable, f"perflow: {message}".split("\n")))
    # With nowhere to say it, a command must still do its work and exit with the right code.
    with suppress(OSError):
        os.write(2, f"{text}\n".encode())
