"""How polling the source has gone."""

from datetime import datetime

from monitor.records import Record
from monitor.storage.store import Store


class Feed(Record):
    first_poll_at: datetime | None = None
    last_poll_at: datetime | None = None
    last_rows_at: datetime | None = None
    problem: str | None = None
    """Why the latest poll could not read the source."""
    locked: bool = False
    failing_since: datetime | None = None


def load(store: Store) -> Feed:
    return Feed.model_validate_json(store.query("SELECT state FROM feed")[0]["state"])


def save(store: Store, feed: Feed) -> None:
    with store.transaction() as cursor:
        cursor.execute("UPDATE feed SET state = ?", [feed.model_dump_json()])
