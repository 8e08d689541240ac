"""The second reads that have been asked for."""

import json
from collections.abc import Iterable
from datetime import UTC

from monitor.records.rereads import Reread
from monitor.storage.inserting import insert
from monitor.storage.store import Store


def all_rereads(store: Store) -> list[Reread]:
    """Return them oldest first. Those asked for together are in an order that says nothing of why."""
    rows = store.query("FROM rereads ORDER BY requested_at, hash(response_id), pool")
    return [
        Reread(**row | {"requested_at": row["requested_at"].replace(tzinfo=UTC), "not_by": json.loads(row["not_by"])})
        for row in rows
    ]


def save_rereads(store: Store, rereads: Iterable[Reread]) -> None:
    insert(
        store, "rereads", [each.model_dump() | {"not_by": json.dumps(each.not_by)} for each in rereads], replace=True
    )
