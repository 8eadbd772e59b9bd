"""Writes an output file whole, or leaves the earlier one as it was."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def written(path: Path) -> Iterator[BinaryIO]:
    """A failure leaves any earlier file as it was. `-` is standard output."""
    if str(path) == "-":
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():  # a pipe, or a device
        with open(path, "wb") as file:
            yield file
    else:
        target = path.resolve()
        partial = target.with_name(f".{os.urandom(6).hex()}.partial")
        try:
            with open(partial, "xb") as file:
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                yield file
            partial.replace(target)
        except OSError as error:
            error.filename = error.filename and str(path)
            raise
        finally:
            partial.unlink(missing_ok=True)
