"""The workflow's rules over a user's whole folder, and when each is due."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from perflow.store import reports
from perflow.store.paths import Store, UserFolder, own_name
from perflow.text import plural
from perflow.workflow.settings import Settings

if TYPE_CHECKING:
    from perflow.store.retention import Limits

logger = logging.getLogger(__name__)

_DAY_S = 24 * 3600


def _store(settings: Settings) -> Store:
    return Store(Path(settings.store))


def _limits(settings: Settings) -> Limits:
    from perflow.store.retention import Limits

    days = settings.keep_samples_days, settings.keep_summaries_days
    return Limits(*days, settings.store_user_mb << 20)


def _scope(settings: Settings) -> str | None:
    return own_name() if settings.users == "own" else None


def _has_runs_since(folder: UserFolder, since: float) -> bool:
    return any(entry.stat().st_mtime > since for entry in folder.log.glob("*.json"))


def due_maintenance(settings: Settings, *, has_new_runs: bool) -> list[str]:
    from perflow.process.accounting import unaccounted
    from perflow.store import compaction, extract, retention

    folder = _store(settings).own
    if not has_new_runs and not folder.log.exists() and settings.users == "own":
        return []
    period_began = time.time() - settings.digest_days * _DAY_S
    has_news = has_new_runs or settings.users == "all"
    is_due = {
        "accounting": settings.accounting and (has_new_runs or bool(unaccounted(folder))),
        "retention": retention.is_due(folder, _limits(settings), has_new_runs),
        "compact": has_new_runs or compaction.can_compact(folder) or extract.is_due(folder),
        # A command that wanted a fresh run may have published it already.
        "regressions": settings.regression_percent > 0
        and (has_news or _has_runs_since(folder, reports.last_scan_at(folder))),
        "digest": settings.digest_days > 0
        and reports.last_digest_at(folder) < period_began
        and (has_news or _has_runs_since(folder, period_began)),
    }
    return [name for name, due in is_due.items() if due]


def _accounting(settings: Settings) -> list[str]:
    from perflow.process.accounting import join_accounting

    joined = join_accounting(_store(settings).own)
    return [f"joined Slurm's accounting to {plural(joined, 'run')}."] if joined else []


def _retention(settings: Settings) -> list[str]:
    from perflow.store.retention import expire

    thinned, removed = expire(_store(settings).own, _limits(settings))
    said = f"deleted the samples of {plural(thinned, 'run')}, and all of {plural(removed, 'run')}."
    return [said] if thinned or removed else []


def _compact(settings: Settings) -> list[str]:
    from perflow.store import compaction, extraction, log

    folder = _store(settings).own
    compaction.compact(folder)
    log.remove_replaced(folder)
    extraction.refresh(folder)
    logger.info("%d table files are live", len(log.read(folder).files))
    return []


def _regressions(settings: Settings) -> list[str]:
    from perflow.analysis.compare.regressions import find_regressions
    from perflow.render.data import plain
    from perflow.render.digest import announce

    store = _store(settings)
    found = find_regressions(store, _scope(settings), settings.regression_percent)
    known = reports.known_regressions(store.own)
    reports.save_regressions(store.own.prepare(), plain(found))
    return [announce(each) for each in found if each.step.run_id not in known]


def _digest(settings: Settings) -> list[str]:
    from perflow.analysis.digest import build_digest
    from perflow.render.data import plain
    from perflow.render.html.digest import digest_page

    store = _store(settings)
    days = settings.digest_days or Settings.digest_days
    digest = build_digest(store, _scope(settings), days, settings.regression_percent)
    path = reports.save_digest(store.own.prepare(), plain(digest), digest_page(digest))
    return [f"the digest of the last {plural(days, 'day')} is {path}."]


# Each returns what the user should hear of.
MAINTENANCE: dict[str, Callable[[Settings], list[str]]] = {
    "accounting": _accounting,
    "retention": _retention,
    "compact": _compact,
    "regressions": _regressions,
    "digest": _digest,
}
