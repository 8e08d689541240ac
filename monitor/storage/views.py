"""Queries that only the dashboard and the reports need."""

from typing import Any

import pyarrow as pa

from monitor.storage.store import Store


def estimates(store: Store, pool: str) -> pa.Table:
    """Return `rater_id` and the fields of `Estimate`, for each rater's latest refit.

    A large pool has tens of thousands, which would take ten times as long to read as records.
    """
    shape = """{"estimates": [{"parameter": "text", "domain": "text", "group": "text", "step": "int",
        "mean": "double", "lower": "double", "upper": "double"}]}"""
    sql = f"SELECT rater_id, unnest(from_json(fit, '{shape}').estimates, recursive := true) FROM raters WHERE pool = ?"
    return store.cursor().sql(sql, params=[pool]).to_arrow_table()


def category_counts(store: Store, pool: str, rater_id: str) -> list[dict[str, Any]]:
    """Return how often the rater (`own`) and the pool's other raters (`others`) gave each score in each domain."""
    return store.query(
        """SELECT domain, score, count(*) FILTER (rater_id = $rater_id) AS own,
            count(*) FILTER (rater_id != $rater_id AND NOT is_criterion) AS others
        FROM ratings WHERE pool = $pool AND is_independent AND score IS NOT NULL GROUP BY ALL""",
        {"pool": pool, "rater_id": rater_id},
    )
