"""Finds out who is asking: by a session, by HTTP Basic, or on the word of a trusted proxy."""

import secrets
import threading
import time
from dataclasses import dataclass
from hmac import compare_digest

from flask import request
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from pydantic import SecretStr
from werkzeug.exceptions import Forbidden, TooManyRequests

from monitor.settings.web import WebSettings

COOKIE = "rater_monitor_session"
ATTEMPT_MINUTES = 5
NAMES_FROM_ONE_ADDRESS = 10
"""Over all names, an address may try this many times the wrong passwords that it may for one name."""


@dataclass(frozen=True)
class Session:
    name: str
    password: SecretStr | None
    """A change of password ends the session."""
    ends_at: float


class SignIns:
    """The sessions and the recent wrong passwords. Both are kept in memory, so a restart signs everyone out."""

    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        self._failures = MovingWindowRateLimiter(MemoryStorage())
        self._lock = threading.Lock()

    def identify(self, settings: WebSettings) -> str | None:
        """Return the name of the current request's user, or None if they have not signed in."""
        if name := proxy_user(settings):
            if name not in settings.users:
                raise Forbidden(f"You are signed in as {name}, who has no role here. A director can add you.")
            return name
        session = self._sessions.get(request.cookies.get(COOKIE, ""))
        if session and session.ends_at > time.time():
            user = settings.users.get(session.name)
            if user and user.password == session.password:
                return session.name
        given = request.authorization
        if given and given.type == "basic" and self.check(settings, given.username or "", given.password or ""):
            return given.username
        return None

    def check(self, settings: WebSettings, name: str, password: str) -> bool:
        """Return whether a password is right. Past the limit on attempts, even the right one is refused."""
        address, most = _client_address(settings), settings.max_sign_in_attempts
        limits = [
            (RateLimitItemPerMinute(most, ATTEMPT_MINUTES), f"{address} {name[:100]}"),
            (RateLimitItemPerMinute(most * NAMES_FROM_ONE_ADDRESS, ATTEMPT_MINUTES), address),
        ]
        with self._lock:
            if not all(self._failures.test(*limit) for limit in limits):
                message = f"There have been too many wrong passwords. Try again in {ATTEMPT_MINUTES} minutes."
                raise TooManyRequests(message, retry_after=60 * ATTEMPT_MINUTES)
            if name in settings.users and _matches(settings.users[name].password, password):
                return True
            for limit in limits:
                self._failures.hit(*limit)
        return False

    def start(self, settings: WebSettings, name: str) -> str:
        """Return the token of a new session."""
        token, now = secrets.token_urlsafe(), time.time()
        with self._lock:
            self._sessions = {each: session for each, session in self._sessions.items() if session.ends_at > now}
            self._sessions[token] = Session(name, settings.users[name].password, now + 3600 * settings.session_hours)
        return token

    def end(self) -> None:
        with self._lock:
            self._sessions.pop(request.cookies.get(COOKIE, ""), None)


def proxy_user(settings: WebSettings) -> str | None:
    """Return the person whom the trusted proxy has signed in, if the request came through it."""
    if settings.proxy and settings.proxy.user_header and _is_from_proxy(settings):
        # WSGI hands over a header's bytes as Latin-1.
        return request.headers.get(settings.proxy.user_header, "").encode("latin-1").decode(errors="replace") or None
    return None


def _is_from_proxy(settings: WebSettings) -> bool:
    """Any program on this machine could connect from the proxy's address, so the proxy proves itself with a secret."""
    return settings.proxy is not None and _matches(settings.proxy.secret, request.headers.get("X-Proxy-Secret", ""))


def _client_address(settings: WebSettings) -> str:
    """The proxy adds the last address in X-Forwarded-For; a client can make up the others."""
    return request.access_route[-1] if _is_from_proxy(settings) else request.remote_addr or ""


def _matches(secret: SecretStr | None, given: str) -> bool:
    return secret is not None and compare_digest(secret.get_secret_value().encode(), given.encode())
