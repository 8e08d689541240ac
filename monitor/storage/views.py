"""Counts of scores that only the dashboard and the reports need."""

from typing import Any

from monitor.storage.agreement import CONFUSION
from monitor.storage.store import Store


def category_counts(store: Store, pool: str, rater_id: str) -> list[dict[str, Any]]:
    """Return how often the rater (`own`) and the pool's other raters (`others`) gave each score in each domain."""
    return store.query(
        """SELECT domain, score, count(*) FILTER (rater_id = $rater_id) AS own,
            count(*) FILTER (rater_id != $rater_id AND NOT is_criterion) AS others
        FROM ratings WHERE pool = $pool AND is_independent AND score IS NOT NULL GROUP BY ALL""",
        {"pool": pool, "rater_id": rater_id},
    )


def scores_against_expert(store: Store, pool: str, rater_id: str) -> list[dict[str, Any]]:
    """Return how many `times` the rater gave `score` where the expert gave `other`, in each domain."""
    return store.query(
        CONFUSION.format(by="rater_id") + "SELECT domain, score, other, weight AS times FROM confusion WHERE expert",
        {"pool": pool, "rater_id": rater_id, "after_arrival": -1},
    )
