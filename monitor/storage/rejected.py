"""Keeps the rows that could not be taken, until they are corrected or discarded."""

import json
from collections.abc import Sequence
from typing import Any

from monitor.storage.arrivals import temporary
from monitor.storage.store import Store

CELLS = (
    'response_id, rater_id, score, domain, "group", rated_at, is_criterion, pool, team, read_id, read_type, is_void, '
    "condition_code, is_automated, read_reason, seconds, candidate_id, named"
)
SAME_ROW = "hash(row, pool, response_id, rater_id, domain, score, rated_at)"


def count(store: Store) -> int:
    return int(store.query("SELECT count(*) AS n FROM rejected_rows")[0]["n"])


def rows(store: Store, limit: int | None = None) -> list[dict[str, Any]]:
    found = store.query(
        f"""SELECT id AS rejected_id, name AS file, row, reason, feed NOT NULL AS is_followed, {CELLS}
        FROM rejected_rows ORDER BY batch, name, row, id LIMIT ?""",
        [limit],
    )
    named = [json.loads(row.pop("named")) for row in found]
    absent = dict.fromkeys(sorted(set().union(*named)), "")
    return [row | absent | cells for row, cells in zip(found, named, strict=True)]


def commonest_reason(store: Store) -> str | None:
    """Return the commonest reason among the latest rejections."""
    latest = "SELECT reason FROM rejected_rows ORDER BY batch DESC, id DESC LIMIT 1000"
    reason: str | None = store.query(f"SELECT mode(reason) AS reason FROM ({latest})")[0]["reason"]
    return reason


def add(store: Store, found: str, batch: int, name: str, feed: str | None) -> None:
    """Keep the relation `found`, which is read once. A row that is here already only has its reason renewed."""
    cursor = store.cursor()
    with temporary(store, "refused", f"FROM {found}"):
        renewals = ", ".join(f"{cell} = refused.{cell}" for cell in ["reason", *CELLS.split(", ")])
        cursor.execute(f"UPDATE rejected_rows SET {renewals} FROM refused WHERE refused.id = rejected_rows.id")
        cursor.execute(
            f"""INSERT INTO rejected_rows (id, batch, name, row, reason, feed, origin, {CELLS})
            SELECT nextval('rejected_ids'), $batch, $name, row, reason, $feed, origin, {CELLS}
            FROM refused WHERE id IS NULL AND ($feed NOT NULL OR {SAME_ROW} NOT IN (
                SELECT {SAME_ROW} FROM rejected_rows WHERE name = $name))""",
            {"batch": batch, "name": name, "feed": feed},
        )


def remove_corrected(store: Store, name: str) -> None:
    """Remove the rejected rows that the table `incoming` puts right: the same rating, or the same row of a file."""
    store.cursor().execute(
        """DELETE FROM rejected_rows WHERE feed IS NULL AND id IN (
            SELECT id FROM rejected_rows SEMI JOIN incoming USING (pool, response_id, rater_id, domain)
            UNION ALL
            SELECT id FROM rejected_rows AS old JOIN incoming AS new USING (row, domain) WHERE name = ?
                AND old.response_id IN ('', new.response_id) AND old.rater_id IN ('', new.rater_id))""",
        [name],
    )


def remove(store: Store, ids: Sequence[int] | None) -> int:
    """Remove these rejected rows, or all that came from files. Returns how many there were."""
    chosen = (
        "feed IS NULL" if ids is None else f"id IN (SELECT unnest(from_json('{list(map(int, ids))}', '[\"BIGINT\"]')))"
    )
    with store.transaction() as cursor:
        return int(cursor.execute(f"DELETE FROM rejected_rows WHERE {chosen}").fetchall()[0][0])
