"""Puts the dashboard together."""

from collections.abc import Callable

from flask import Flask, g

from monitor.operations import Context
from monitor.web import guards


def create_app(get_context: Callable[[], Context]) -> Flask:
    """Return the dashboard. Each request asks for the context anew, so reloaded settings take effect at once."""
    app = Flask("monitor.web")
    app.config["MAX_CONTENT_LENGTH"] = 64 * 1024

    @app.before_request
    def admit() -> None:
        g.context = get_context()
        g.user = guards.admit(g.context.settings.web)

    app.after_request(guards.add_headers)
    app.add_url_rule("/", "overview", lambda: "<!doctype html><title>rater-monitor</title>")
    return app
