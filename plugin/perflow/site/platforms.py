"""The folders that $PLATFORM in LD_PRELOAD leads to, on x86-64.

A 32-bit program's loader would print an error for a 64-bit library, so it is given an empty one.
"""

import platform
import struct

# glibc has names of its own for some Intel CPUs. musl does not expand the word at all.
NATIVE = ("x86_64", "haswell", "xeon_phi", "$PLATFORM")
NARROW = ("i686", "i586", "i386")


def has_narrow_programs() -> bool:
    return platform.machine() == "x86_64"


def empty_i386_library() -> bytes:
    """One writable segment: headers, a dynamic section, and a hash table of the null symbol."""
    dynamic_at = 52 + 3 * 32
    hash_at = dynamic_at + 6 * 8
    symbols_at = hash_at + 4 * 4
    names_at = symbols_at + 16
    size = names_at + 4
    header = b"\x7fELF\x01\x01\x01".ljust(16, b"\0")
    header += struct.pack("<HHIIIIIHHHHHH", 3, 3, 1, 0, 52, 0, 0, 52, 32, 3, 0, 0, 0)
    load, dynamic, stack, read_write = 1, 2, 0x6474E551, 6
    segments = [
        (load, 0, 0, 0, size, size, read_write, 4096),
        (dynamic, dynamic_at, dynamic_at, dynamic_at, 6 * 8, 6 * 8, read_write, 4),
        (stack, 0, 0, 0, 0, 0, read_write, 16),  # without it, the stack would be made executable
    ]
    # DT_HASH, DT_SYMTAB, DT_STRTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
    entries = struct.pack("<12I", 4, hash_at, 6, symbols_at, 5, names_at, 10, 4, 11, 16, 0, 0)
    body = b"".join(struct.pack("<8I", *segment) for segment in segments) + entries
    return (header + body + struct.pack("<4I", 1, 1, 0, 0)).ljust(size, b"\0")
