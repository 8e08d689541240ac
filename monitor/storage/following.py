"""Keeps track of the rows of a table that is followed, and finds what their going would delete."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from monitor.storage.arrivals import temporary
from monitor.storage.store import Store
from monitor.storage.versions import Origins

LEAVING = "SELECT id FROM leaving"


class Loss(NamedTuple):
    """Scores whose rows have gone with nothing in their place."""

    lost: int
    followed: int
    includes_latest: bool


def known_origins(store: Store, feed: str) -> Origins:
    """Return, in order, the origins of the rows that have been taken or rejected."""
    found = store.cursor().execute(
        """SELECT origin FROM rating_versions WHERE feed = $feed
        UNION SELECT origin FROM rejected_rows WHERE feed = $feed""",
        {"feed": feed},
    )
    return np.sort(np.asarray(found.fetchnumpy()["origin"], np.uint64))


@contextmanager
def departures(store: Store, feed: str, vanished: Origins) -> Iterator[Loss]:
    """Lend the table `leaving`: the versions whose rows have vanished, while those in `incoming` have come."""
    cursor = store.cursor()
    cursor.register("vanished", {"origin": vanished})
    cursor.execute("DELETE FROM rejected_rows WHERE feed = ? AND origin IN (FROM vanished)", [feed])
    leaving = """SELECT rowid AS id, number,
            hash(response_id, rater_id) NOT IN (SELECT hash(response_id, rater_id) FROM incoming) AS is_lost
        FROM rating_versions WHERE feed = ? AND origin IN (FROM vanished)"""
    with temporary(store, "leaving", leaving, [feed]):
        cursor.unregister("vanished")
        loss = cursor.execute(
            """SELECT (SELECT count(*) FROM leaving WHERE is_lost), count(*),
                coalesce(max(number) IN (SELECT number FROM leaving WHERE is_lost), false)
            FROM rating_versions WHERE feed = ?""",
            [feed],
        )
        yield Loss(*loss.fetchall()[0])


def keep_lost(store: Store) -> None:
    """Let the lost scores stand, as if they had come from a file."""
    store.cursor().execute(
        f"""UPDATE rating_versions SET feed = NULL WHERE rowid IN ({LEAVING} WHERE is_lost);
        DELETE FROM leaving WHERE is_lost"""
    )
