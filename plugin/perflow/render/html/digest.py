"""The digest's page. It has no script, so it is small, and a mail reader shows all of it."""

from perflow.analysis.digest import Digest
from perflow.render import digest as words
from perflow.render.html.page import render_page
from perflow.text import hours


def digest_page(digest: Digest, *, is_redacted: bool = False) -> str:
    most = max((app.core_hours or 0 for app in digest.apps), default=0)
    core_hours = sum(ending.core_hours for ending in digest.endings)
    tiles = {
        "Runs": f"{sum(ending.runs for ending in digest.endings):,}",
        "Core-hours": hours(core_hours),
        "Core-hours that failed": hours(
            sum(e.core_hours for e in digest.endings if e.state not in ("COMPLETED", "UNKNOWN"))
        ),
        "Regressions": f"{len(digest.regressions):,}",
    }
    return render_page(
        "digest",
        [],
        None,
        title=words.title_of(digest),
        coverage=words.coverage_of(digest),
        tiles=tiles,
        regressions=[*map(words.announce, digest.regressions)],
        bars=[
            (app.app or "?", hours(app.core_hours), (app.core_hours or 0) / (most or 1))
            for app in digest.apps
        ],
        tables=words.tables_of(digest),
        is_redacted=is_redacted,
    )
