"""Fills in the fields that format 1 left out of a rating, when its row comes again."""

from monitor.storage.store import Store
from monitor.storage.versions import KEY

KEPT_IN_FORMAT_1 = "score, condition_code, groups['group'], team, rated_at, is_criterion, is_independent, is_void"
NEW_IN_FORMAT_2 = ("groups", "predictors", "candidate_id", "seconds", "read_type", "read_reason", "is_automated")


def complete(store: Store) -> None:
    """Complete the versions that the table `incoming` repeats, so that its rows are not taken for corrections."""
    if not store.query("SELECT 1 FROM rating_versions WHERE is_partial LIMIT 1"):
        return
    says = f"hash({KEY}, {KEPT_IN_FORMAT_1})"
    store.cursor().execute(
        f"""UPDATE rating_versions SET is_partial = false, {", ".join(f"{x} = again.{x}" for x in NEW_IN_FORMAT_2)}
        FROM (
            SELECT DISTINCT ON (id) id, {", ".join(NEW_IN_FORMAT_2)}
            FROM (SELECT rowid AS id, {says} AS says FROM rating_versions WHERE is_partial)
            JOIN (SELECT *, {says} AS says FROM incoming) USING (says) ORDER BY id, rank DESC
        ) AS again WHERE rating_versions.rowid = id"""
    )
