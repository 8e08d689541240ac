"""How the monitor itself is doing."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from monitor.commands import operation
from monitor.context import Context
from monitor.delivery.alarms import active_alarms
from monitor.settings import Settings
from monitor.storage.service import Feed, load_feed

FeedState = Literal["no source", "not polled yet", "fresh", "stale", "locked", "unreachable"]


@operation
def health(context: Context) -> dict[str, Any]:
    """Give whether the service is running, the feed's freshness, and the alarms that stand."""
    latest, vitals = load_feed(context.store), context.vitals
    state = feed_state(context.settings, latest, datetime.now(UTC))
    active = [
        each.model_dump(mode="json", include={"key", "message", "since"}) for each in active_alarms(context.store)
    ]
    if vitals and vitals.store_fault:  # a store that cannot be written cannot hold the news of that
        active.append({"key": "store", "message": vitals.store_fault, "since": None})
    return {
        "running": vitals is not None,
        "feed": {"state": state, **latest.model_dump(mode="json", include={"last_poll_at", "last_rows_at", "problem"})},
        "troubles": active,
    }


def feed_state(settings: Settings, latest: Feed, now: datetime) -> FeedState:
    """A source that has only just been locked is still fresh: the platform may be in the middle of a write."""
    limits = settings.health
    if latest.problem and not latest.locked:
        return "unreachable"
    if stays_unreadable(settings, latest, now):
        return "locked"
    if settings.source is None:
        return "no source"
    if latest.first_poll_at is None:
        return "not polled yet"
    quiet = now - (latest.last_rows_at or latest.first_poll_at)
    return "stale" if 0 < limits.stale_minutes < quiet / timedelta(minutes=1) else "fresh"


def stays_unreadable(settings: Settings, latest: Feed, now: datetime) -> bool:
    since = latest.failing_since
    return since is not None and (now - since).total_seconds() >= settings.health.unreadable_seconds
