"""Tells the platform which second reads are wanted, and nothing of why."""

from collections.abc import Sequence
from datetime import datetime

from monitor._util.phrases import counted
from monitor.context import Context
from monitor.delivery.messages import Messages
from monitor.records.messages import Notice, one_line
from monitor.records.rereads import Reread

MOST_ITEMS = 500
"""In one message."""


def queue_rereads(context: Context, rereads: Sequence[Reread], now: datetime) -> None:
    messages, settings = Messages(context, now), context.settings.rereads
    for start in range(0, len(rereads), MOST_ITEMS):
        some = rereads[start : start + MOST_ITEMS]
        items = [
            {"response_id": each.response_id, "pool": each.pool or None, "not_by": list(each.not_by)} for each in some
        ]
        text = "\n".join(
            one_line(f"{each.response_id} {f'in {each.pool} ' * bool(each.pool)}(not by {', '.join(each.not_by)})")
            for each in some
        )
        notice = Notice.model_validate(
            {"heading": counted(len(some), "response"), "text": text, "facts": {"items": items}}
        )
        messages.add_alone(settings.channel if settings else None, "reread", notice)
    messages.queue()
