"""Demangles names in a helper process, which limits the time and memory that one can take.

Each reference to an earlier part of a name can double it, so a short one can stand for gigabytes.
"""

import atexit
import subprocess
import sys
import threading
from contextlib import suppress

# Longer ones are no compiler's, and the demanglers recurse on them.
MAX_MANGLED = 8192
_MAX_DEMANGLED = 64 << 10
# It reads a name on each line and answers on a line. Its arguments are its parent's sys.path.
_PROGRAM = f"""import ctypes, signal, sys
sys.path += sys.argv[1:]

def cxx(name):
    demangle = ctypes.cdll["libstdc++.so.6"].__cxa_demangle
    demangle.restype = ctypes.c_void_p
    result = demangle(name, None, None, None)
    text = ctypes.string_at(result) if result else name
    ctypes.cdll["libc.so.6"].free(ctypes.c_void_p(result))
    return text

def rust(name):
    from pycxxfilt import rust_demangle
    try:
        return (rust_demangle(name.decode()) or name.decode()).encode()
    except ValueError:
        return name

signal.signal(signal.SIGINT, signal.SIG_DFL)
for line in sys.stdin.buffer:
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    text = (rust if line.startswith(b"_R") else cxx)(line[:-1])
    is_sane = len(text) <= {_MAX_DEMANGLED} and b"\\n" not in text
    sys.stdout.buffer.write((text if is_sane else b"") + b"\\n")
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
        with self._lock:
            with suppress(OSError):
                command = [sys.executable, "-I", "-S", "-B", "-c", _PROGRAM, *sys.path]
                pipe = subprocess.PIPE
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


def demangle_guarded(name: str) -> str:
    """For a printable name in C++'s or Rust's v0 mangling. Empty if it is past the limits."""
    return _helper.demangle(name)
