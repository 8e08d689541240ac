"""Finds and sorts raters and alerts as a request asks."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from monitor._util.phrases import quoted
from monitor.delivery.wording import team_name
from monitor.errors import MonitorError
from monitor.records.alerts import StoredAlert
from monitor.reporting.people import STATUSES, Person, ShownRater, natural_order
from monitor.web.access import Access
from monitor.web.responses import is_scored_by, texts

Row = TypeVar("Row", Person, ShownRater)
ORDERS: dict[str, Callable[[Any], Any]] = {
    "standing": lambda row: STATUSES.index(row.status),
    "rater": lambda row: natural_order(row.rater_id),
    "pool": lambda row: natural_order(min(_pools(row))),
    "team": lambda row: natural_order(row.team) if row.team else None,
    "responses": lambda row: row.responses,
    "severity": lambda row: row.severity and row.severity.mean,
    "centrality": lambda row: row.centrality and row.centrality.mean,
    "discrimination": lambda row: row.discrimination and row.discrimination.mean,
    "gap": lambda row: max((abs(gap.severity.mean) for gap in row.gaps), default=None),
}


def find_people(people: Iterable[Person], query: Mapping[str, str]) -> list[Person]:
    """With a `pool`, each person has only their figures in that pool."""
    if pool := query.get("pool"):
        people = (replace(each, pools={pool: each.pools[pool]}, units={}) for each in people if pool in each.pools)
    return find_raters(people, query)


def find_raters(rows: Iterable[Row], query: Mapping[str, str]) -> list[Row]:
    """Apply `search`, `team`, `pool`, `standing` and `sort`. A minus before `sort` reverses it."""
    sort, search = query.get("sort") or "standing", _plain(query.get("search", ""))
    if not (order := ORDERS.get(sort.removeprefix("-"))):
        raise MonitorError(f"Raters cannot be sorted by {quoted(sort)}. Choose from: {', '.join(ORDERS)}.")
    found = [
        row
        for row in rows
        if _has(query, team=[row.team], pool=_pools(row), standing=[row.status])
        and (not search or _is_found(row, search))
    ]
    known = sorted((row for row in found if order(row) is not None), key=order, reverse=sort.startswith("-"))
    return known + [row for row in found if order(row) is None]


def find_alerts(alerts: Iterable[StoredAlert], query: Mapping[str, str]) -> list[StoredAlert]:
    """Apply `level`, `state`, `team` and `pool`."""
    return [
        each
        for each in alerts
        if _has(query, level=[each.level], state=[each.state], team=[team_of(each)], pool=each.concern.pools)
    ]


def find_rereads(access: Access, query: Mapping[str, str]) -> pa.Table:
    """Apply `state`, `pool`, `team` and `search`: a first reader's id, or else part of theirs or of a response's."""
    table = access.rereads()
    for name in ("state", "pool"):
        table = table.filter(pc.field(name) == query[name]) if query.get(name) else table
    if team := query.get("team"):
        table = table.filter(is_scored_by(table, texts(access.members(team))))
    if search := query.get("search", "").strip():
        raters = pc.unique(pc.list_flatten(table["scored_by"])).to_pylist()
        if search in raters:
            return table.filter(is_scored_by(table, texts([search])))
        is_theirs = is_scored_by(table, texts(each for each in raters if _plain(search) in _plain(each)))
        table = table.filter(pc.or_(is_theirs, pc.match_substring(table["response_id"], search, ignore_case=True)))
    return table


def team_of(alert: StoredAlert) -> str | None:
    return alert.key.name if alert.key.about == "team" else alert.concern.team


def _has(query: Mapping[str, str], **values: Iterable[str | None]) -> bool:
    return all(not query.get(name) or query[name] in theirs for name, theirs in values.items())


def _is_found(row: Person | ShownRater, search: str) -> bool:
    """Part of an id is enough. Any other name must match whole, so that Team 1 is not Team 10."""
    names = [row.status, *_pools(row), *((row.team, team_name(row.team)) if row.team else ())]
    return search in _plain(row.rater_id) or search in map(_plain, names)


def _pools(row: Person | ShownRater) -> Iterable[str]:
    return row.pools if isinstance(row, Person) else [row.pool]


def _plain(text: str) -> str:
    """Return text without case, accents or extra spaces."""
    letters = unicodedata.normalize("NFKD", " ".join(text.split())).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
