"""usage.json: how large a user's folder was when it was last measured, and what has expired."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass

from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import FORMAT_VERSION


@dataclass(frozen=True)
class Usage:
    """Runs that were stored up to `samples_from`, in Unix seconds, have no node files any more."""

    samples_from: float = 0
    bytes: int = 0
    waiting_files: int = 0
    measured_at: float = 0
    expired_at: float = 0


def read_usage(folder: UserFolder) -> Usage:
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads(folder.usage.read_bytes())
        return Usage(**{key: saved[key] + 0 for key in asdict(Usage())})
    return Usage()


def save_usage(folder: UserFolder, usage: Usage) -> Usage:
    with whole_file(folder.usage) as file:
        file.write(json.dumps({"format": FORMAT_VERSION} | asdict(usage)).encode())
    return usage
