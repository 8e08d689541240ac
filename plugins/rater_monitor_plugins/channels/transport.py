"""What the built-in channels share: checked addresses, verified TLS, and the meaning of HTTP replies."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, AnyHttpUrl, SecretStr, ValidationError

from monitor.api import DeliveryError, LocalPath

CONNECT_SECONDS = 10
REPLY_SECONDS = 60
"""Long, because giving up on a receiver that is only slow would send it the message twice."""
PASSING_STATUSES = {408, 409, 425, 429, *range(500, 600)}
ERROR_CODE = re.compile(r"[a-z]+(_[a-z]+){1,6}")
"""Such as Slack's `no_service`. Any other reply is left out of errors, since it may quote the secret URL."""


def _checked_url(url: SecretStr) -> SecretStr:
    try:
        return SecretStr(str(AnyHttpUrl(url.get_secret_value())))
    except ValidationError:
        raise ValueError("should be a whole URL, starting with https://") from None


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


SecretUrl = Annotated[SecretStr, AfterValidator(_checked_url)]
CaFile = Annotated[LocalPath, AfterValidator(_existing)]


class Endpoint:
    """A URL to post JSON to. Redirects are not followed: they would send a message somewhere that nobody chose."""

    def __init__(self, url: SecretStr, ca_file: Path | None) -> None:
        import ssl

        import httpx

        self._url = url
        self._client = httpx.Client(
            headers={"Content-Type": "application/json", "User-Agent": "rater-monitor"},
            verify=ssl.create_default_context(cafile=ca_file) if ca_file else True,
            timeout=httpx.Timeout(REPLY_SECONDS, connect=CONNECT_SECONDS),
            limits=httpx.Limits(max_keepalive_connections=0),  # so there is never anything to close
        )

    def post(self, body: bytes, headers: dict[str, str]) -> None:
        reply = self._client.post(self._url.get_secret_value(), content=body, headers=headers)
        if not reply.is_success:
            code = f" ({reply.text})" if ERROR_CODE.fullmatch(reply.text) else ""
            raise DeliveryError(
                f"HTTP {reply.status_code} {reply.reason_phrase}{code}",
                permanent=reply.status_code not in PASSING_STATUSES,
                retry_after=_seconds_to_wait(reply.headers.get("Retry-After", "")),
            )


def _seconds_to_wait(retry_after: str) -> float | None:
    """The header holds either seconds or a date."""
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return (parsedate_to_datetime(retry_after).replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
    return None
