"""Fetches the OAuth 2.0 access tokens with which the email channel signs in (RFC 6749, sections 4.4 and 6)."""

import time
from contextlib import suppress
from pathlib import Path

from pydantic import AnyHttpUrl, Field, SecretStr, field_validator

from monitor.api import Section, http_client, is_loopback
from rater_monitor_plugins.channels.transport import REPLY_SECONDS, failure

MICROSOFT_365_SCOPE = "https://outlook.office365.com/.default"
SPARE_SECONDS = 300
"""A token is replaced this long before it expires."""


class OAuthSettings(Section):
    token_url: AnyHttpUrl
    client_id: str = Field(min_length=1)
    client_secret: SecretStr = Field(min_length=1)
    refresh_token: SecretStr | None = None
    """With one, the monitor acts for the user who granted it. Without, it signs in as an application."""
    scope: str | None = None

    @field_validator("token_url")
    @classmethod
    def _is_encrypted(cls, url: AnyHttpUrl) -> AnyHttpUrl:
        if url.scheme != "https" and not is_loopback(url.host or ""):
            raise ValueError("should start with https://, or the client secret would be sent unencrypted")
        return url


class AccessTokens:
    def __init__(self, settings: OAuthSettings, ca_file: Path | None) -> None:
        self._settings = settings
        self._client = http_client(str(settings.token_url), REPLY_SECONDS, ca_file)
        self._token, self._good_until = "", 0.0

    def current(self) -> str:
        if time.monotonic() >= self._good_until:
            self._fetch()
        return self._token

    def forget(self) -> None:
        self._good_until = 0.0

    def _fetch(self) -> None:
        settings = self._settings
        form = {"client_id": settings.client_id, "client_secret": settings.client_secret.get_secret_value()}
        if settings.refresh_token:
            form |= {"grant_type": "refresh_token", "refresh_token": settings.refresh_token.get_secret_value()}
        else:
            form |= {"grant_type": "client_credentials", "scope": MICROSOFT_365_SCOPE}
        if settings.scope:
            form["scope"] = settings.scope
        reply = self._client.post(str(settings.token_url), data=form)
        if not reply.is_success:
            said = ""
            with suppress(ValueError, LookupError):
                said = f": {reply.json()['error']} {reply.json().get('error_description', '')}".rstrip()
            raise failure(reply, f" from oauth.token_url{said}")
        grant = reply.json()
        self._token = grant["access_token"]
        self._good_until = time.monotonic() + float(grant.get("expires_in", 0)) - SPARE_SECONDS
