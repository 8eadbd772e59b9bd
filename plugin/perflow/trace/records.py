"""The records of DynamoRIO's drmemtrace files, as far as Python reads and writes them."""

import struct

# A type, a size and an address. A marker has its kind for a size, and its value for an address.
RECORD = struct.Struct("<HHQ")
THREAD, THREAD_EXIT, PID, HEADER, FOOTER, MARKER = 22, 23, 24, 25, 26, 28
TIMESTAMP, CPU, FILE_TYPE, VERSION, WINDOW, SYSTEM_CALL, MAY_BLOCK = 2, 3, 9, 12, 14, 25, 26
CONDITIONAL_BRANCHES = 13, 48, 49
NEWEST_VERSION = 7
# Flags of a file's type.
ARCHITECTURES = {"aarch64": 0x08, "x86_64": 0x40}
MARKS_CALLS = 0x400 | 0x800
FILTERED = 0x01 | 0x80 | 0x100


def marker(kind: int, value: int) -> bytes:
    return RECORD.pack(MARKER, kind, value)
