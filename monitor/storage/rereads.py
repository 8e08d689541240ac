"""The second reads that have been asked for, and the rescores that have come back."""

import json
from collections.abc import Iterable
from datetime import UTC
from typing import Any

from monitor.records.rereads import Reread
from monitor.storage.inserting import insert
from monitor.storage.store import Store

ORDER = "requested_at, hash(response_id), pool"
"""Those asked for together are in an order that says nothing of why."""


def all_rereads(store: Store) -> list[Reread]:
    """Return them oldest first."""
    rows = store.query(f"FROM rereads ORDER BY {ORDER}")
    return [
        Reread(**row | {"requested_at": row["requested_at"].replace(tzinfo=UTC), "not_by": json.loads(row["not_by"])})
        for row in rows
    ]


def blind_requests(store: Store, waiting_only: bool) -> list[dict[str, Any]]:
    """Return what the platform may know of each request: neither the first score nor the suspicion."""
    return store.query(
        f"""SELECT response_id, nullif(pool, '') AS pool, not_by::JSON::VARCHAR[] AS not_by,
            replace(strftime(requested_at, '%Y-%m-%dT%H:%M:%S.%fZ'), '.000000', '') AS requested_at, state
        FROM (FROM rereads WHERE state = 'waiting' OR NOT ? ORDER BY {ORDER})""",
        [waiting_only],
    )


def requested_reads(store: Store) -> set[tuple[str, str, str]]:
    """Return the pool, response and rater of each read that was made because the monitor asked.

    A read that happens to answer a request is not one, if the platform gives another reason for it.
    """
    query = """SELECT DISTINCT pool, response_id, rater_id FROM ratings LEFT JOIN rereads USING (pool, response_id)
        WHERE NOT is_automated AND (read_reason = 'requested' OR (read_reason = '' AND rater_id = answered_by))"""
    return set(store.cursor().execute(query).fetchall())


def resolved_responses(store: Store) -> set[tuple[str, str]]:
    """Return the pool and id of each response that has been rescored."""
    query = "SELECT DISTINCT pool, response_id FROM ratings WHERE read_type = 'resolution' AND score IS NOT NULL"
    return set(store.cursor().execute(query).fetchall())


def save_rereads(store: Store, rereads: Iterable[Reread]) -> None:
    insert(
        store, "rereads", [each.model_dump() | {"not_by": json.dumps(each.not_by)} for each in rereads], replace=True
    )
