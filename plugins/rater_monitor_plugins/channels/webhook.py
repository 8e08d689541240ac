"""Posts signed JSON to a URL."""

import hmac
import json
from typing import Any

from pydantic import Field, SecretStr

from monitor.api import Message, Section
from rater_monitor_plugins.channels.transport import CaFile, Endpoint, SecretUrl

SENT_ALONE = ("hold", "release", "probation", "reread")
"""These messages have one notice, whose facts are the body's own keys."""


class WebhookSettings(Section):
    url: SecretUrl
    secret: SecretStr | None = Field(default=None, min_length=1)
    ca_file: CaFile | None = None


class Webhook:
    max_notices = 100

    def __init__(self, settings: WebhookSettings) -> None:
        self._endpoint, self._secret = Endpoint(settings.url, settings.ca_file), settings.secret

    def send(self, message: Message) -> None:
        body = json.dumps(_payload(message)).encode()
        headers = {"Idempotency-Key": message.id}
        if self._secret:
            signature = hmac.digest(self._secret.get_secret_value().encode(), body, "sha256")
            headers["X-Signature-256"] = f"sha256={signature.hex()}"
        self._endpoint.post(body, headers)


def _payload(message: Message) -> dict[str, Any]:
    payload = message.model_dump(mode="json", include={"event", "id", "created_at", "title"})
    if message.event in SENT_ALONE:
        return payload | message.notices[0].facts
    items = [notice.model_dump(exclude={"facts"}) | notice.facts for notice in message.notices]
    return payload | {"items": items} | ({"table": message.table.model_dump()} if message.table else {})
