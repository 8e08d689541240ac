"""The tables that reports and downloads hand over."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Any

from monitor.records.alerts import StoredAlert
from monitor.records.messages import Table
from monitor.records.scorecards import KEY_PREFIX, ScorecardEntry
from monitor.storage.agreement import Agreement
from monitor.web.content import PoolDetail
from monitor.web.wording import is_dated

INTERVALS = ("size", "severity", "centrality", "discrimination", "partners_exact", "expert_exact")
AGREEMENT = "against scores exact adjacent kappa mean_difference discrepant standardised_mean_difference"
ALERTS = (
    "id pool rater_id team detector level state raised_at since group responses size message advice note attribute "
    "pools"
)
SCORECARD = (
    "rater_id team outcome responses days unresolved recovered about_groups retrainings severity centrality "
    "discrimination partners_exact expert_exact median_seconds code_rate key"
)


def of_report(
    pools: Sequence[PoolDetail],
    alerts: Sequence[StoredAlert],
    by_rater: Sequence[Agreement],
    by_day: Sequence[Agreement],
) -> list[Table]:
    raters = [rater for pool in pools for rater in pool.raters]
    gaps = (vars(rater) | vars(gap) for rater in raters for gap in rater.gaps)
    estimates = ({"pool": pool.pool.pool} | estimate for pool in pools for estimate in pool.estimates.to_pylist())
    return [
        _table("alerts", ALERTS, (each.concern.published() | vars(each.concern) | vars(each) for each in alerts)),
        _table(
            "raters",
            "pool rater_id team standing responses compared severity centrality discrimination is_automated",
            (vars(rater) | {"standing": rater.status} for rater in raters),
        ),
        _table("group_gaps", "pool rater_id group responses severity centrality attribute", gaps),
        _table("estimates", "pool rater_id parameter domain group step mean lower upper", estimates),
        _table("agreement_by_rater", f"pool rater_id {AGREEMENT}", (row.model_dump() for row in by_rater)),
        _table("agreement_by_day", f"pool day {AGREEMENT}", (row.model_dump() for row in by_day)),
    ]


def of_scorecard(entries: Iterable[ScorecardEntry]) -> Table:
    rows = (vars(entry) | {"outcome": entry.outcome, "key": KEY_PREFIX + entry.rater_id} for entry in entries)
    return _table("Scorecard", SCORECARD, rows)


def of_rows(title: str, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> Table:
    return _table(title, " ".join(columns), rows)


def _table(title: str, names: str, records: Iterable[dict[str, Any]]) -> Table:
    """An interval takes three columns."""
    fields = names.split()
    columns = [field + end for field in fields for end in (("", "_lower", "_upper") if field in INTERVALS else ("",))]
    rows = tuple(tuple(map(_tidy, _cells(fields, record))) for record in records)
    return Table(title=title, columns=tuple(columns), rows=rows)


def _tidy(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds") if is_dated(value) else None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return " ".join(value)
    return round(value, 4) if isinstance(value, float) else value


def _cells(fields: list[str], record: dict[str, Any]) -> Iterator[object]:
    for field in fields:
        value = record[field]
        if field in INTERVALS:
            yield from (value.mean, value.lower, value.upper) if value else (None,) * 3
        else:
            yield ", ".join(value) if field == "scored_by" else value  # an id may have spaces
