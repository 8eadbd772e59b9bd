"""Failures that a user can act on. Each message names the cause and the remedy."""


class PerFlowError(Exception):
    """Something that PerFlow was asked to do cannot be done."""

    exit_code = 1


class UsageError(PerFlowError):
    """The request itself is wrong."""

    exit_code = 2


class DamagedFileError(PerFlowError):
    """A file does not hold what its format promises."""


def explain(error: OSError) -> str:
    """An operating system's error without Python's decoration."""
    reason = error.strerror or str(error)
    return f"{error.filename}: {reason}" if error.filename else reason
