"""Which scores and condition codes were given on live work, and how often a response needed resolving."""

from datetime import date

from pydantic import Field

from monitor.records.results import Record
from monitor.storage.scores import Key, Scores, Selection, columns
from monitor.storage.store import Store

# An automated score counts as the nearest point of the scale, since it need not be rounded.
DISTRIBUTIONS = """
WITH reread AS (
    SELECT response, bool_or(kind = 'resolution') AS is_resolved FROM scores
    WHERE kind IN ('live', 'automated', 'resolution')
    GROUP BY response HAVING is_resolved OR min(hash(rater_id)) != max(hash(rater_id))
)
SELECT {keys} count(DISTINCT response) AS responses,
    count(DISTINCT reread.response) AS read_twice,
    count(DISTINCT if(is_resolved, response, NULL)) AS resolved,
    coalesce(histogram(if(is_automated, round(lowest + category * step, 9), score)), MAP {{}}) AS scores,
    coalesce(histogram(nullif(condition_code, '')), MAP {{}}) AS codes
FROM scores LEFT JOIN reread USING (response) WHERE is_chosen AND kind IN ({kinds})
GROUP BY ALL HAVING responses > 0 ORDER BY {keys} responses
"""


class Distribution(Record):
    """Live work, without check papers or the reads that the monitor asked for. A key that was not used is None."""

    pool: str | None = None
    day: date | None = None
    team: str | None = None
    rater_id: str | None = None
    domain: str | None = None
    responses: int = 0
    read_twice: int = 0
    """Responses that someone else also read, or that were resolved."""
    resolved: int = 0
    scores: dict[float, int] = Field(default_factory=dict)
    codes: dict[str, int] = Field(default_factory=dict)

    @property
    def total(self) -> int:
        """The number of scores and codes, of which a read has one for each domain."""
        return sum(self.scores.values()) + sum(self.codes.values())

    @property
    def code_rate(self) -> float | None:
        return sum(self.codes.values()) / self.total if self.codes or self.scores else None

    @property
    def resolution_rate(self) -> float | None:
        return self.resolved / self.read_twice if self.read_twice else None


def distributions(scores: Scores, *keys: Key) -> list[Distribution]:
    """Return a row for each value of the keys. Only people are added up across raters."""
    kinds = "'live', 'automated'" if "rater_id" in keys else "'live'"
    sql = DISTRIBUTIONS.format(keys=columns(keys), kinds=kinds)
    return [Distribution(**row) for row in scores.query(sql)]


def scoring_days(store: Store, selection: Selection) -> list[date]:
    """Return the days on which the chosen raters scored, in order."""
    # Days begin on a quarter of an hour in every zone, so only those need converting.
    sql = f"""SELECT DISTINCT timezone(?, to_timestamp(quarter * 900))::DATE AS day FROM (
        SELECT DISTINCT floor(epoch_us(rated_at) / 900e6) AS quarter FROM ratings
        WHERE {selection.pooled} AND {selection.chosen} AND NOT is_criterion AND rated_at IS NOT NULL
    ) ORDER BY day"""
    return [row["day"] for row in store.query(sql, [selection.zone.key])]
