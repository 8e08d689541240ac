"""What the built-in channels share: checked addresses and the meaning of HTTP replies."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, AnyHttpUrl, SecretStr, ValidationError

from monitor.api import DeliveryError, LocalPath, http_client

if TYPE_CHECKING:
    import httpx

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
        self._url = url.get_secret_value()
        self._client = http_client(self._url, REPLY_SECONDS, ca_file)

    def post(self, body: bytes, headers: dict[str, str]) -> None:
        reply = self._client.post(self._url, content=body, headers={"Content-Type": "application/json"} | headers)
        if not reply.is_success:
            raise failure(reply, f" ({reply.text})" if ERROR_CODE.fullmatch(reply.text) else "")


def failure(reply: "httpx.Response", detail: str) -> DeliveryError:
    return DeliveryError(
        f"HTTP {reply.status_code} {reply.reason_phrase}{detail}",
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
