"""Reads what monitoring has concluded. Nothing here refits."""

from typing import Any, NamedTuple

from pydantic import TypeAdapter

from monitor.records.results import PoolSummary, RaterFit, TrendPoint
from monitor.storage.store import Store

TREND = TypeAdapter(list[TrendPoint])


def pools(store: Store) -> list[PoolSummary]:
    rows = store.query("SELECT summary FROM pools ORDER BY pool")
    return [PoolSummary.model_validate_json(row["summary"]) for row in rows]


class StatusRow(NamedTuple):
    pool: str
    rater_id: str
    status: str
    summary: str
    """The whole `RaterSummary` as JSON, which is slow to parse for every rater of a large programme."""


def statuses(store: Store) -> list[StatusRow]:
    sql = "SELECT pool, rater_id, summary ->> 'standing', summary FROM raters ORDER BY pool, rater_id"
    return list(map(StatusRow._make, store.cursor().execute(sql).fetchall()))


def rater_fits(store: Store, pool: str, rater_id: str | None = None) -> dict[str, RaterFit]:
    """Return the latest refit of each rater in a pool who has one, or of just one rater."""
    rows = store.query(
        "SELECT rater_id, fit FROM raters WHERE pool = ? AND rater_id = coalesce(?, rater_id) AND fit IS NOT NULL",
        [pool, rater_id],
    )
    return {row["rater_id"]: RaterFit.model_validate_json(row["fit"]) for row in rows}


def trend(store: Store, pool: str, rater_id: str) -> list[TrendPoint]:
    rows = store.query("SELECT trend FROM rater_refits WHERE pool = ? AND rater_id = ?", [pool, rater_id])
    return sorted((point for row in rows for point in TREND.validate_json(row["trend"])), key=lambda p: p.responses)


def refit_counts(store: Store) -> dict[str, Any]:
    """Return the number of rater and pool refits, and the median ESS of a rater refit's worst parameter."""
    return store.query(
        "SELECT count(*) AS rater, (SELECT coalesce(sum(refits), 0)::BIGINT FROM pools) AS pool,"
        " median(min_ess) AS median_ess FROM rater_refits"
    )[0]
