"""Keeps count of what has been taken in, and of how far each source has been read."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import duckdb

from monitor.storage.store import Store

ROW_GROUP = 122_880
"""DuckDB's unit of storage. Rows in batches of this size are written once, and not again at the checkpoint."""


def latest(store: Store) -> int:
    return int(store.query("SELECT coalesce(max(number), 0) AS n FROM batches")[0]["n"])


def begin(store: Store, name: str, now: datetime, accepted: int, rejected: int) -> int:
    """Record a batch, and return its number."""
    number = latest(store) + 1
    store.cursor().execute("INSERT INTO batches VALUES (?, ?, ?, ?, ?)", [number, name, utc(now), accepted, rejected])
    return number


def worst_run(store: Store, since: datetime, least: int) -> tuple[int, int]:
    """Return rows rejected and rows in all, for the run of latest batches in which the share rejected is highest.

    Only runs that begin after `since` and have at least `least` rejected rows count.
    """
    runs = store.query(
        """SELECT sum(rejected) OVER back AS bad, sum(accepted + rejected) OVER back AS rows FROM batches
        WHERE taken_at >= ? WINDOW back AS (ORDER BY number DESC) QUALIFY bad >= ? ORDER BY bad / rows DESC LIMIT 1""",
        [utc(since), least],
    )
    return (runs[0]["bad"], runs[0]["rows"]) if runs else (0, 0)


class Bookmark(NamedTuple):
    text: str
    first_batch: int
    """The batch that first came with this text."""
    reading: str | None
    """For a file, a digest of the settings under which it was read."""


def bookmarks(store: Store, source: str) -> dict[str, Bookmark]:
    found = store.cursor().execute("SELECT * EXCLUDE (source) FROM bookmarks WHERE source = ?", [source])
    return {name: Bookmark(*rest) for name, *rest in found.fetchall()}


def save_bookmark(store: Store, source: str, name: str, bookmark: Bookmark) -> None:
    with store.transaction() as cursor:
        cursor.execute("INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?, ?, ?)", [source, name, *bookmark])


class _Stream:
    """DuckDB will not read another connection's relation, but it will read an Arrow stream, once.

    Given PyArrow's own reader, it would import pandas.
    """

    def __init__(self, relation: duckdb.DuckDBPyRelation) -> None:
        self._relation = relation

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._relation.to_arrow_reader(ROW_GROUP).__arrow_c_stream__()


@contextmanager
def streamed(store: Store, relation: duckdb.DuckDBPyRelation) -> Iterator[str]:
    """Yield a name by which one statement can read rows from another database."""
    store.cursor().register("stream", _Stream(relation))
    yield "stream"
    store.cursor().unregister("stream")


@contextmanager
def temporary(store: Store, name: str, select: str, parameters: object = ()) -> Iterator[None]:
    """Lend a temporary table. If anything fails, it goes with the transaction."""
    store.cursor().execute(f"CREATE TEMP TABLE {name} AS {select}", parameters)
    yield
    store.cursor().execute(f"DROP TABLE temp.{name}")


def utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)
