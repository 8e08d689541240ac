"""Writes ratings. Each value that a rating has had is a version, and one of them is current.

The current version is the last one taken in, passing over any that has been withdrawn or is dated before an earlier
one. A date that lay in the future counts for nothing in this, and one from the night when the clocks went back counts
as an hour earlier. All of these functions join the caller's transaction.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor._util.sql import literals
from monitor.storage.arrivals import temporary
from monitor.storage.clock_changes import is_repeated
from monitor.storage.store import Store

KEY = "pool, response_id, rater_id, read_id, domain"
VALUES = (
    "score, condition_code, groups, predictors, candidate_id, team, rated_at, seconds, read_type, read_reason, "
    "is_criterion, is_automated, is_independent, is_void"
)
QUARTER_HOUR = "time_bucket(INTERVAL 15 MINUTE, rated_at)"

Origins = NDArray[np.uint64]
"""Hashes of rows in a table that is followed."""


class Effect(NamedTuple):
    """What a batch did, in ratings."""

    added: int = 0
    changed: int = 0
    removed: int = 0


def is_empty(store: Store) -> bool:
    return not store.query("SELECT 1 FROM rating_versions LIMIT 1")


def next_number(store: Store) -> int:
    return int(store.query("SELECT coalesce(max(number) + 1, 0) AS n FROM rating_versions")[0]["n"])


def merge_versions(store: Store, rows: str, batch: int, feed: str | None = None, leaving: str | None = None) -> Effect:
    """Add the relation `rows`, which is read once, and withdraw the versions whose rowids `leaving` selects."""
    cursor, first = store.cursor(), next_number(store)
    cursor.execute(
        f"""INSERT INTO rating_versions BY NAME SELECT {KEY}, {VALUES}, $first + rank AS number,
            $first + rank AS arrival, $batch AS batch, $batch AS first_batch, $batch AS change, true AS is_current,
            false AS is_withdrawn, $feed AS feed, origin
        FROM {rows}""",
        {"first": first, "batch": batch, "feed": feed},
    )
    is_leaving = f"rowid IN ({leaving})" if leaving else "false"
    touched = f"hash({KEY}) IN (SELECT hash({KEY}) FROM rating_versions WHERE batch = {batch} OR {is_leaving})"
    contested = f"""SELECT hash({KEY}) AS key FROM rating_versions WHERE {touched if first else "true"}
        GROUP BY key HAVING count(*) > 1 {f"OR bool_or({is_leaving})" if leaving else ""}"""
    with temporary(store, "contested", contested):
        if store.query("FROM contested LIMIT 1"):
            _settle(store, batch, is_leaving)
    return Effect(
        *cursor.execute(
            """SELECT count(*) FILTER (arrival >= $first AND NOT is_void),
                count(*) FILTER (arrival < $first AND NOT (is_void OR is_withdrawn)),
                count(*) FILTER (arrival < $first AND (is_void OR is_withdrawn))
            FROM rating_versions WHERE change = $batch AND is_current""",
            {"first": first, "batch": batch},
        ).fetchall()[0]
    )


def _settle(store: Store, batch: int, is_leaving: str) -> None:
    """Choose the current version of each contested rating.

    A row from a followed table that says just what a loose version says (one that is leaving, or is not followed)
    takes that version's place, so that reading a table afresh changes nothing.
    """
    settled = f"""
        WITH marked AS (
            SELECT id, {KEY}, hash({VALUES}) AS says, rated_at, number, arrival, first_batch, change, is_withdrawn,
                is_withdrawn OR is_leaving AS is_gone,
                CASE WHEN rated_at > taken_at + INTERVAL 1 DAY THEN NULL
                    WHEN {QUARTER_HOUR} IN {literals(_repeated_times(store))}::TIMESTAMP[]
                        THEN rated_at - INTERVAL 1 HOUR
                    ELSE rated_at END AS not_before,
                is_current AND batch < {batch} AS was_current,
                batch = {batch} AND feed NOT NULL AS is_fresh,
                batch < {batch} AND NOT is_withdrawn AND (is_leaving OR feed IS NULL) AS is_loose
            FROM (
                SELECT *, rowid AS id, {is_leaving} AS is_leaving
                FROM rating_versions WHERE hash({KEY}) IN (FROM contested)
            ) LEFT JOIN (SELECT number AS batch, taken_at FROM batches) USING (batch)
        ), placed AS (
            SELECT *, is_loose AND bool_or(is_fresh) OVER twins AS is_spare,
                coalesce(if(is_fresh, max(if(is_loose, number, NULL)) OVER twins, NULL), number) AS place
            FROM marked WINDOW twins AS (PARTITION BY {KEY}, says)
        ), judged AS (
            SELECT *, NOT (is_gone OR is_spare) AND coalesce(
                rated_at >= max(if(is_gone, NULL, not_before)) OVER (PARTITION BY {KEY} ORDER BY place), true
            ) AS may_stand
            FROM placed
        )
        SELECT id, is_spare, place, is_gone, min(arrival) OVER rating AS first_arrival,
            min(first_batch) OVER rating AS earliest_batch,
            id = arg_max(id, (may_stand, was_current AND NOT may_stand, place, id)) OVER rating AS wins,
            if(hash(says, is_gone) = max(if(was_current, hash(says, is_withdrawn), NULL)) OVER rating,
                max(if(was_current, change, NULL)) OVER rating, {batch}) AS last_change
        FROM judged WINDOW rating AS (PARTITION BY {KEY})"""
    with temporary(store, "settled", settled):
        store.cursor().execute(
            """DELETE FROM rating_versions WHERE rowid IN (SELECT id FROM settled WHERE is_spare);
            UPDATE rating_versions SET number = place, arrival = first_arrival, first_batch = earliest_batch,
                change = last_change, is_current = wins, is_withdrawn = is_gone, feed = if(is_gone, NULL, feed)
            FROM settled WHERE rating_versions.rowid = id"""
        )


def _repeated_times(store: Store) -> list[datetime]:
    """Return the quarters of an hour in which the clocks' going back may have put a contested rating out of order."""
    found = store.query(
        f"""WITH timed AS (
            SELECT hash({KEY}) AS key, number, rated_at FROM rating_versions WHERE key IN (FROM contested)
        ) SELECT DISTINCT {QUARTER_HOUR} AS time FROM timed SEMI JOIN timed AS later
        ON later.key = timed.key AND later.number > timed.number
            AND later.rated_at < timed.rated_at AND later.rated_at >= timed.rated_at - INTERVAL 1 HOUR
        WHERE year(timed.rated_at) BETWEEN 1970 AND 9000"""
    )
    return [row["time"] for row in found if is_repeated(row["time"])]


def overlaid(older: str, newer: str) -> str:
    """Return SQL for the entries of two maps, in order of their keys. The older map may be NULL."""
    merged = f"map_from_entries(list_sort(map_entries(map_concat({older}, {newer}))))"
    return f"if({older} IS NULL OR {older} = {newer}, {newer}, {merged})"


@contextmanager
def regrouped(store: Store, listed: str) -> Iterator[int]:
    """Lend the table `regrouped`, the rows of the relation `listed` that are news, and yield their number."""
    news = f"""SELECT response_id, {overlaid("old.groups", "new.groups")} AS groups
        FROM {listed} AS new LEFT JOIN response_groups AS old USING (response_id) EXCEPT FROM response_groups"""
    with temporary(store, "regrouped", news):
        yield store.query("SELECT count(*) AS n FROM regrouped")[0]["n"]


def merge_groups(store: Store, batch: int) -> Effect:
    """Give responses the groups in the table `regrouped`."""
    cursor = store.cursor()
    cursor.execute(
        """DELETE FROM response_groups WHERE response_id IN (SELECT response_id FROM regrouped);
        INSERT INTO response_groups FROM regrouped"""
    )
    changed = cursor.execute(
        """UPDATE rating_versions SET change = ?
        FROM regrouped WHERE is_current AND regrouped.response_id = rating_versions.response_id
            AND NOT list_has_all(map_keys(rating_versions.groups), map_keys(regrouped.groups))""",
        [batch],
    ).fetchall()[0][0]
    return Effect(changed=changed)
