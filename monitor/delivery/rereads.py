"""Tells the platform which second reads are wanted, and nothing of why."""

import math
from collections.abc import Sequence
from datetime import datetime

from monitor._util.phrases import counted
from monitor.context import Context
from monitor.delivery.messages import Messages
from monitor.records.messages import Notice, one_line
from monitor.records.rereads import Reread

MOST_ITEMS = 500
"""In one message."""
CHAT_CHARACTERS = 2500
"""A channel that limits its messages would cut a longer list short, and those requests would be lost."""


def queue_rereads(context: Context, rereads: Sequence[Reread], now: datetime) -> None:
    if not (channel := context.settings.rereads and context.settings.rereads.channel):
        return
    messages, size = Messages(context, now), MOST_ITEMS
    if (limit := messages.limit(channel, "max_characters")) < math.inf:
        size = max(int(min(limit, CHAT_CHARACTERS)) // max(len(_line(each)) + 1 for each in rereads), 1)
    for start in range(0, len(rereads), size):
        some = rereads[start : start + size]
        items = [
            {"response_id": each.response_id, "pool": each.pool or None, "not_by": list(each.not_by)} for each in some
        ]
        notice = Notice.model_validate(
            {"heading": counted(len(some), "response"), "text": "\n".join(map(_line, some)), "facts": {"items": items}}
        )
        messages.add_alone(channel, "reread", notice)
    messages.queue()


def _line(request: Reread) -> str:
    where = f" in {request.pool}" if request.pool else ""
    return one_line(f"{request.response_id}{where} (not by {', '.join(request.not_by)})")
