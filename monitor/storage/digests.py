"""How far the daily digests have got."""

from datetime import UTC, datetime

from monitor.storage.store import Store


def last_digest(store: Store) -> tuple[datetime, int] | None:
    """Return the time and the arrival number up to which digests have reported."""
    rows = store.query("FROM digests ORDER BY covered_until DESC LIMIT 1")
    return (rows[0]["covered_until"].replace(tzinfo=UTC), rows[0]["latest_arrival"]) if rows else None


def mark_digest(store: Store, covered_until: datetime, latest_arrival: int) -> None:
    with store.transaction() as cursor:
        cursor.execute("INSERT INTO digests VALUES (?, ?)", [covered_until, latest_arrival])
