"""Merges the rows of a file, some of which may have been taken before.

The rows are in the temporary table `incoming`. All of these functions join the caller's transaction.
"""

from typing import NamedTuple

from monitor._util.sql import literal
from monitor.storage.arrivals import temporary
from monitor.storage.store import Store
from monitor.storage.versions import KEY, VALUES, Effect, merge_versions, next_number, overlaid

OPTIONAL_TEXTS = ("candidate_id", "team", "read_type", "read_reason")
SCORE = "score, condition_code, is_void"
CURRENT = "(FROM rating_versions WHERE is_current)"


class Merged(NamedTuple):
    effect: Effect
    passed_over: int = 0
    """The ratings in which the file's last row is not what stands."""
    example: str = ""
    """The response of one of them."""


def merge_all(store: Store, batch: int) -> Merged:
    """Add every row, even one that undoes a correction."""
    with temporary(store, "filled", _filled(CURRENT)):
        return _outcome(store, merge_versions(store, "filled", batch))


def merge_unseen(store: Store, batch: int) -> Merged:
    """Add the rows that have not been seen before, so that an old file undoes nothing."""
    with temporary(store, "filled", _filled(CURRENT)):
        is_new = _is_unseen() if store.query("FROM filled WHERE is_known LIMIT 1") else "true"
        return _outcome(store, merge_versions(store, f"(FROM filled WHERE {is_new})", batch))


def merge_latest(store: Store, batch: int, name: str, is_late: bool) -> Merged:
    """Add a source's latest rows: the unseen ones, and those that put a score back to what it once was.

    A score goes back if the file that corrected it says so. It also does if another of the source's files says so,
    unless that file said the same before the correction, or seems to be an old one that has been dropped again:
    it has nothing new, and either `is_late` or repeats a score that stands.
    """
    with temporary(store, "filled", _filled(CURRENT)):
        if not store.query("FROM filled WHERE is_known LIMIT 1"):
            return Merged(merge_versions(store, "filled", batch))
        with temporary(store, "marked", f"SELECT *, {_is_unseen()} AS is_unseen FROM filled"):
            has_news, has_repeats = (
                store.cursor().execute("SELECT bool_or(is_unseen), bool_or(NOT is_rescored) FROM marked").fetchall()[0]
            )
            is_old, of_file = is_late or has_repeats, _batches_of(name)
            of_source = "SELECT number FROM batches SEMI JOIN bookmarks USING (name)"
            said_before = f"""hash({KEY}, {SCORE}) IN (
                SELECT hash({KEY}, {SCORE}) FROM rating_versions WHERE batch IN ({of_file}) AND batch < {batch})"""
            goes_back = f"""is_rescored AND is_last AND (rated_at < stored_time) IS NOT true AND (
                stored_batch IN ({of_file})
                OR ({has_news or not is_old} AND stored_batch IN ({of_source}) AND NOT {said_before}))"""
            effect = merge_versions(store, f"(FROM marked WHERE is_unseen OR ({goes_back}))", batch)
        # A file that has merely grown still holds its old rows, and nobody needs to be told of those.
        return _outcome(store, effect, ignored=said_before if has_news else "false")


def merge_again(store: Store, batch: int, name: str, first_batch: int | None) -> Merged:
    """Put a file's rows, as new settings read them, in place of the versions that the file gave before.

    Each keeps its place among its rating's versions, so that a later correction still stands. The file has not
    changed since `first_batch`, if that is given. What it gave before then may have come from rows that it no longer
    has, and goes only if a row evidently replaces it.
    """
    earlier = f"""SELECT rowid AS id, *, hash({KEY}) AS key FROM rating_versions
        WHERE NOT is_withdrawn AND batch IN ({_batches_of(name)})"""
    before = f"""(SELECT DISTINCT ON ({KEY}) * FROM rating_versions AS version
        LEFT JOIN (SELECT key, min(number) AS first FROM earlier GROUP BY key) ON key = hash({KEY})
        WHERE NOT is_withdrawn AND (number < first) IS NOT false ORDER BY number DESC)"""
    leaving = f"""SELECT id, key FROM earlier
        WHERE hash({KEY}, {VALUES}) NOT IN (SELECT hash({KEY}, {VALUES}) FROM filled)
        AND (batch >= ? OR key IN (SELECT hash({KEY}) FROM filled) OR EXISTS (
            FROM filled AS new WHERE hash(new.response_id, new.rater_id, new.score)
                    = hash(earlier.response_id, earlier.rater_id, earlier.score)
                AND earlier.pool IN ('', new.pool) AND earlier.domain IN ('', new.domain)
                AND earlier.read_id IN ('', new.read_id)))"""
    rows = f"""SELECT * REPLACE (coalesce(place - {next_number(store)}, rank) AS rank)
        FROM filled LEFT JOIN (SELECT key, max(number) AS place FROM earlier GROUP BY key) ON key = hash({KEY})
        WHERE if(place IS NULL, {_is_unseen("rowid NOT IN (SELECT id FROM leaving)")},
            is_last AND hash({KEY}, {VALUES}) NOT IN (SELECT hash({KEY}, {VALUES}) FROM earlier))"""
    with (
        temporary(store, "earlier", earlier),
        temporary(store, "filled", _filled(before)),
        temporary(store, "leaving", leaving, [first_batch]),
    ):
        return Merged(merge_versions(store, f"({rows})", batch, leaving="SELECT id FROM leaving"))


def _batches_of(name: str) -> str:
    return f"SELECT number FROM batches WHERE name = {literal(name)}"


def _filled(stored: str) -> str:
    """Return SQL for the rows, in which a detail that is left out, such as a group, team or time, is the rating's."""
    details = [
        *(f"coalesce(nullif(incoming.{x}, ''), stored.{x}, '') AS {x}" for x in OPTIONAL_TEXTS),
        *(f"coalesce(incoming.{x}, stored.{x}) AS {x}" for x in ("rated_at", "seconds")),
        *(f"{overlaid(f'stored.{x}', f'incoming.{x}')} AS {x}" for x in ("groups", "predictors")),
        "incoming.is_automated OR coalesce(stored.is_automated, false) AS is_automated",
    ]
    return f"""SELECT incoming.* REPLACE ({", ".join(details)}), incoming.rated_at AS own_time,
            stored.number NOT NULL AS is_known, stored.batch AS stored_batch, stored.rated_at AS stored_time,
            is_known AND hash(incoming.score, incoming.condition_code, incoming.is_void)
                != hash(stored.score, stored.condition_code, stored.is_void) AS is_rescored,
            rank IN (SELECT max(rank) FROM incoming GROUP BY hash({KEY})) AS is_last
        FROM incoming LEFT JOIN {stored} AS stored USING ({KEY})"""


def _is_unseen(among: str = "true") -> str:
    """Return a condition on the table `filled`: no version says the same, or gave this score before a correction.

    A rating's last row also meets it if it corrects a row above it that does.
    """
    seen = f"FROM rating_versions WHERE NOT is_withdrawn AND {among}"
    is_new = f"""(hash({KEY}, {VALUES}) NOT IN (SELECT hash({KEY}, {VALUES}) {seen}) AND NOT (is_rescored
        AND hash({KEY}, {SCORE}, own_time) IN (SELECT hash({KEY}, {SCORE}, unnest([rated_at, NULL])) {seen})))"""
    corrected = f"SELECT hash({KEY}, own_time) FROM filled WHERE NOT is_last AND {is_new}"
    return f"({is_new} OR (is_last AND hash({KEY}, own_time) IN ({corrected})))"


def _outcome(store: Store, effect: Effect, ignored: str = "false") -> Merged:
    passed_over = store.cursor().execute(
        f"""SELECT count(*), coalesce(min(response_id), '') FROM filled WHERE is_known AND is_last AND NOT {ignored}
        AND hash({KEY}, {SCORE}) NOT IN (SELECT hash({KEY}, {SCORE}) FROM {CURRENT})"""
    )
    return Merged(effect, *passed_over.fetchall()[0])
