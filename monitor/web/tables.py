"""The report's tables, as CSV."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from monitor._util.spreadsheet import csv_text
from monitor.storage.agreement import Agreement
from monitor.web.content import PoolDetail, ShownAlert
from monitor.web.wording import is_dated

INTERVALS = ("size", "severity", "centrality", "discrimination")
AGREEMENT = "against scores exact adjacent kappa mean_difference"


def as_csv(pools: Sequence[PoolDetail], alerts: Sequence[ShownAlert], by_rater: Sequence[Agreement]) -> dict[str, str]:
    raters = [rater for pool in pools for rater in pool.raters]
    gaps = (vars(rater) | vars(gap) for rater in raters for gap in rater.gaps)
    estimates = ({"pool": pool.pool.pool} | estimate for pool in pools for estimate in pool.estimates.to_pylist())
    days = (vars(day) for pool in pools for day in pool.daily_agreement.result())
    return {
        "alerts": _table(
            "id pool rater_id team detector level state raised_at since group responses size message advice note",
            map(vars, alerts),
        ),
        "raters": _table(
            "pool rater_id team standing responses compared severity centrality discrimination", map(vars, raters)
        ),
        "group_gaps": _table("pool rater_id group responses severity centrality", gaps),
        "estimates": _table("pool rater_id parameter domain group step mean lower upper", estimates),
        "agreement_by_rater": _table(f"pool rater_id {AGREEMENT}", map(vars, by_rater)),
        "agreement_by_day": _table(f"pool day {AGREEMENT}", days),
    }


def _table(names: str, records: Iterable[dict[str, Any]]) -> str:
    """An interval takes three columns."""
    fields = names.split()
    columns = [field + end for field in fields for end in (("", "_lower", "_upper") if field in INTERVALS else ("",))]
    return csv_text(columns, (map(_tidy, _cells(fields, record)) for record in records))


def _tidy(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds") if is_dated(value) else None
    return round(value, 4) if isinstance(value, float) else value


def _cells(fields: list[str], record: dict[str, Any]) -> Iterator[object]:
    for field in fields:
        value = record[field]
        if field in INTERVALS:
            yield from (value.mean, value.lower, value.upper) if value else (None,) * 3
        else:
            yield value
