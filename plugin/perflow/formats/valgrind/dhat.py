"""DHAT's program points."""

import json
from collections.abc import Iterable

from perflow.errors import DamagedFileError
from perflow.formats.named_stacks import TextFile
from perflow.formats.valgrind.output import Output, is_valgrind_s

_FIELDS = {"tb": "allocated_bytes", "tbk": "allocations", "gb": "peak_bytes", "mb": "most_bytes"}
_FIELDS |= {"eb": "leaked_bytes", "ebk": "leaked_blocks", "rb": "bytes_read", "wb": "bytes_written"}


def read(text: TextFile, lines: Iterable[str]) -> Output:
    try:
        saved = json.loads("\n".join(lines))
        if saved["mode"] != "heap":
            raise DamagedFileError(
                f"{text.name} is no profile of the heap. Run DHAT without --mode."
            )
        output = Output(str(saved["cmd"]).split(), int(saved["pid"]) % 2**31)
        frames = [output.frame(name) for name in saved["ftbl"]]
        for point in saved["pps"]:
            row = {name: int(point[key]) % 2**62 for key, name in _FIELDS.items()}
            is_brief = point["tl"] < saved["tuth"] * point["tbk"]
            own = [frames[n] for n in reversed(point["fs"]) if not is_valgrind_s(frames[n])]
            brief = {"brief_allocations": row["allocations"] * is_brief, "kind": "heap"}
            output.sites.append((own, row | brief))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise DamagedFileError(
            f"{text.name} is no whole file of DHAT's ({error!r}). Copy it again, or run DHAT again."
        ) from None
    output.peak_bytes = sum(row["peak_bytes"] for _, row in output.sites) % 2**62
    return output
