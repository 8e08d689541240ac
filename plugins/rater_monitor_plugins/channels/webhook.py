"""Posts signed JSON to a URL."""

import base64
import hmac
import json
import time
from contextlib import suppress
from typing import Any

from pydantic import Field, SecretStr, field_validator

from monitor.api import Message, Section
from rater_monitor_plugins.channels.transport import CaFile, Endpoint, SecretUrl

STANDARD_PREFIX = "whsec_"
SENT_ALONE = ("hold", "release", "probation", "reread")
"""These messages have one notice, whose facts are the body's own keys."""


class WebhookSettings(Section):
    url: SecretUrl
    secret: SecretStr | None = Field(default=None, min_length=1)
    ca_file: CaFile | None = None

    @field_validator("secret")
    @classmethod
    def _gives_a_key(cls, secret: SecretStr | None) -> SecretStr | None:
        with suppress(ValueError):
            if secret is None or _standard_key(secret.get_secret_value()):
                return secret
        raise ValueError(f"what follows {STANDARD_PREFIX} should be a key in base64")


class Webhook:
    max_notices = 100

    def __init__(self, settings: WebhookSettings) -> None:
        self._endpoint, self._secret = Endpoint(settings.url, settings.ca_file), settings.secret

    def send(self, message: Message) -> None:
        body = json.dumps(_payload(message)).encode()
        now = str(int(time.time()))
        headers = {"Idempotency-Key": message.id, "webhook-id": message.id, "webhook-timestamp": now}
        if self._secret:
            secret = self._secret.get_secret_value()
            timed = hmac.digest(_standard_key(secret), f"{message.id}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(timed).decode()}"
            headers["X-Signature-256"] = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        self._endpoint.post(body, headers)


def _standard_key(secret: str) -> bytes:
    """Standard Webhooks writes a key as base64 after a prefix. Any other secret is its own key."""
    if secret.startswith(STANDARD_PREFIX):
        return base64.b64decode(f"{secret.removeprefix(STANDARD_PREFIX)}==")
    return secret.encode()


def _payload(message: Message) -> dict[str, Any]:
    payload = message.model_dump(mode="json", include={"event", "id", "created_at", "title"})
    if message.event in SENT_ALONE:
        return payload | message.notices[0].facts
    items = [notice.model_dump(exclude={"facts"}) | notice.facts for notice in message.notices]
    return payload | {"items": items} | message.model_dump(include={"table", "attachment"}, exclude_none=True)
