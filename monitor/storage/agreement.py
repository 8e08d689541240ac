"""How often raters agree with the expert and with their partners, counted from the stored ratings."""

from datetime import date
from typing import Literal

from pydantic_core import to_json

from monitor.records.results import Record
from monitor.storage import results
from monitor.storage.store import Store

# Each score is compared with a tally of the other scores in its cell (one domain of one response), and not with each
# of them, because a check paper may have thousands of readers. A score counts once, however many others it meets.
CONFUSION = """
WITH usable AS NOT MATERIALIZED (
    SELECT *, hash(pool, response_id, domain) AS cell FROM ratings
    WHERE is_independent AND score IS NOT NULL AND pool = coalesce($pool, pool)
), own AS NOT MATERIALIZED (
    FROM usable WHERE NOT is_criterion AND rater_id = coalesce($rater_id, rater_id) AND arrival > $after_arrival
), tallies AS (
    SELECT cell, score AS other, is_criterion AS expert, count(*) AS times,
        sum(count(*)) OVER (PARTITION BY cell, is_criterion)::BIGINT - (NOT is_criterion)::INTEGER AS others
    FROM usable WHERE ($rater_id IS NULL AND $after_arrival < 0) OR cell IN (SELECT cell FROM own)
    GROUP BY cell, score, is_criterion
), confusion AS (
    SELECT pool, {by} AS label, domain, expert, score, other,
        sum((times - (NOT expert AND other = score)::INTEGER) / others) AS weight
    FROM own JOIN tallies USING (cell) WHERE others > 0 GROUP BY ALL
)
"""
MEASURES = """
, points AS (
    SELECT unnest(from_json($points, '[{{"pool": "text", "domain": "text", "point": "double", "category": "int"}}]'),
        recursive := true)
), by_domain AS (
    SELECT confusion.pool, label, expert, sum(weight) AS scores,
        sum(weight * (mine.category = theirs.category)::INTEGER) AS exact,
        sum(weight * (abs(mine.category - theirs.category) <= 1)::INTEGER) AS adjacent,
        sum(weight * (score - other)) AS difference,
        sum(weight * (score - other) ** 2) AS disagreement,
        sum(weight * (score ** 2 + other ** 2)) - 2 * sum(weight * score) * sum(weight * other) / scores AS by_chance
    FROM confusion
    JOIN points AS mine ON (mine.pool, mine.domain, mine.point) = (confusion.pool, confusion.domain, round(score, 5))
    JOIN points AS theirs ON (theirs.pool, theirs.domain, theirs.point) = (mine.pool, mine.domain, round(other, 5))
    WHERE weight > 0 GROUP BY confusion.pool, label, expert, confusion.domain
)
SELECT pool, label AS {column}, if(expert, 'expert', 'partners') AS against, round(sum(scores))::BIGINT AS scores,
    sum(exact) / sum(scores) AS exact, sum(adjacent) / sum(scores) AS adjacent,
    sum(difference) / sum(scores) AS mean_difference,
    CASE WHEN sum(by_chance) > 1e-6 THEN 1 - sum(disagreement) / sum(by_chance) END AS kappa
FROM by_domain GROUP BY pool, label, expert ORDER BY pool, label, against
"""
GROUPINGS = {"rater": ("rater_id", "rater_id"), "day": ("rated_at::DATE", "day")}


class Agreement(Record):
    """One rater's scores, or one day's, against the expert's or against other raters' of the same responses."""

    pool: str
    rater_id: str | None = None
    day: date | None = None
    """In UTC; None for ratings without times."""
    against: Literal["expert", "partners"]
    scores: int
    exact: float
    adjacent: float
    """The share within one step of the scale, exact ones included."""
    kappa: float | None
    """Quadratic-weighted, with chance taken within each domain."""
    mean_difference: float
    """In score points; negative is harsher."""


def agreement(
    store: Store,
    *,
    by: Literal["rater", "day"] = "rater",
    pool: str | None = None,
    rater_id: str | None = None,
    after_arrival: int = -1,
) -> list[Agreement]:
    """Return the agreement of independent scores that lie on their pool's scale and came after `after_arrival`."""
    points = [
        {"pool": summary.pool, "domain": domain, "point": round(point, 5), "category": category}
        for summary in results.pools(store)
        for domain, scale in zip(summary.domains, summary.scales, strict=True)
        for category, point in enumerate(scale)
    ]
    expression, column = GROUPINGS[by]
    rows = store.query(
        (CONFUSION + MEASURES).format(by=expression, column=column),
        {"pool": pool, "rater_id": rater_id, "after_arrival": after_arrival, "points": to_json(points).decode()},
    )
    return [Agreement(**row) for row in rows]
