"""A node's NUMA nodes, caches and CPUs, in the XML that MemAxes reads."""

from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

_SYSTEM = Path("/sys/devices/system")


def _numa(cpu: Path) -> tuple[int, int]:
    """Its number, and its memory in KiB."""
    for link in cpu.glob("node[0-9]*"):
        with suppress(OSError, ValueError, IndexError):
            return int(link.name[4:]), int((link / "meminfo").read_text().split()[3])
    return 0, 0


def _caches(cpu: Path) -> list[tuple[int, int, str]]:
    """Each one's level, bytes and CPUs, the outermost first."""
    caches = []
    for cache in cpu.glob("cache/index[0-9]*"):
        with suppress(OSError, ValueError):
            kind, level, size, shared = (
                (cache / name).read_text().strip()
                for name in ("type", "level", "size", "shared_cpu_list")
            )
            if kind != "Instruction":
                caches.append((int(level), int(size.removesuffix("K")) * 1024, shared))
    return sorted(caches, reverse=True)


def topology(host: str, cpus: list[int] | None = None) -> str:
    """Of this machine, or with `cpus`, of one of which nothing more is known."""
    root = ElementTree.Element("Hardware", id="0", name=host)
    parts: dict[tuple[object, ...], ElementTree.Element] = {}
    known = cpus is None
    for number in sorted(cpus or (int(cpu.name[3:]) for cpu in _SYSTEM.glob("cpu/cpu[0-9]*"))):
        cpu = _SYSTEM / f"cpu/cpu{number}"
        node, kib = _numa(cpu) if known else (0, 0)
        caches = (known and _caches(cpu)) or [(3, 0, ""), (2, 0, str(number)), (1, 0, str(number))]
        parent = root
        key: tuple[object, ...] = ()
        for tag, name, size, shared in [("NUMA", node, kib, ""), *(("Cache", *c) for c in caches)]:
            key = (*key, tag, name, shared)
            if key not in parts:
                parts[key] = ElementTree.SubElement(parent, tag, id=str(name), size=str(size))
            parent = parts[key]
        ElementTree.SubElement(parent, "CPU", id=str(number))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", short_empty_elements=False)
