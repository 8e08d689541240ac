"""Posts signed JSON to a URL."""

import hmac
import json
from typing import Any

from pydantic import Field, SecretStr

from monitor.api import Message, Section
from rater_monitor_plugins.channels.transport import CaFile, SecretUrl, post_json

ABOUT_ONE_RATER = ("hold", "release", "probation")


class WebhookSettings(Section):
    url: SecretUrl
    secret: SecretStr | None = Field(default=None, min_length=1)
    ca_file: CaFile | None = None


class Webhook:
    max_notices = 100

    def __init__(self, settings: WebhookSettings) -> None:
        self._settings = settings

    def send(self, message: Message) -> None:
        body = json.dumps(_payload(message)).encode()
        headers = {"Idempotency-Key": message.id}
        if secret := self._settings.secret:
            headers["X-Signature-256"] = (
                f"sha256={hmac.digest(secret.get_secret_value().encode(), body, 'sha256').hex()}"
            )
        post_json(self._settings.url, body, headers, self._settings.ca_file)


def _payload(message: Message) -> dict[str, Any]:
    payload = message.model_dump(mode="json", include={"event", "id", "created_at", "title"})
    if message.event in ABOUT_ONE_RATER:
        return payload | message.notices[0].facts
    items = [notice.model_dump(exclude={"facts"}) | notice.facts for notice in message.notices]
    return payload | {"items": items} | ({"table": message.table.model_dump()} if message.table else {})
