"""Listing deliveries, and retrying or giving up those that failed."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, get_args

from monitor.commands import operation
from monitor.context import Context
from monitor.delivery.alarms import active_alarms, clear_alarm
from monitor.errors import MonitorError
from monitor.storage import outbox
from monitor.storage.outbox import UNDELIVERED, DeliveryState


@operation
def deliveries(context: Context, everything: bool = False) -> dict[str, Any]:
    """List the deliveries that are waiting or have failed or, if asked, all of them."""
    found = outbox.deliveries(context.store, get_args(DeliveryState) if everything else UNDELIVERED)
    return {
        "deliveries": [
            delivery.message.model_dump(mode="json", include={"id", "event", "title", "created_at"})
            | delivery.model_dump(mode="json", exclude={"message", "topic", "asked_to_wait"})
            for delivery in found
        ]
    }


@operation
def retry(context: Context, delivery_id: str | None = None, channel: str | None = None) -> dict[str, Any]:
    """Queue failed deliveries again: one, one channel's, or all."""
    return _moved(context, outbox.requeue, delivery_id, channel)


@operation
def give_up(context: Context, delivery_id: str | None = None, channel: str | None = None) -> dict[str, Any]:
    """Stop trying failed deliveries, and end the alarm of each channel that is then left with none."""
    with context.store.transaction():
        result = _moved(context, outbox.give_up, delivery_id, channel)
        chosen = {each["channel"] for each in result["deliveries"]} if delivery_id else {channel}
        failing = {each.channel for each in outbox.deliveries(context.store, UNDELIVERED) if each.error}
        for alarm in active_alarms(context.store):
            if alarm.silent_channel and alarm.silent_channel not in failing and chosen & {alarm.silent_channel, None}:
                clear_alarm(context, alarm.key, datetime.now(UTC), "Its failed messages were given up.")
    return result


def _moved(
    context: Context, move: Callable[..., list[dict[str, Any]]], delivery_id: str | None, channel: str | None
) -> dict[str, Any]:
    moved = move(context.store, delivery_id and delivery_id.strip(), channel)
    if not moved and delivery_id:
        raise MonitorError(f"No failed delivery has the id {delivery_id!r}. `rater-monitor deliveries` lists them.")
    used = (row["channel"] for row in outbox.delivery_counts(context.store))
    if channel and channel not in {*context.settings.channels, *used}:
        raise MonitorError(f"There is no channel called {channel!r}.")
    return {"deliveries": moved}
