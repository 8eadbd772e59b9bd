"""Finds who owns an allocation or a memory error, and the frame to name it by."""

import re
from collections.abc import Sequence

from perflow.model.attribution import own_places
from perflow.model.call_paths import WRAPPERS, Function
from perflow.model.categories import category_below
from perflow.store.schema import Row
from perflow.symbols.names import short_name

Located = tuple[Function, str | None, int | None]  # with its file and line

_RUNTIMES = re.compile(r"ld-.*\.so|lib(gomp|omp|iomp5)\.so")
_LIBC_S_OWN = re.compile(
    r"_+(IO_file_doallocate|IO_wfile_doallocate|dl_|nl_|tz|nss)|allocate_dtv|_gfortran_st_"
)
_PASSES_ON = re.compile(r"(std|__gnu_cxx)::|operator new|_gfortran|\[unknown\]")


def describe_site(frames: Sequence[Located]) -> Row:
    """From frames that are outermost first: the columns that describe a site."""
    frames = [each for each in frames if each[0][1] not in WRAPPERS]
    places = own_places([module for (_, module), _, _ in frames])
    own = [place for place in places if not _PASSES_ON.match(short_name(frames[place][0][0]))]
    inner = [function for function, _, _ in frames[own[-1] if own else 0 :]]
    owner = "program"
    if any(
        category_below("compute", name, module or "") == "mpi" for (name, module), _, _ in frames
    ):
        owner = "mpi"
    elif any(
        _LIBC_S_OWN.match(name) or _RUNTIMES.fullmatch(module or "") for name, module in inner
    ):
        owner = "runtime"
    names = [name for (name, _), _, _ in frames] or ["[unknown]"]
    (name, _), file, line = (
        frames[own[-1] if own else -1] if frames else ((names[0], None), None, None)
    )
    return {"frames": names, "owner": owner, "function": name, "file": file, "line": line}
