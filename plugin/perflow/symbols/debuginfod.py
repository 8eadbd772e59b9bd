"""Fetches debug files from the servers in DEBUGINFOD_URLS."""

import http.client
import logging
import os
import tempfile
import time
import urllib.error
import urllib.request
from typing import BinaryIO

from perflow.errors import DamagedFileError
from perflow.store import binaries
from perflow.symbols.elf import Elf

logger = logging.getLogger(__name__)

_SILENCE_S, _LONGEST_S = 20, 300
_LARGEST = 4 << 30


class Debuginfod:
    """A server that fails is not asked again."""

    def __init__(self, shelf: binaries.Shelf) -> None:
        self._shelf = shelf
        urls = os.environ.get("DEBUGINFOD_URLS", "").split()
        self._servers = [url.rstrip("/") for url in urls if url.startswith(("http:", "https:"))]

    @staticmethod
    def _download(url: str, file: BinaryIO) -> None:
        deadline = time.monotonic() + _LONGEST_S
        with urllib.request.urlopen(url, timeout=_SILENCE_S) as answer:
            while block := answer.read1(1 << 20):
                if file.tell() > _LARGEST or time.monotonic() > deadline:
                    raise TimeoutError(f"its file takes over {_LONGEST_S} s, or is over 4 GiB")
                file.write(block)

    def keep(self, build_id: str, key: str) -> None:
        """Puts a debug file beside the binary that is kept as `key`, if a server has one."""
        for server in list(self._servers):
            try:
                with tempfile.TemporaryFile() as file:
                    self._download(f"{server}/buildid/{build_id}/debuginfo", file)
                    if Elf(file, f"the file of {build_id}").build_id == build_id:
                        return self._shelf.keep(binaries.debug_key(key), file)
            except (OSError, ValueError, http.client.HTTPException, DamagedFileError) as error:
                if not isinstance(error, urllib.error.HTTPError) or error.code != 404:
                    self._servers.remove(server)
                    logger.warning(
                        "a server of DEBUGINFOD_URLS failed (%s), so it is skipped.", error
                    )
        return None
