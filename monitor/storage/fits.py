"""Writes what monitoring concludes, and reads back what it needs after a restart."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from monitor.storage.inserting import insert
from monitor.storage.store import Store


class Position(NamedTuple):
    """The last change to the ratings, and the last arrival, that monitoring has dealt with."""

    change: int
    arrival: int


class SavedPool(NamedTuple):
    model: str | None
    raters: dict[str, str]


def position(store: Store) -> Position:
    return Position(**store.query("FROM monitored")[0])


def saved_pools(store: Store) -> dict[str, SavedPool]:
    rows = store.query("SELECT pool, model FROM pools")
    pools = {row["pool"]: SavedPool(row["model"], {}) for row in rows}
    for row in store.query("SELECT pool, rater_id, state FROM raters"):
        pools[row["pool"]].raters[row["rater_id"]] = row["state"]
    return pools


def summaries(store: Store) -> dict[tuple[str, str], str]:
    """Return each rater's summary as JSON, by pool and rater."""
    found = store.cursor().execute("SELECT pool, rater_id, summary FROM raters")
    return {(pool, rater_id): summary for pool, rater_id, summary in found.fetchall()}


def histories(store: Store) -> list[tuple[str, str, str]]:
    """Return what each subject is, its name, and its history as JSON."""
    return store.cursor().execute("SELECT about, name, history FROM subjects").fetchall()


def save_position(store: Store, reached: Position) -> None:
    with store.transaction() as cursor:
        cursor.execute("UPDATE monitored SET change = ?, arrival = ?", reached)


@dataclass
class Changes:
    """Rows for each table. A pool's or rater's row that leaves a column out keeps what is stored there."""

    pools: list[dict[str, object]] = field(default_factory=list)
    raters: list[dict[str, object]] = field(default_factory=list)
    subjects: list[dict[str, object]] = field(default_factory=list)
    rater_refits: list[dict[str, object]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def save(self, store: Store) -> None:
        for table in ("pools", "raters", "subjects"):
            for _, rows in groupby(sorted(getattr(self, table), key=len), key=len):
                insert(store, table, list(rows), replace=True)
        insert(store, "rater_refits", self.rater_refits)
