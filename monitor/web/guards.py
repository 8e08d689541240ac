"""Keeps the dashboard to the people, and the site, that it is meant for."""

from base64 import b64encode
from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Response, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import BadRequest, Forbidden, Unauthorized

from monitor.settings.web import WebSettings, is_loopback
from monitor.web.templating import STYLESHEET

STYLE_DIGEST = b64encode(sha256(STYLESHEET.encode()).digest()).decode()
"""A feedback sheet carries the stylesheet inside it."""
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    f"style-src 'self' 'sha256-{STYLE_DIGEST}'; "
    "img-src 'self' data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def admit(settings: WebSettings) -> str | None:
    """Refuse the current request unless it may be answered. Return the user's name, if they had to sign in."""
    if not _is_own_host(settings):
        raise BadRequest("The dashboard does not answer to this host name. To use it, set url under [web].")
    if request.method not in ("GET", "HEAD", "OPTIONS") and not _is_from_own_site(settings):
        raise Forbidden("Actions are taken only from the dashboard's own pages, or as JSON from a program.")
    return _sign_in(settings) if settings.users and request.path != "/healthz" else None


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


def _sign_in(settings: WebSettings) -> str:
    given = request.authorization
    if given and given.type == "basic" and given.username in settings.users:
        password = settings.users[given.username].password
        if password and compare_digest(password.get_secret_value().encode(), (given.password or "").encode()):
            return given.username
    challenge = WWWAuthenticate("basic", {"realm": "rater-monitor", "charset": "UTF-8"})
    raise Unauthorized("Sign in with a name and password from [web.users].", www_authenticate=challenge)
