"""Keeps other sites from reading the dashboard, or taking steps in it, through a user's browser."""

import re
from base64 import b64encode
from hashlib import sha256
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Response, request
from werkzeug.exceptions import BadRequest, Forbidden

from monitor._util.connections import is_loopback
from monitor.settings.web import WebSettings
from monitor.web.templating import STYLESHEET

STYLE_DIGEST = b64encode(sha256(STYLESHEET.encode()).digest()).decode()
"""A report carries the stylesheet inside it."""
PROBES = ("/healthz", "/metrics")
"""These name no rater, and are often reached under a service's name."""
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    f"style-src 'self' 'sha256-{STYLE_DIGEST}'; "
    "img-src 'self' data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def check_request(settings: WebSettings) -> None:
    """Refuse the current request if another site may have caused it."""
    if request.path not in PROBES and not _is_own_host(settings):
        raise BadRequest("The dashboard does not answer to this host name. To use it, set url under [web].")
    if request.method not in ("GET", "HEAD", "OPTIONS") and not _is_from_own_site(settings):
        raise Forbidden("Steps are taken only from the dashboard's own pages, or as JSON from a program.")


def next_page(otherwise: str) -> str:
    """Return the page that the address says to go to next, if it is one of this site's."""
    wanted = request.args.get("next", "")
    return wanted if re.fullmatch(r"/(?![/\\])[^\x00-\x1f\x7f]*", wanted) else otherwise


def add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response


def _is_own_host(settings: WebSettings) -> bool:
    """Another site can point its own name at this machine, and so read the pages as its own."""
    try:
        name = urlsplit(f"//{request.host}").hostname or ""
        if is_loopback(name) or name == urlsplit(settings.address).hostname:
            return True
        ip_address(name)
    except ValueError:
        return False
    return not is_loopback(settings.host)


def _is_from_own_site(settings: WebSettings) -> bool:
    """Browsers say where a request comes from, in headers that a page cannot set. Programs send neither."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    if request.origin:
        return f"{request.origin}/" in (request.host_url, settings.address)
    return request.is_json
