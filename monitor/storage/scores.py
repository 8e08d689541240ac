"""Picks out the scores that a table is about, and tells live work from check papers and other kinds of read."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
from pydantic_core import to_json

from monitor.errors import IntakeError
from monitor.ratings.scales import Scale, choose_scales
from monitor.settings.intake import ScaleSettings
from monitor.storage import results
from monitor.storage.store import Store

Key = Literal["pool", "day", "team", "rater_id", "domain", "attribute", "group"]
"""What a table's rows can be divided by."""
Scales = Mapping[tuple[str, str], Scale]
"""By pool and domain."""

# Where reads have no type, a response is a check paper if the expert and more than two raters scored it, unless the
# expert scored the whole pool. Every time zone's days begin on a quarter of an hour, so only those are converted.
SCORES = """
WITH pooled AS NOT MATERIALIZED (
    SELECT *, hash(pool, response_id) AS response, epoch_us(rated_at) // 900000000 AS quarter
    FROM ratings WHERE pool = coalesce($pool, pool)
), with_criterion AS (
    SELECT pool, response, count(*) AS size,
        count(DISTINCT rater_id) FILTER (is_independent AND NOT is_criterion AND NOT is_automated) AS readers
    FROM pooled WHERE response IN (SELECT response FROM pooled WHERE is_criterion) GROUP BY ALL
), untyped_checks AS (
    SELECT response FROM with_criterion JOIN (SELECT pool, count(*) AS total FROM pooled GROUP BY ALL) USING (pool)
    QUALIFY readers > 2 AND sum(size) OVER (PARTITION BY pool) < total
), days AS (
    SELECT quarter, timezone($zone, to_timestamp(quarter * 900))::DATE AS day FROM (SELECT DISTINCT quarter FROM pooled)
), scales AS (
    SELECT unnest(from_json($scales, '[{{"pool": "text", "domain": "text", "lowest": "double", "step": "double",
        "top": "int"}}]'), recursive := true)
), scores AS NOT MATERIALIZED (
    SELECT *, {chosen} AS is_chosen, (score - lowest) / step AS position,
        if(position IS NULL, NULL, least(greatest(round(position), 0), top))::INTEGER AS category, CASE
        WHEN read_type IN ('back_read', 'resolution') THEN read_type
        WHEN is_criterion THEN 'criterion'
        WHEN read_type = 'calibration' THEN 'calibration'
        WHEN NOT is_independent THEN 'practice'
        WHEN read_reason = 'requested' THEN 'requested'
        WHEN is_automated THEN 'automated'
        WHEN read_type = 'check' OR (read_type = '' AND response IN (FROM untyped_checks)) THEN 'check'
        ELSE 'live' END AS kind
    FROM pooled LEFT JOIN days USING (quarter) LEFT JOIN scales USING (pool, domain)
)
"""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Whose scores to count, and from when. The scores that they are compared with may be anyone's."""

    zone: ZoneInfo = ZoneInfo("UTC")  # noqa: RUF009
    """Decides where one day ends and the next begins."""
    pool: str | None = None
    rater_ids: Collection[str] | None = None
    team: str | None = None
    """The rater's team at the time of the read."""
    days: Collection[date] | None = None
    after_arrival: int | None = None

    def sql(self, scales: Scales) -> tuple[str, dict[str, Any]]:
        """Return the start of a query, and its parameters.

        It defines `scores`: the pool's ratings, each with its `day`, its `kind` of read, and whether it `is_chosen`.
        Where `scales` has its scale, a score has a `position` in steps from the lowest, and the nearest `category`.
        """
        conditions = {
            "rater_ids": "rater_id IN (SELECT unnest($rater_ids::VARCHAR[]))",
            "team": "team = $team",
            "days": "day IN (SELECT unnest($days::DATE[]))",
            "after_arrival": "arrival > $after_arrival",
        }
        given = {name: value for name in conditions if (value := getattr(self, name)) is not None}
        lists = {name: list(given[name]) for name in ("rater_ids", "days") if name in given}
        chosen = " AND ".join(conditions[name] for name in given) or "true"
        described = [
            {"pool": pool, "domain": domain, "lowest": scale.points[0], "step": scale.step, "top": len(scale) - 1}
            for (pool, domain), scale in scales.items()
            if scale
        ]
        always = {"pool": self.pool, "zone": self.zone.key, "scales": to_json(described).decode()}
        return SCORES.format(chosen=chosen), always | given | lists


def stored_scales(store: Store, settings: ScaleSettings) -> Scales:
    """Return the scales that monitoring uses or, in a pool that it has not fitted yet, those that it would."""
    scales = {
        (pool.pool, domain): Scale(points)
        for pool in results.pools(store)
        for domain, points in zip(pool.domains, pool.scales, strict=True)
        if points
    }
    unfitted = store.query(
        """SELECT pool, list(domain) AS domains, list(scores) AS scores FROM (
            SELECT pool, domain, list(score) AS scores FROM ratings
            WHERE pool NOT IN (SELECT unnest(?::VARCHAR[])) AND score IS NOT NULL AND NOT is_automated GROUP BY ALL
        ) GROUP BY pool""",
        [list({pool for pool, _ in scales})],
    )
    for row in unfitted:
        scores = np.full((max(map(len, row["scores"])), len(row["domains"])), np.nan)
        for column, given in zip(scores.T, row["scores"], strict=True):
            column[: len(given)] = given
        with suppress(IntakeError):  # scores that are not in categories have no agreement, and the pool's notes say so
            chosen = choose_scales(scores, row["pool"], tuple(row["domains"]), settings)
            scales |= {(row["pool"], domain): scale for domain, scale in zip(row["domains"], chosen, strict=True)}
    return scales


def columns(keys: Collection[Key]) -> str:
    """Return the keys as the start of a list of columns."""
    return "".join(f'"{key}", ' for key in keys)
