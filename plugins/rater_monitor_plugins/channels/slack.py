"""Posts to a Slack incoming webhook."""

import html
import json
import re
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator

from monitor.api import Message, Section
from rater_monitor_plugins.channels.transport import CaFile, Endpoint, SecretUrl

LONGEST_HEADER = 150
LONGEST_SECTION = 3000
FENCE = "```"


class SlackSettings(Section):
    webhook_url: SecretUrl
    ca_file: CaFile | None = None

    @field_validator("webhook_url")
    @classmethod
    def _is_not_a_workflow(cls, url: SecretStr) -> SecretStr:
        if urlsplit(url.get_secret_value()).path.startswith(("/triggers/", "/workflows/")):
            raise ValueError(
                "this address starts a workflow, which takes only its own variables and would not show the alerts. "
                "Use a Slack app's incoming webhook, whose address starts with https://hooks.slack.com/services/"
            )
        return url


class Slack:
    seconds_between = 1.0
    max_notices = 20
    """Each takes two of the 50 blocks that Slack allows."""
    max_characters = 6000
    """With a table and the blocks' own JSON, this stays under the 13,000 or so at which Slack refuses the blocks."""

    def __init__(self, settings: SlackSettings) -> None:
        self._endpoint = Endpoint(settings.webhook_url, settings.ca_file)

    def send(self, message: Message) -> None:
        title = _escaped(message.title, LONGEST_HEADER)
        blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(title)}]
        for notice in message.notices:
            text = notice.text if message.title.endswith(notice.heading) else f"{notice.heading}\n{notice.text}"
            blocks.append({"type": "section", "text": _plain(_escaped(text or notice.heading, LONGEST_SECTION))})
            if notice.link:
                link = f"<{_escaped(notice.link, LONGEST_SECTION // 2)}|Open in the dashboard>"
                blocks.append({"type": "context", "elements": [_markup(link)]})
        if message.table:
            table = _escaped(message.table.as_text().replace("`", "'"), LONGEST_SECTION - 2 * len(FENCE))
            blocks.append({"type": "section", "text": _markup(f"{FENCE}{table}{FENCE}")})
        # Screen readers and notifications use the top-level text, and never the blocks.
        whole = "\n\n".join(block["text"]["text"].replace(FENCE, "") for block in blocks if "text" in block)
        body = json.dumps({"text": whole, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}, ensure_ascii=False)
        self._endpoint.post(body.encode(), {"Idempotency-Key": message.id})


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text, "emoji": False}


def _markup(text: str) -> dict[str, Any]:
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _escaped(text: str, longest: int) -> str:
    """Return text that can mention nobody, cut to fit."""
    text = re.sub(r"@(?=(here|channel|everyone)\b)", "@\N{ZERO WIDTH SPACE}", html.escape(text, quote=False))
    return text if len(text) <= longest else re.sub(r"&\w*$", "", text[: longest - 1]) + "…"
