"""Puts the dashboard together."""

from collections.abc import Callable

from flask import Flask, g, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException, NotFound, ServiceUnavailable

from monitor.context import Context
from monitor.errors import MonitorError, StoreError
from monitor.web import guards
from monitor.web.access import DIRECTOR, Access, NotAllowedError, NotFoundError
from monitor.web.api import api
from monitor.web.downloads import downloads
from monitor.web.pages import pages
from monitor.web.rendering import render
from monitor.web.rescoring import Queues
from monitor.web.sign_in import SignIns
from monitor.web.sign_in_pages import ask_to_sign_in, sign_in_pages
from monitor.web.steps import forms

STATUSES: dict[type[MonitorError], type[HTTPException]] = {
    MonitorError: BadRequest,
    NotAllowedError: Forbidden,
    NotFoundError: NotFound,
    StoreError: ServiceUnavailable,
}


def create_app(get_context: Callable[[], Context]) -> Flask:
    """Return the dashboard. Each request asks for the context anew, so reloaded settings take effect at once."""
    app, sign_ins, queues = Flask("monitor.web"), SignIns(), Queues()
    app.config["MAX_CONTENT_LENGTH"] = 64 * 1024

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        """Views are given the store only as `g.access`, which holds what the user's role may see."""
        context = get_context()
        g.settings, g.sign_ins, g.queues, web = context.settings, sign_ins, queues, context.settings.web
        guards.check_request(web)
        if request.path == "/healthz" or request.endpoint == "static" or request.blueprint == sign_in_pages.name:
            return None
        g.user = sign_ins.identify(web) if web.users else None
        if web.users and g.user is None:
            return ask_to_sign_in()
        g.access = Access(context, web.users[g.user] if g.user else DIRECTOR)
        return None

    app.after_request(guards.add_headers)
    for blueprint in (sign_in_pages, pages, forms, downloads, api):
        app.register_blueprint(blueprint)
    app.register_error_handler(HTTPException, _explain)
    for kind, status in STATUSES.items():
        app.register_error_handler(kind, lambda error, status=status: _explain(status(str(error))))
    return app


def _explain(error: HTTPException) -> ResponseReturnValue:
    headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
    body = (
        {"error": error.description}
        if request.path.startswith("/api/")
        else render("error.html", error=error, back=guards.next_page("/"))
    )
    return body, error.code or 500, headers
