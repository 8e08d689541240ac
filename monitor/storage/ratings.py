"""Reads and writes the ratings."""

from dataclasses import fields

import numpy as np
import pyarrow as pa

from monitor.rows import Rows
from monitor.storage.store import Store


def add_rows(store: Store, rows: Rows) -> None:
    """Store ratings that are already in memory."""
    table = pa.table({field.name: getattr(rows, field.name) for field in fields(rows)})
    with store.transaction() as cursor:
        cursor.register("incoming", table)
        batch = _latest_change(store) + 1
        cursor.execute("INSERT INTO batches VALUES (?, 'rows', now(), ?, 0)", [batch, len(rows)])
        cursor.execute(
            """INSERT INTO rating_versions SELECT pool, response_id, rater_id, read_id, domain,
            nullif(score, 'nan'::DOUBLE), '', "group", team, rated_at, is_criterion, is_independent, false,
            $last + row_number() OVER () AS n, n, $batch, $batch, true, false, NULL, NULL FROM incoming""",
            {"last": latest_arrival(store), "batch": batch},
        )
        cursor.unregister("incoming")


def changes(store: Store, after: int) -> tuple[Rows, int]:
    """Return every rating that has changed since change number `after`, as it now stands, and the new number."""
    latest = _latest_change(store)
    columns = store.cursor().execute(
        """SELECT pool, response_id, rater_id, read_id, domain,
            coalesce(if(is_void OR is_withdrawn, NULL, score), 'nan') AS score, "group", team, rated_at,
            is_criterion, is_independent, arrival
        FROM rating_states WHERE change > ? AND change <= ? ORDER BY arrival""",
        [after, latest],
    ).fetchnumpy()
    columns["rated_at"] = np.ma.filled(columns["rated_at"], np.datetime64("NaT"))
    return Rows(**columns), latest


def count(store: Store) -> int:
    return int(store.query("SELECT count(*) AS n FROM ratings")[0]["n"])


def latest_arrival(store: Store) -> int:
    """Return the highest arrival number, or -1 in an empty store."""
    return int(store.query("SELECT coalesce(max(arrival), -1) AS n FROM rating_versions")[0]["n"])


def _latest_change(store: Store) -> int:
    return int(store.query("SELECT coalesce(max(number), 0) AS n FROM batches")[0]["n"])
