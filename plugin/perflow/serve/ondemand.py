"""The application for Open OnDemand, which site-config/ondemand/passenger_wsgi.py asks for."""

import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from perflow.errors import PerFlowError
from perflow.imports import tune_imports


def create_application() -> WSGIApplication:
    """It has no token: OnDemand has logged its user in, and reaches it by that user's socket."""
    if os.environ.get("IN_PASSENGER") != "1":
        raise PerFlowError("this has no token, so only OnDemand may run it. Use `perflow serve`.")
    tune_imports()
    from werkzeug.utils import redirect

    from perflow.serve.app import create_app
    from perflow.store.paths import Store

    app = create_app(Store.locate())

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # The pages' links are relative, and OnDemand's menu leaves out the last slash.
        folder = environ.get("SCRIPT_NAME", "").rpartition("/")[2]
        answer: WSGIApplication = app if environ.get("PATH_INFO") else redirect(f"./{folder}/")
        return answer(environ, start_response)

    return application
