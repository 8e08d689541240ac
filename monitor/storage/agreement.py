"""How often one reader's scores agree with another's. Pages, reports, the digest and `fit` all count it here."""

from datetime import date
from typing import Any, Literal, Self

import duckdb
import numpy as np
from pydantic import computed_field

from monitor._util.sql import literals
from monitor.ratings.rows import Rows
from monitor.ratings.scales import TOLERANCE
from monitor.records.results import Record
from monitor.settings.intake import ScaleSettings
from monitor.storage.scores import Key, Scales, Scores, Selection, columns
from monitor.storage.store import Store

Against = Literal["partners", "expert", "calibration", "automated", "back_read", "resolution"]
"""What a score is compared with.

`partners`: another person's blind read of the same live response. `expert`: the criterion, on check papers and live
work. `calibration`: the criterion, on calibration papers. `automated`: an automated scorer's score if the score is a
person's, and a person's if it is automated. `back_read` and `resolution`: a leader's read of that type.
"""

PAIRINGS: dict[tuple[str, str], Against] = {
    ("live", "live"): "partners",
    ("live", "automated"): "automated",
    ("automated", "live"): "automated",
    ("live", "criterion"): "expert",
    ("check", "criterion"): "expert",
    ("automated", "criterion"): "expert",
    ("calibration", "criterion"): "calibration",
    ("live", "back_read"): "back_read",
    ("live", "resolution"): "resolution",
}
"""By the kind of a score and the kind of the other. As a table to join, this can get a very slow plan."""
AGAINST = " ".join(f"WHEN kind = '{a}' AND other_kind = '{b}' THEN '{name}'" for (a, b), name in PAIRINGS.items())

# A cell is one domain of one response. Each score meets a tally of the other scores in its cell, and not each of them,
# because a response may have thousands of readers. Its comparisons share a weight of one. A rater's repeated read of a
# live response is left out, so that nobody is their own partner.
PAIRS = f"""
WITH shared AS MATERIALIZED (
    SELECT response FROM scores GROUP BY response
    HAVING bool_or(is_chosen) AND min(hash(rater_id)) != max(hash(rater_id))
), compared AS NOT MATERIALIZED (
    SELECT pool, domain, day, team, rater_id, groups, is_automated, is_chosen, kind, step, arrival,
        hash(response, domain) AS cell, condition_code AS code, position, category
    FROM scores WHERE response IN (FROM shared) AND step IS NOT NULL
        AND (score IS NULL OR is_automated OR abs(position - category) * step <= {TOLERANCE})
), usable AS MATERIALIZED (
    FROM compared WHERE kind != 'live' UNION ALL
    FROM compared WHERE kind = 'live' QUALIFY row_number() OVER (PARTITION BY cell, rater_id ORDER BY arrival) = 1
), tallies AS (
    SELECT cell, kind AS other_kind, code AS other_code, category AS other_category, position AS other_position,
        count(*) AS times, sum(count(*)) OVER (PARTITION BY cell, kind)::BIGINT AS total
    FROM usable WHERE kind IN {literals(sorted({other for _, other in PAIRINGS}))}
    GROUP BY cell, kind, code, category, position
), pairs AS (
    SELECT *, CASE {AGAINST} END AS against, against = 'partners' AS is_in_tally,
        code = other_code AND category IS NOT DISTINCT FROM other_category AS is_exact,
        (times - (is_in_tally AND code = other_code AND position IS NOT DISTINCT FROM other_position)::INTEGER)
            / (total - is_in_tally::INTEGER) AS weight
    FROM usable JOIN tallies USING (cell) WHERE is_chosen AND against NOT NULL AND total > is_in_tally::INTEGER
)
"""
SUMS = """
SELECT pool, domain, day, team, rater_id, entry.key AS attribute, entry.value AS "group", is_automated, against, step,
    sum(weight) AS scores, sum(weight * is_exact::INTEGER) AS exact,
    sum(weight * coalesce(abs(category - other_category) <= 1, is_exact)::INTEGER) AS adjacent,
    sum(w) AS n, sum(w * position) AS x, sum(w * other_position) AS y, sum(w * position * position) AS xx,
    sum(w * other_position * other_position) AS yy, sum(w * position * other_position) AS xy
FROM (
    SELECT *, if(position + other_position IS NULL, NULL, weight) AS w,
        unnest(coalesce(map_entries(groups), [NULL])) AS entry
    FROM pairs WHERE weight > 0
) GROUP BY ALL
"""
MEASURES = """
WITH by_domain AS (
    SELECT {keys} against, any_value(step) AS step,
        sum(COLUMNS(['scores', 'exact', 'adjacent', 'n', 'x', 'y', 'xx', 'yy', 'xy']))
    FROM sums WHERE {whose} GROUP BY {keys} against, pool, domain
), totals AS (
    SELECT {keys} against, sum(COLUMNS(['scores', 'exact', 'adjacent', 'n'])),
        sum(x - y) AS steps, sum((x - y) * step) AS points, sum(xx + yy - 2 * xy) AS disagreement,
        sum(xx + yy - 2 * x * y / n) AS by_chance, sum(xx + yy - (x * x + y * y) / n) / 2 AS squares
    FROM by_domain GROUP BY {keys} against
)
SELECT {keys} against, round(scores)::BIGINT AS scores, exact / totals.scores AS exact,
    adjacent / totals.scores AS adjacent, points / n AS mean_difference,
    CASE WHEN by_chance > 1e-6 THEN 1 - disagreement / by_chance END AS kappa,
    CASE WHEN squares > 1e-6 THEN steps / sqrt(squares * n) END AS standardised_mean_difference
FROM totals ORDER BY {keys} against
"""


class Agreement(Record):
    """Some scores against one kind of other score. A key that they were not divided by is None."""

    pool: str | None = None
    day: date | None = None
    """Also None for ratings without times."""
    team: str | None = None
    rater_id: str | None = None
    domain: str | None = None
    attribute: str | None = None
    group: str | None = None
    against: Against
    scores: int
    exact: float
    adjacent: float
    """The share within one step, exact ones included. A condition code agrees only with the same code."""
    kappa: float | None
    """Quadratic-weighted, with chance taken within each domain. This and the differences leave out codes."""
    mean_difference: float | None
    """In score points; negative is harsher."""
    standardised_mean_difference: float | None
    """The mean difference over the two sides' pooled SD within a domain."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def discrepant(self) -> float:
        return max(1 - self.adjacent, 0.0)


class AgreementCounts:
    """Compares the scores once, so that `by` can then divide them in any way at little cost."""

    def __init__(self, scores: Scores) -> None:
        """If the scores have groups, each counts once for each attribute, so divide every table by attribute."""
        self._scores, self._sums = scores, scores.table(PAIRS + SUMS)

    @classmethod
    def of_rows(cls, rows: Rows, scales: Scales) -> Self:
        """Count rows that are in no store. A pool's domain that `scales` lacks is left out."""
        cursor = duckdb.connect()
        given = {name: np.ascontiguousarray(each) for name, each in vars(rows).items() if isinstance(each, np.ndarray)}
        cursor.register("given", given | {"place": np.arange(len(rows))})
        cursor.execute(
            """CREATE TABLE ratings AS FROM (
                SELECT * REPLACE (nullif(score, 'nan'::DOUBLE) AS score)
                FROM given QUALIFY place = max(place) OVER (PARTITION BY pool, response_id, rater_id, read_id, domain)
            ) WHERE score IS NOT NULL OR condition_code != '';
            CREATE TABLE rereads (pool VARCHAR, response_id VARCHAR, answered_by VARCHAR, about VARCHAR)"""
        )
        return cls(Scores(cursor, scales, Selection()))

    def by(self, *keys: Key) -> list[Agreement]:
        """Return a row for each value of the keys and each comparison. Only people are added up across raters."""
        sql = MEASURES.format(keys=columns(keys), whose="true" if "rater_id" in keys else "NOT is_automated")
        return [Agreement(**row) for row in self._scores.query(sql, sums=self._sums)]


def agreement(store: Store, settings: ScaleSettings, selection: Selection, *keys: Key) -> list[Agreement]:
    """Return one table of the stored ratings."""
    return AgreementCounts(Scores.stored(store, settings, selection, by_group="group" in keys)).by(*keys)


def scores_against_expert(scores: Scores) -> list[dict[str, Any]]:
    """Return how many `times` a score was in `category` where the expert's was in `other_category`, by domain."""
    sql = """SELECT domain, category, other_category, sum(weight) AS times FROM pairs
        WHERE against = 'expert' AND category + other_category IS NOT NULL GROUP BY ALL"""
    return scores.query(PAIRS + sql)
