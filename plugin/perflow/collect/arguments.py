"""Cuts a command line down to what the site's `keep_arguments` allows to be stored."""

import hashlib
import os
import re
from collections.abc import Sequence

from perflow.model.app import app_of
from perflow.store.schema import storable
from perflow.store.secrets import mask_arguments

# Interpreters that a run is not named after, with the flags that make them take no script.
_SCRIPT_RUNNERS = {
    r"(ba|da|z|k|t?c)?sh": "cs",
    r"(perl|ruby|node|lua|tclsh|octave|Rscript)[\d.]*": "eEp",
}


def _script(exe: str, arguments: Sequence[str]) -> list[str]:
    """An argument that gives the interpreter's script by its name alone, if it has one."""
    app = app_of(exe, list(arguments))
    if app.interpreter and app.name != os.path.basename(exe):
        return [f"--file={app.name}" if app.interpreter == "R" else app.name]
    for runner, flags in _SCRIPT_RUNNERS.items():
        for argument in arguments[1:] if re.fullmatch(runner, app.name) else ():
            if not re.fullmatch(rf"-[^\W{flags}]+|--(login|norc|noprofile|vanilla)", argument):
                is_path = re.fullmatch(r"[\w./+][\w./+-]*", argument)
                return [os.path.basename(argument)] if is_path else []
    return []


def kept_arguments(keeps: str, exe: str | None, arguments: Sequence[str]) -> list[str]:
    """`keeps` is "all", "digest" or "program". Credentials are masked in each case.

    The view macro `arguments_digest` gives the same digest for arguments that were kept, so an
    automatic run is comparable with one that was asked for.
    """
    masked = mask_arguments(arguments)
    if keeps == "all" or len(masked) < 2:
        return masked
    if keeps == "program":
        return masked[:1]
    kept = [masked[0], *_script(exe or masked[0], masked)]
    digest = hashlib.sha256("\0".join(storable(masked[1:])).encode()).hexdigest()[:16]
    return masked if kept == masked else [*kept, f"digest:{digest}"]
