"""The web application: which address gives which page, and what every answer carries."""

import gzip
import logging
from collections.abc import Callable
from contextlib import suppress

import duckdb
from flask import Flask, Response, g, has_request_context, request
from werkzeug.exceptions import HTTPException

from perflow.errors import PerFlowError, UsageError, explain
from perflow.render.html.page import Served, address, packed_plotly, render_page
from perflow.render.table import Link
from perflow.serve import run_pages, running
from perflow.serve.index import Index
from perflow.serve.request import number_of, text_of
from perflow.serve.run_list import RunList, is_of_others
from perflow.serve.site import site_page
from perflow.store.paths import Store, own_name

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # each page has the rest of its policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",  # an address has the token
    "X-Content-Type-Options": "nosniff",
}
_MOST_NOTICES = 5


def _sentence(message: str) -> str:
    return message[:1].upper() + message[1:]


class _Notices(logging.Handler):
    """Puts a warning, as of a damaged table, on the page that it concerns."""

    def emit(self, record: logging.LogRecord) -> None:
        if has_request_context() and len(g.notices) < _MOST_NOTICES:
            g.notices.append(_sentence(record.getMessage()))


def _finished(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    if response.mimetype == "text/html" and request.accept_encodings["gzip"]:
        response.set_data(gzip.compress(response.get_data(), 1))
        response.content_encoding = "gzip"
    return response


def _plotly() -> Response:
    headers = {"Content-Encoding": "gzip", "Cache-Control": "private, max-age=3600"}
    return Response(packed_plotly(), mimetype="text/javascript", headers=headers)


class _Views:
    def __init__(self, index: Index) -> None:
        self._index = index

    def _served(self) -> Served:
        places = [Link("Runs", address(""))]
        places += [Link("Site", address("site"))] if self._index.is_staff else []
        return Served(places, notices=g.notices)

    def runs(self) -> str:
        with self._index.current(everyone=is_of_others()) as kept:
            return RunList(kept, is_staff=self._index.is_staff).page(self._served())

    def site(self) -> str:
        with self._index.current(everyone=True) as kept:
            if not self._index.is_staff:
                raise PerFlowError("the site's views are for those who may read others' runs.")
            return site_page(kept, self._index.store, self._served())

    def run(self) -> str:
        return run_pages.page_of_run(self._index, text_of("id"), number_of("rank"), self._served())

    def diff(self) -> str:
        return run_pages.page_of_diff(self._index, request.args.getlist("run"), self._served())

    def history(self) -> str:
        app, user, like = text_of("app"), text_of("user") or own_name(), text_of("like")
        return run_pages.page_of_history(self._index, app, user, like, self._served())

    def running(self) -> str:
        return running.jobs_page(self._served())

    def live(self) -> str:
        return running.live_page(text_of("job") or None, self._served())

    def failure(self, error: Exception) -> tuple[str, int]:
        if isinstance(error, HTTPException):
            status, message = error.code or 500, f"{error.name}. Start from the list of runs."
        elif isinstance(error, PerFlowError):
            status, message = 400 if isinstance(error, UsageError) else 404, str(error)
        else:
            reason = explain(error) if isinstance(error, OSError) else str(error).rstrip(".")
            message = f"the store cannot be read: {reason}. Reload, or run `perflow process`."
            status = 503
        context = {"title": "This cannot be shown", "message": _sentence(message)}
        return render_page("message", ["page"], None, self._served(), **context), status


def create_app(store: Store) -> Flask:
    """It has no guard of its own. It returns once it has read the store's runs."""
    with suppress(duckdb.Error), (index := Index(store)).current(everyone=True):
        packed_plotly()
    app, views = Flask(__name__, static_folder=None), _Views(index)
    routes: dict[str, Callable[[], str | Response]] = {"": views.runs, "plotly.js": _plotly}
    for view in (views.site, views.run, views.diff, views.history, views.running, views.live):
        routes[view.__name__] = view
    for name, answer in routes.items():
        app.get(f"/{name}")(answer)
    for kind in (HTTPException, PerFlowError, OSError, duckdb.Error):
        app.register_error_handler(kind, views.failure)
    app.before_request(lambda: setattr(g, "notices", []))
    app.after_request(_finished)
    logging.getLogger("perflow").addHandler(_Notices(logging.WARNING))
    return app
