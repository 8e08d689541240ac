"""What a restart, or the next `run --once`, needs to know of the last."""

from datetime import datetime

from monitor.records.results import Record
from monitor.storage.store import Store


class Feed(Record):
    """How polling the source has gone."""

    first_poll_at: datetime | None = None
    last_poll_at: datetime | None = None
    last_rows_at: datetime | None = None
    problem: str | None = None
    """Why the latest poll could not read the source."""
    locked: bool = False
    failing_since: datetime | None = None


def load_feed(store: Store) -> Feed:
    return Feed.model_validate_json(store.query("SELECT feed FROM service")[0]["feed"])


def save_feed(store: Store, feed: Feed) -> None:
    if now := feed.last_poll_at:  # once the clock has been put back, earlier times may lie ahead and delay an alarm
        feed = feed.model_copy(update={name: now for name, at in feed if isinstance(at, datetime) and at > now})
    with store.transaction() as cursor:
        cursor.execute("UPDATE service SET feed = ?", [feed.model_dump_json()])


def load_caught_up(store: Store) -> str:
    return str(store.query("SELECT caught_up FROM service")[0]["caught_up"])


def save_caught_up(store: Store, digest: str) -> None:
    with store.transaction() as cursor:
        cursor.execute("UPDATE service SET caught_up = ?", [digest])
