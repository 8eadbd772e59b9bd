"""Names the cache level that served a load, from perf_mem_data_src or a PEBS code."""

_HIT, _LEVEL_SHIFT, _NUMBER_SHIFT, _REMOTE_SHIFT = 0x2, 5, 33, 37
_BY_NUMBER = {1: "L1", 2: "L2", 3: "L3", 4: "L4", 0xB: "cache", 0xC: "LFB", 0xD: "RAM", 0xE: "PMEM"}
_BY_BIT = {0x08: "L1", 0x10: "LFB", 0x20: "L2", 0x40: "L3", 0x80: "RAM", 0x300: "remote RAM"}
_BY_BIT |= {0xC00: "remote cache", 0x1000: "I/O", 0x2000: "uncached"}
# By the low four bits of the code.
PEBS_LEVELS = (
    None, "L1", "LFB", "L2", "L3", "L3", "L3", "L3", "remote cache", "remote cache", "RAM",
    "remote RAM", "RAM", "remote RAM", "I/O", "uncached",
)  # fmt: skip


def level_of(source: int) -> str | None:
    """None for a miss whose outcome is not known."""
    bits = source >> _LEVEL_SHIFT & 0x3FFF
    if not bits & _HIT:
        return None
    if not (level := _BY_NUMBER.get(source >> _NUMBER_SHIFT & 0xF)):
        return next((name for bit, name in _BY_BIT.items() if bits & bit), None)
    if source >> _REMOTE_SHIFT & 1:
        return f"remote {level if level in ('RAM', 'PMEM') else 'cache'}"
    return level
