"""Puts the dashboard together."""

from collections.abc import Callable

from flask import Flask, g, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, HTTPException, NotFound, ServiceUnavailable

from monitor.context import Context
from monitor.errors import MonitorError, StoreError
from monitor.web import guards
from monitor.web.api import api
from monitor.web.content import NotFoundError
from monitor.web.pages import pages, render


def create_app(get_context: Callable[[], Context]) -> Flask:
    """Return the dashboard. Each request asks for the context anew, so reloaded settings take effect at once."""
    app = Flask("monitor.web")
    app.config["MAX_CONTENT_LENGTH"] = 64 * 1024

    @app.before_request
    def admit() -> None:
        g.context = get_context()
        g.user = guards.admit(g.context.settings.web)

    app.after_request(guards.add_headers)
    app.register_blueprint(pages)
    app.register_blueprint(api)
    app.register_error_handler(HTTPException, _explain)
    app.register_error_handler(MonitorError, lambda error: _explain(BadRequest(str(error))))
    app.register_error_handler(NotFoundError, lambda error: _explain(NotFound(str(error))))
    app.register_error_handler(StoreError, lambda error: _explain(ServiceUnavailable(str(error))))
    return app


def _explain(error: HTTPException) -> ResponseReturnValue:
    headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
    body = {"error": error.description} if request.path.startswith("/api/") else render("error.html", error=error)
    return body, error.code or 500, headers
