"""A temporary folder for the programs that cannot take just any path."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def plain_folder() -> Iterator[Path]:
    """Its path needs no quoting, and is short enough for sockets, whose paths end at 107 bytes.

    It is in /tmp when TMPDIR will not do, so large files belong elsewhere.
    """
    is_plain = re.fullmatch(r"[\w/.-]{1,40}", tempfile.gettempdir(), re.ASCII)
    with tempfile.TemporaryDirectory(prefix="perflow-", dir=None if is_plain else "/tmp") as name:
        yield Path(name)
