"""Queries that only the dashboard and the reports need."""

import json
from collections.abc import Collection
from operator import itemgetter
from typing import Any

import pyarrow as pa

from monitor.storage.scores import Scores
from monitor.storage.store import Store


def estimates(store: Store, pool: str) -> pa.Table:
    """Return `rater_id` and the fields of `Estimate`, for each rater's latest refit.

    A large pool has tens of thousands, which would take ten times as long to read as records.
    """
    shape = """{"estimates": [{"parameter": "text", "domain": "text", "group": "text", "step": "int",
        "mean": "double", "lower": "double", "upper": "double"}]}"""
    sql = f"SELECT rater_id, unnest(from_json(fit, '{shape}').estimates, recursive := true) FROM raters WHERE pool = ?"
    return store.cursor().sql(sql, params=[pool]).to_arrow_table()


def rereads(store: Store) -> pa.Table:
    """Return the second reads that were asked for, latest first. There may be too many to read as records."""
    sql = """SELECT response_id, pool, from_json(not_by, '["text"]') AS scored_by, about, name,
            timezone('UTC', requested_at) AS requested_at, state, answered_by, about_fairness
        FROM rereads ORDER BY rereads.requested_at DESC, pool, response_id"""
    return store.cursor().sql(sql).to_arrow_table()


def placements(store: Store) -> list[tuple[str, str, str | None]]:
    """Return each rater's id, pool and team there. This is far quicker than reading their summaries."""
    return store.cursor().execute("SELECT rater_id, pool, summary ->> 'team' FROM raters").fetchall()


def summaries(store: Store, rater_ids: Collection[str], pool: str | None) -> list[tuple[Any, ...]]:
    """Return `rater_id`, `pool`, `is_automated`, `responses` and `status`, and then the whole summary as JSON."""
    sql = """SELECT rater_id, pool, coalesce(brief.is_automated, false), brief.responses, brief.standing, summary FROM (
            SELECT *, from_json(summary, '{"is_automated": "bool", "responses": "int", "standing": "text"}') AS brief
            FROM raters WHERE rater_id IN (SELECT unnest(from_json(?, '["VARCHAR"]'))) AND pool = coalesce(?, pool)
        )"""
    rows = store.cursor().execute(sql, [json.dumps(list(rater_ids)), pool]).fetchall()
    return sorted(rows, key=itemgetter(1))


def latest_teams(store: Store, rater_ids: Collection[str]) -> dict[str, str]:
    """Return the team that each rater was in when they last scored, in any pool."""
    rows = store.query(
        """SELECT rater_id, last(team ORDER BY rated_at NULLS FIRST, arrival) AS team FROM ratings
        WHERE team != '' AND rater_id IN (SELECT unnest(?::VARCHAR[])) GROUP BY ALL""",
        [list(rater_ids)],
    )
    return {row["rater_id"]: row["team"] for row in rows}


def category_counts(scores: Scores) -> list[dict[str, Any]]:
    """Return how many `times` each `category` or `code` was given on live work, by the chosen and by the rest."""
    sql = """SELECT pool, domain, is_chosen, category, condition_code AS code, count(*) AS times FROM scores
        WHERE kind = 'live' OR (is_chosen AND kind = 'automated') GROUP BY ALL"""
    return scores.query(sql)


def paces(scores: Scores) -> list[dict[str, Any]]:
    """Return each pool's median seconds for live work and for check papers, for the chosen raters and for the rest."""
    sql = """SELECT pool, is_chosen, median(seconds) FILTER (kind = 'live') AS seconds,
            median(seconds) FILTER (kind = 'check') AS check_seconds,
            count(*) FILTER (day NOT NULL) / count(DISTINCT domain)
                / nullif(count(DISTINCT hash(rater_id, day)) FILTER (day NOT NULL), 0) AS daily
        FROM scores WHERE kind IN ('live', 'check', 'requested') GROUP BY ALL"""
    return scores.query(sql)


def work_done(scores: Scores) -> list[dict[str, Any]]:
    """Return, for each person, their days of scoring, their median seconds on live work, and their share of codes."""
    sql = """SELECT rater_id, count(DISTINCT day) AS days, median(seconds) FILTER (kind = 'live') AS median_seconds,
            avg((score IS NULL)::INTEGER) FILTER (kind = 'live') AS code_rate
        FROM scores WHERE is_chosen AND kind IN ('live', 'check', 'requested') GROUP BY ALL"""
    return scores.query(sql)


def scores_given(store: Store, rater_id: str, response_ids: Collection[str]) -> list[dict[str, Any]]:
    """Return a rater's own scores of some responses, as they gave them."""
    return store.query(
        """SELECT pool, response_id, domain, arg_min(score, arrival) AS score FROM ratings
        WHERE rater_id = ? AND response_id IN (SELECT unnest(?::VARCHAR[])) AND is_independent AND score IS NOT NULL
        GROUP BY ALL ORDER BY min(arrival)""",
        [rater_id, list(response_ids)],
    )
