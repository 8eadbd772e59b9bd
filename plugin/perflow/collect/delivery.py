"""Moves finished steps from this node's spool to their stores, each exactly once."""

import fcntl
import logging
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from perflow.collect.groups import close_group
from perflow.collect.step import FACTS, OWNER, SPARE_PREFIX, Step
from perflow.errors import DamagedFileError, PerFlowError, explain
from perflow.proc import is_locked
from perflow.store.paths import SquashedError, Store
from perflow.store.tally import ASIDE

logger = logging.getLogger(__name__)

_REMAINS_S = 3600
# These may be over by the next try. A thread that cannot start raises a RuntimeError.
_TEMPORARY = PerFlowError, OSError, MemoryError, RuntimeError, ImportError


class SetAsideError(PerFlowError):
    """The step can never be delivered, and no longer waits."""


def local_spool() -> Path:
    """Where `perflow run` spools. The dot keeps it from a job's `cp` or `rm` of $TMPDIR/*."""
    return Path(tempfile.gettempdir()) / f".perflow-{os.geteuid()}"


def local_spools() -> list[Path]:
    """That, and where instrumented programs spool."""
    spools = local_spool(), local_spool().with_name(f"perflow-{os.geteuid()}")
    return [spool for spool in spools if is_own_folder(spool)]


def own_spools(site_spool: str) -> list[Path]:
    return [Path(site_spool) / str(os.geteuid()), *local_spools()]


def is_own_folder(path: Path) -> bool:
    with suppress(OSError):
        status = path.lstat()
        return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    return False


def make_local_spool() -> Path:
    spool = local_spool()
    with suppress(FileExistsError):
        spool.mkdir(0o700)
    # If another user has taken the name, a private one still works, but no later command finds it.
    return spool if is_own_folder(spool) else Path(tempfile.mkdtemp(prefix=".perflow-"))


def deliver(folder: Path, *, wait: bool = True) -> list[str]:
    """Returns the runs delivered: none if another process has delivered them, or is doing so."""
    try:
        # The spool is on the node's own disk, where locks work. This one also keeps a process that
        # has outlived its step from removing its file.
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return []
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        if not (folder / FACTS).exists():
            return []
        from perflow.collect.node import collect_step

        try:
            run_ids = collect_step(step := Step.read(folder))
        except Exception as error:
            if isinstance(error, _TEMPORARY) and not isinstance(error, SquashedError):
                raise
            from perflow.collect.salvage import set_aside

            # Trying again would only fail again, every ten minutes for ever.
            is_squashed = isinstance(error, SquashedError)
            reason = str(error) if is_squashed else f"collecting it failed with {error!r}."
            set_aside(folder, reason)
            raise SetAsideError(reason) from None
        if (spare := Path(step.text("spare") or "")).name.startswith(SPARE_PREFIX):
            shutil.rmtree(spare, ignore_errors=True)  # of a `perflow run` that was killed
        # First, so that a half-removed folder is never delivered as a smaller run.
        (folder / FACTS).unlink()
        shutil.rmtree(folder, ignore_errors=True)
        return run_ids
    except BlockingIOError:
        return []
    except OSError as error:
        raise PerFlowError(
            f"cannot deliver to the store ({explain(error)}). Make it writable, with room."
        ) from None
    finally:
        os.close(lock)


def _remove_remains(spool: Path) -> None:
    """A daemon that outlives its step can keep the folder from going, and so can a kill."""
    for folder in spool.glob("*/"):
        if folder.name == ASIDE:
            from perflow.collect.salvage import remove_old_asides

            remove_old_asides(spool)
            continue
        with suppress(OSError):
            is_old = folder.lstat().st_mtime < time.time() - _REMAINS_S
            if is_old and not (folder / FACTS).exists() and not is_locked(folder / OWNER):
                shutil.rmtree(folder)


def _read(folder: Path, store: Store | None) -> Step | None:
    try:
        return Step.read(folder)
    except DamagedFileError:
        from perflow.collect.salvage import restore_facts

        return Step.read(folder) if restore_facts(folder, store) else None


def _finished(step: Step) -> Path | None:
    if step.is_group:
        return close_group(step.folder) if step.is_of_this_host else None
    return step.folder if step.is_over() else None


def deliver_leftovers(spools: Iterable[Path], store: Store | None = None) -> tuple[list[str], int]:
    """Deliver the caller's finished steps, or those for `store`. Returns runs, and failures."""
    run_ids = []
    failures = 0
    for spool in filter(is_own_folder, spools):
        _remove_remains(spool)
        for facts in sorted(spool.glob(f"*/{FACTS}")):
            try:
                step = _read(facts.parent, store)
                if step and store in (None, step.store) and (folder := _finished(step)):
                    logger.info("Delivering %s", folder)
                    run_ids += deliver(folder, wait=False)
            except (FileNotFoundError, SetAsideError):
                continue
            except (PerFlowError, OSError) as error:
                reason = explain(error) if isinstance(error, OSError) else error
                logger.warning("%s stays in the spool: %s", facts.parent, reason)
                failures += 1
    return run_ids, failures
