"""Writes what monitoring concludes, and reads back what it needs after a restart."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from monitor.storage.store import Store


class Position(NamedTuple):
    """The last change to the ratings, and the last arrival, that monitoring has dealt with."""

    change: int
    arrival: int


class SavedPool(NamedTuple):
    model: str | None
    history: str
    raters: dict[str, str]


def position(store: Store) -> Position:
    return Position(**store.query("FROM monitored")[0])


def saved_pools(store: Store) -> dict[str, SavedPool]:
    rows = store.query("SELECT pool, model, history FROM pools")
    pools = {row["pool"]: SavedPool(row["model"], row["history"], {}) for row in rows}
    for row in store.query("SELECT pool, rater_id, state FROM raters"):
        pools[row["pool"]].raters[row["rater_id"]] = row["state"]
    return pools


def save_position(store: Store, reached: Position) -> None:
    with store.transaction() as cursor:
        cursor.execute("UPDATE monitored SET change = ?, arrival = ?", reached)


def save_pools(store: Store, rows: Sequence[tuple[str, str, int, str | None, str]]) -> None:
    """Each row is a pool, its summary, its count of refits, its model if that has changed, and its history."""
    changed = "summary = excluded.summary, refits = excluded.refits, history = excluded.history"
    _insert(store, "pools", rows, f"ON CONFLICT DO UPDATE SET {changed}")
    for pool, _, _, model, _ in rows:
        if model is not None:
            store.cursor().execute("UPDATE pools SET model = ? WHERE pool = ?", [model, pool])


def save_raters(store: Store, rows: Sequence[tuple[str, str, str, str | None, str]]) -> None:
    """Each row is a pool, a rater, their summary, their fit if that has changed, and their state."""
    changed = "summary = excluded.summary, fit = coalesce(excluded.fit, fit), state = excluded.state"
    _insert(store, "raters", rows, f"ON CONFLICT DO UPDATE SET {changed}")


def add_refits(store: Store, rows: Sequence[tuple[str, str, str, float, str]]) -> None:
    """Each row is a pool, a rater, the fit's id, its least ESS and a trend point."""
    _insert(store, "rater_refits", rows)


def save_rescore_lists(store: Store, rows: Sequence[tuple[str, str, str, str]]) -> None:
    """Each row is a pool, a rater, a detector and its list."""
    _insert(store, "rescore_lists", rows, "ON CONFLICT DO UPDATE SET responses = excluded.responses")


def _insert(store: Store, table: str, rows: Sequence[tuple[Any, ...]], on_conflict: str = "") -> None:
    """Rows go in as one JSON parameter, since DuckDB binds Python values slowly."""
    if rows:
        columns = ", ".join(f"row[{index + 1}]" for index in range(len(rows[0])))
        unpacked = """SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS row"""
        with store.transaction() as cursor:
            cursor.execute(f"INSERT INTO {table} SELECT {columns} FROM ({unpacked}) {on_conflict}", [json.dumps(rows)])
