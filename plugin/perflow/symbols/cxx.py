"""Demangles C++ names with libstdc++, within limits of time and memory."""

import atexit
import ctypes
import re
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache

# Longer ones are no compiler's, and the demangler recurses on them.
_MAX_MANGLED, _MAX_DEMANGLED = 8192, 64 << 10
# Each reference to an earlier part can double a name. One with many goes to a helper process.
_BACK_REFERENCE, _HARMLESS_REFERENCES = re.compile(r"[ST][0-9A-Z]*_"), 8
_HELPER = f"""import ctypes, signal, sys
demangle, free = ctypes.CDLL("libstdc++.so.6").__cxa_demangle, ctypes.CDLL(None).free
demangle.restype = ctypes.c_void_p
signal.signal(signal.SIGINT, signal.SIG_DFL)
for line in sys.stdin.buffer:
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    result = demangle(line[:-1], None, None, None)
    text = ctypes.string_at(result) if result else line[:-1]
    free(ctypes.c_void_p(result))
    sys.stdout.buffer.write(text * (len(text) <= {_MAX_DEMANGLED}) + b"\\n")
    sys.stdout.flush()"""


class _Helper:
    """It ends at a name that takes too long, and the next name starts another."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._end)

    def _end(self) -> None:
        with suppress(OSError):
            if self._process:
                self._process.communicate()
        self._process = None

    def demangle(self, name: str) -> str:
        """Empty for one that is too long."""
        with self._lock:
            with suppress(OSError):
                command, pipe = [sys.executable, "-I", "-S", "-c", _HELPER], subprocess.PIPE
                self._process = self._process or subprocess.Popen(command, stdin=pipe, stdout=pipe)
                assert self._process.stdin
                assert self._process.stdout
                self._process.stdin.write(name.encode() + b"\n")
                self._process.stdin.flush()
                if answer := self._process.stdout.readline():
                    return answer[:-1].decode(errors="replace")
            self._end()
            return ""


_helper = _Helper()


@cache
def _libstdcxx() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
    library.__cxa_demangle.restype = ctypes.c_void_p
    return library


def _outer_names(name: str) -> str:
    """Up to its first template's arguments."""
    parts, rest = [], re.sub(r"^_Z[NKLZ]*(St)?", "", name)
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(parts) + "<…>" if parts else name


def demangle_cxx(name: str) -> str:
    library = _libstdcxx()
    if not library or len(name) > _MAX_MANGLED or not name.isprintable():
        return name
    if len(_BACK_REFERENCE.findall(name)) >= _HARMLESS_REFERENCES:
        return _helper.demangle(name) or _outer_names(name)
    result = library.__cxa_demangle(name.encode(), None, None, ctypes.byref(ctypes.c_int()))
    if not result:
        return name
    text = ctypes.string_at(result).decode(errors="replace")
    library.free(ctypes.c_void_p(result))
    return text
