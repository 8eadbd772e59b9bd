"""Cuts a command line down to what the site's `keep_arguments` allows to be stored."""

import hashlib
import os
from collections.abc import Sequence

from perflow.model.app import app_of, shell_script
from perflow.store.schema import storable
from perflow.store.secrets import mask_arguments


def _script(exe: str, arguments: Sequence[str]) -> list[str]:
    """An argument that gives the interpreter's script by its name alone, if it has one."""
    app = app_of(exe, list(arguments))
    if app.interpreter and app.name != os.path.basename(exe):
        return [f"--file={app.name}" if app.interpreter == "R" else app.name]
    return [script] if (script := shell_script(app.name, arguments)) else []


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
