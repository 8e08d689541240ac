"""Serves the dashboard, with /healthz and /metrics."""

import gc
import logging
import socket
import threading
from collections.abc import Callable

import structlog
import waitress

from monitor.context import Context
from monitor.service.probes import probes
from monitor.web import create_app

log = structlog.get_logger()


def serve_dashboard(get_context: Callable[[], Context]) -> None:
    """Answer requests, in other threads, until the process ends. Raises OSError if the port cannot be had."""
    settings = get_context().settings.web
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.create_server((settings.host, settings.port), family=family)
    app = create_app(get_context)
    app.register_blueprint(probes(get_context))
    gc.freeze()  # the plotting library's modules need never be collected
    # A page's few requests often wait a moment for a thread, and waitress would warn of each.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # The dashboard itself decides whether to believe X-Forwarded-For, by the proxy's secret.
    options = {"max_request_body_size": 2**20, "clear_untrusted_proxy_headers": False}
    server = waitress.create_server(app, sockets=[listener], ident="rater-monitor", **options)
    threading.Thread(target=server.run, name="dashboard", daemon=True).start()
    log.info("serving the dashboard", host=settings.host, port=listener.getsockname()[1])
