"""Picks out the scores that a table is about, and tells live work from check papers and other kinds of read."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from monitor._util.sql import literal
from monitor.errors import IntakeError
from monitor.ratings.scales import Scale, choose_scales
from monitor.settings.intake import ScaleSettings
from monitor.storage import results
from monitor.storage.store import Store

Key = Literal["pool", "day", "team", "rater_id", "domain", "attribute", "group"]
"""What a table's rows can be divided by."""
Scales = Mapping[tuple[str, str], Scale]
"""By pool and domain."""
Value = TypeVar("Value")

DAY = timedelta(days=1)

# Where reads have no type, a response is a check paper if the expert and more than two raters scored it, unless the
# expert scored the whole pool. A read is `requested` if the monitor chose it on suspicion. The platform cannot tell
# those from the ones that the monitor drew at random, so the record of requests decides where there is one.
SCORES = """
WITH pooled AS NOT MATERIALIZED (
    SELECT *, hash(pool, response_id) AS response, {chosen} AS is_chosen
    FROM ratings WHERE {pooled}
), untyped AS NOT MATERIALIZED (
    SELECT pool, response, rater_id, response IN (SELECT response FROM pooled WHERE is_criterion) AS has_criterion
    FROM pooled WHERE read_type = '' AND NOT (is_criterion OR is_automated)
), untyped_checks AS (
    SELECT response FROM untyped WHERE has_criterion AND pool IN (SELECT pool FROM untyped WHERE NOT has_criterion)
    GROUP BY response HAVING count(DISTINCT rater_id) > 2
), answers AS (
    SELECT hash(hash(pool, response_id), answered_by) AS read, about IS NULL AS is_random FROM rereads
    WHERE answered_by IS NOT NULL
), scales AS (
    SELECT unnest(from_json($scales, '[{{"pool": "text", "domain": "text", "lowest": "double", "step": "double",
        "top": "int"}}]'), recursive := true)
), scores AS NOT MATERIALIZED (
    SELECT *, (score - lowest) / step AS position, CASE
        WHEN read_type IN ('back_read', 'resolution') THEN read_type
        WHEN is_criterion THEN 'criterion'
        WHEN read_type = 'calibration' THEN 'calibration'
        WHEN NOT is_independent THEN 'practice'
        WHEN hash(response, rater_id) IN (SELECT read FROM answers WHERE NOT is_random) THEN 'requested'
        WHEN read_reason = 'requested' AND hash(response, rater_id) NOT IN (SELECT read FROM answers) THEN 'requested'
        WHEN is_automated THEN 'automated'
        WHEN read_type = 'check' OR (read_type = '' AND response IN (FROM untyped_checks)) THEN 'check'
        ELSE 'live' END AS kind
    FROM (FROM pooled WHERE {wanted}) LEFT JOIN scales USING (pool, domain)
)
SELECT pool, domain, response, rater_id, team, {groups} AS groups, arrival, is_automated, is_chosen, kind, seconds,
    timezone($zone, to_timestamp(epoch(rated_at)))::DATE AS day, score, condition_code, lowest, step, position,
    if(position IS NULL, NULL, least(greatest(round(position), 0), top))::INTEGER AS category
FROM scores
"""
# Another rater's score of a check or calibration paper is compared with nothing, and there are very many.
RELATED = """response IN (SELECT response FROM pooled WHERE is_chosen)
    AND (is_chosen OR is_criterion OR is_automated OR read_type NOT IN ('check', 'calibration'))"""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Whose scores to count, and from when. The scores that they are compared with may be anyone's."""

    zone: ZoneInfo = ZoneInfo("UTC")  # noqa: RUF009
    """Decides where one day ends and the next begins."""
    pools: Collection[str] | None = None
    rater_ids: Collection[str] | None = None
    team: str | None = None
    """The rater's team at the time of the read."""
    days: Collection[date] | None = None
    after_arrival: int | None = None

    @property
    def pooled(self) -> str:
        """The condition that a rating is in one of the pools."""
        return _among("pool", self.pools)

    @property
    def chosen(self) -> str:
        """The condition that a rating in those pools is to be counted."""
        days = (
            f"rated_at >= '{self._start(day)}' AND rated_at < '{self._start(day + DAY)}'" for day in self.days or ()
        )
        conditions = (
            _among("rater_id", self.rater_ids),
            _among("team", None if self.team is None else [self.team]),
            "true" if self.days is None else " OR ".join(days) or "false",
            "true" if self.after_arrival is None else f"arrival > {self.after_arrival:d}",
        )
        return " AND ".join(f"({condition})" for condition in conditions)

    def _start(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC).replace(tzinfo=None)


class Scores:
    """The chosen scores and those that they are compared with, read in one scan and kept for any number of queries.

    Each has its `day`, its `kind` of read, and whether it `is_chosen`. Where `scales` has its scale, it also has a
    `position` in steps from the lowest, and the nearest `category`.
    """

    def __init__(
        self,
        cursor: duckdb.DuckDBPyConnection,
        scales: Scales,
        selection: Selection,
        *,
        whole_pools: bool = False,
        by_group: bool = False,
    ) -> None:
        """Without `whole_pools`, only responses with a chosen score are read. Without `by_group`, none has `groups`."""
        described = [
            {"pool": pool, "domain": domain, "lowest": scale.points[0], "step": scale.step, "top": len(scale) - 1}
            for (pool, domain), scale in scales.items()
            if scale
        ]
        sql = SCORES.format(
            pooled=selection.pooled,
            chosen=selection.chosen,
            wanted="true" if whole_pools or selection.chosen == Selection().chosen else RELATED,
            groups="groups" if by_group else "NULL::MAP(VARCHAR, VARCHAR)",
        )
        parameters = {"zone": selection.zone.key, "scales": to_json(described).decode()}
        self.scales, self._cursor, self._view = scales, cursor, "FROM scanned"
        self._scanned = cursor.sql(sql, params=parameters).to_arrow_table()

    @classmethod
    def stored(cls, store: Store, settings: ScaleSettings, selection: Selection, **options: bool) -> Self:
        return cls(store.cursor(), stored_scales(store, settings), selection, **options)

    def in_pool(self, pool: str, choose_all: bool = False) -> Self:
        """Return the part that is in one pool, without another scan."""
        part, chosen = copy(self), "true" if choose_all else "is_chosen"
        part._view = f"SELECT * REPLACE ({chosen} AS is_chosen) FROM scanned WHERE pool = {literal(pool)}"
        return part

    def table(self, sql: str, **tables: pa.Table) -> pa.Table:
        """Return the result of a query of `scores`, and of any other tables given by name."""
        with self._cursor.cursor() as cursor:
            for name, table in (tables | {"scanned": self._scanned}).items():
                cursor.register(name, table)
            cursor.execute(f"CREATE TEMP VIEW scores AS {self._view}")
            return cursor.sql(sql).to_arrow_table()

    def query(self, sql: str, **tables: pa.Table) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.table(sql, **tables).to_pylist(maps_as_pydicts="strict")
        return rows


def _among(column: str, values: Collection[str] | None) -> str:
    """Unlike IN, this form lets DuckDB leave the other columns of unwanted rows unread."""
    if values is None:
        return "true"
    return f"list_position([{', '.join(map(literal, values))}], {column}) IS NOT NULL" if values else "false"


def one_or_all(value: Value | None) -> list[Value] | None:
    return None if value is None else [value]


def stored_scales(store: Store, settings: ScaleSettings) -> Scales:
    """Return the scales that monitoring uses or, in a pool that it has not fitted yet, those that it would."""
    scales = {
        (pool.pool, domain): Scale(points)
        for pool in results.pools(store)
        for domain, points in zip(pool.domains, pool.scales, strict=True)
        if points
    }
    unfitted = store.query(
        f"""SELECT pool, list(domain) AS domains, list(scores) AS scores FROM (
            SELECT pool, domain, list(score) AS scores FROM ratings
            WHERE NOT {_among("pool", {pool for pool, _ in scales})} AND score IS NOT NULL AND NOT is_automated
            GROUP BY ALL
        ) GROUP BY pool""",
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
