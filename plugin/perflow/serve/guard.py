"""Lets a request through only if it names this server, and has its token.

The token is the first part of every path. A cookie would also go to any other user's server on the
same host, since browsers do not keep cookies apart by port.
"""

import hmac
import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.wrappers import Response

from perflow.render.html.page import render_page
from perflow.serve.app import HEADERS

# At any port, since a tunnel may have another at its far end.
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def _without_port(host: str) -> str:
    return re.sub(r":\d*\Z", "", host).lower()


def _refusal(reason: str, scripts: list[str]) -> Response:
    page = render_page("refused", scripts, None, reason=reason)
    return Response(page, 403, HEADERS, mimetype="text/html")


class Guard:
    """`public_url` is a proxy's address for it. The proxy may keep its path, or take it off."""

    def __init__(self, app: WSGIApplication, token: str, public_url: str | None) -> None:
        self._app, self._token = app, token
        public = urlsplit(public_url or "")
        self._hosts = {*_LOOPBACK, *([_without_port(public.netloc)] if public_url else [])}
        self._prefix = unquote(public.path, "latin-1").rstrip("/")

    def _answer(self, environ: WSGIEnvironment) -> WSGIApplication:
        # A page from elsewhere can point its own name at 127.0.0.1, and then read the answers.
        if _without_port(environ.get("HTTP_HOST", "")) not in self._hosts:
            return _refusal("This server has another name. Behind a proxy, it needs --url.", [])
        path = environ["PATH_INFO"]
        if path.startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix)
        token, slash, rest = path.removeprefix("/").partition("/")
        if not hmac.compare_digest(token.encode("latin-1"), self._token.encode()):
            return _refusal("Open the address that perflow serve printed.", ["refused"])
        if not slash:
            return Response(status=308, headers=HEADERS | {"Location": f"{token}/"})
        environ["PATH_INFO"] = f"/{rest}"
        return self._app

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return self._answer(environ)(environ, start_response)
