"""Listing deliveries, and retrying those that failed."""

from typing import Any

from monitor.commands import operation
from monitor.context import Context
from monitor.errors import MonitorError
from monitor.storage import outbox
from monitor.storage.outbox import DeliveryState

UNDELIVERED: tuple[DeliveryState, ...] = ("waiting", "failed")


@operation
def deliveries(context: Context, everything: bool = False) -> dict[str, Any]:
    """List the deliveries that are waiting or have failed or, if asked, all of them."""
    found = outbox.deliveries(context.store, (*UNDELIVERED, "sent", "superseded") if everything else UNDELIVERED)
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
    retried = outbox.requeue(context.store, delivery_id and delivery_id.strip(), channel)
    if not retried and delivery_id:
        raise MonitorError(f"No failed delivery has the id {delivery_id!r}. `rater-monitor deliveries` lists them.")
    if not retried and channel and channel not in context.settings.channels:
        raise MonitorError(f"There is no channel called {channel!r}.")
    return {"deliveries": retried}
