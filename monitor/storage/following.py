"""Keeps track of the rows of a table that is followed, and finds what their going would delete.

A feed is the name under which the store knows one such table. All of these functions join the caller's transaction.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

import numpy as np

from monitor._util.arrays import distinct
from monitor._util.sql import literals
from monitor.storage.arrivals import temporary, utc
from monitor.storage.store import Store
from monitor.storage.versions import KEY, Origins

LEAVING = "SELECT id FROM leaving"
RUN_DENSITY = 0.9
"""The share of a run of rows that must be lost. A few rows that came out of order do not end the run."""


class Loss(NamedTuple):
    """Scores whose rows have gone with nothing in their place."""

    lost: int
    followed: int
    """All the scores that the table had, with the lost ones."""
    latest_run: int
    """How many of the lost scores form a run that ends with the table's latest."""
    oldest_run: int
    """How many form a run that starts with its oldest."""
    lost_earlier: int
    """Those that recent polls lost, and that have not come back."""
    withdrawn_earlier: int
    """Those of them that were not kept."""


def load_record(store: Store, feed: str) -> str | None:
    return next((row["record"] for row in store.query("FROM followed_tables WHERE feed = ?", [feed])), None)


def save_record(store: Store, feed: str, record: str) -> None:
    store.cursor().execute("INSERT OR REPLACE INTO followed_tables VALUES (?, ?)", [feed, record])


def known_origins(store: Store, feed: str) -> Origins:
    """Return, in order, the origins of the rows that have been taken or rejected."""
    found = store.cursor().execute(
        """SELECT origin FROM rating_versions WHERE feed = $feed
        UNION ALL SELECT origin FROM rejected_rows WHERE feed = $feed""",
        {"feed": feed},
    )
    return distinct(np.asarray(found.fetchnumpy()["origin"], np.uint64))


def adopt_renamed(store: Store, feed: str, others: Collection[str]) -> Origins:
    """Let a new feed continue an old one, if they share most of their ratings. Returns the old one's origins.

    The new feed's rows are in the table `incoming`. The `others` are known to be different tables.
    """
    renamed = store.query(
        f"""SELECT feed, count(*) FILTER (hash({KEY}) IN (SELECT hash({KEY}) FROM incoming)) AS shared
        FROM rating_versions WHERE feed NOT IN {literals([feed, *others])} GROUP BY feed
        HAVING 2 * shared > greatest(count(*), (SELECT count(*) FROM incoming)) ORDER BY shared DESC LIMIT 1"""
    )
    for old in renamed:
        for table in ("rating_versions", "rejected_rows", "lost_versions"):
            store.cursor().execute(f"UPDATE {table} SET feed = ? WHERE feed = ?", [feed, old["feed"]])
    return known_origins(store, feed)


@contextmanager
def departures(store: Store, feed: str, vanished: Origins, since: datetime) -> Iterator[Loss]:
    """Lend the table `leaving`: the versions whose rows have vanished, while those in `incoming` have come.

    Losses before `since` are forgotten.
    """
    cursor = store.cursor()
    cursor.register("vanished", {"origin": vanished})
    cursor.execute("DELETE FROM rejected_rows WHERE feed = ? AND origin IN (FROM vanished)", [feed])
    cursor.execute("DELETE FROM lost_versions WHERE lost_at < ?", [utc(since)])
    leaving = """SELECT rowid AS id, number,
            hash(response_id, rater_id) NOT IN (SELECT hash(response_id, rater_id) FROM incoming) AS is_lost
        FROM rating_versions WHERE feed = ? AND origin IN (FROM vanished)"""
    with temporary(store, "leaving", leaving, [feed]):
        cursor.unregister("vanished")
        lost, followed, *earlier = cursor.execute(
            """SELECT (SELECT count(*) FROM leaving WHERE is_lost), count(*) FILTER (feed = $feed),
                count(*) FILTER (was_lost), count(*) FILTER (was_lost AND is_withdrawn)
            FROM (SELECT feed, is_withdrawn, feed IS NULL AND is_current
                AND number IN (SELECT number FROM lost_versions WHERE feed = $feed) AS was_lost
                FROM rating_versions)""",
            {"feed": feed},
        ).fetchall()[0]
        latest_run, oldest_run = (_run(store, feed, lost, order) if lost else 0 for order in ("DESC", "ASC"))
        yield Loss(lost, followed, latest_run, oldest_run, *earlier)


def _run(store: Store, feed: str, lost: int, order: str) -> int:
    found = store.query(
        f"""SELECT coalesce(max(lost) FILTER (lost >= {RUN_DENSITY} * rows), 0) AS run FROM (
            SELECT count(*) FILTER (id IN ({LEAVING} WHERE is_lost)) OVER inward AS lost, count(*) OVER inward AS rows
            FROM (SELECT rowid AS id, arrival FROM rating_versions WHERE feed = ? ORDER BY arrival {order} LIMIT ?)
            WINDOW inward AS (ORDER BY arrival {order}))""",
        [feed, int(lost / RUN_DENSITY) + 1],
    )
    return int(found[0]["run"])


def note_lost(store: Store, feed: str, now: datetime) -> None:
    store.cursor().execute("INSERT INTO lost_versions SELECT ?, number, ? FROM leaving WHERE is_lost", [feed, utc(now)])


def keep_lost(store: Store) -> None:
    """Let the lost scores stand, as if they had come from a file."""
    store.cursor().execute(
        f"""UPDATE rating_versions SET feed = NULL WHERE rowid IN ({LEAVING} WHERE is_lost);
        DELETE FROM leaving WHERE is_lost"""
    )


def reinstate_lost(store: Store, feed: str, batch: int) -> None:
    """Bring back the scores that recent polls withdrew."""
    store.cursor().execute(
        """UPDATE rating_versions SET is_withdrawn = false, change = ?
        WHERE is_current AND is_withdrawn AND number IN (SELECT number FROM lost_versions WHERE feed = ?)""",
        [batch, feed],
    )
