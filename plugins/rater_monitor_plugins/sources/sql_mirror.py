"""Keeps a copy in memory of the columns in use of a SQL table, and fetches only what differs from it.

The table needs no key. PostgreSQL hashes each row, sorts the hashes into buckets by their remainders, and sends each
bucket's sum. Only the buckets whose sums differ from the copy's are fetched. Other databases have no hash in common,
so they send every row.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy.dialects.postgresql import ARRAY

from monitor.api import RemoteTable
from rater_monitor_plugins.sources.sql_server import Server

HASH_MASK = 2**63 - 1
BUCKET_BALANCE = 256
"""A table has √(this × its rows) buckets: more would mean more sums to send, and fewer would mean more rows."""
ROWS_AT_A_TIME = 50_000
REST_FACTOR, LONGEST_REST_SECONDS = 20, 30
"""While the number of rows stays the same, the server rests this many times as long as the last comparison took."""


class Mirror:
    def __init__(self, server: Server, relation: sql.FromClause, label: str) -> None:
        self.name = f"{server.name} ({label})"
        self._server, self._relation = server, relation
        self._columns: list[tuple[str, str]] = []
        """The name and type of each column that has been copied."""
        self._rows: Any = None
        self._hashes = np.empty(0, np.uint64)
        self._rests_until = 0.0

    @classmethod
    def of_table(cls, server: Server, name: str) -> Self:
        schema, _, table = name.rpartition(".")
        return cls(server, sql.table(table, schema=schema or None), name)

    @classmethod
    def of_query(cls, server: Server, query: str) -> Self:
        text = query.strip().rstrip(";").replace(":", r"\:")  # or SQLAlchemy would take :name for a parameter
        return cls(server, sql.text(f"{text}\n").columns().subquery("ratings"), "query")

    @contextmanager
    def offered(self, connection: sql.Connection) -> Iterator[RemoteTable]:
        """Lend the table. The monitor may fetch from it only until the block ends."""

        def fetch(names: list[str]) -> Any:
            with self._server.explained(self.name):
                self._update(connection, [(name, types[name]) for name in names], count)
            return self._rows

        with self._server.explained(self.name), self._server.transaction(connection):
            with connection.execute(self._select(sql.text("*")).where(sql.false())) as result:
                types = {each[0]: str(getattr(each, "type_display", each[1])) for each in result.cursor.description}
            count = connection.execute(self._select(sql.func.count())).scalar_one()
            yield RemoteTable(types, count, fetch)

    def _update(self, connection: sql.Connection, columns: list[tuple[str, str]], count: int) -> None:
        started, is_copied = time.monotonic(), columns == self._columns
        if is_copied and count == len(self._rows) and started < self._rests_until:
            return
        cells: list[Any] = [sql.column(sql.quoted_name(name, quote=True)) for name, _ in columns]
        texts = [sql.cast(cell, sql.String).label(f"c{index}") for index, cell in enumerate(cells)]
        if self._server.is_postgres:
            self._update_buckets(connection, cells, texts, math.isqrt(BUCKET_BALANCE * count) + 1 if is_copied else 0)
        else:
            self._rows = _fetch(connection, self._select(*texts))
        self._columns = columns
        self._rests_until = started + min(LONGEST_REST_SECONDS, REST_FACTOR * (time.monotonic() - started))

    def _update_buckets(self, connection: sql.Connection, cells: list[Any], texts: list[Any], buckets: int) -> None:
        """Fetch the buckets that differ; or, given no buckets, every row."""
        row_hash = sql.func.hashtextextended(sql.cast(sql.func.row(*cells), sql.Text), 0, type_=sql.BigInteger)
        row_hash = row_hash.bitwise_and(sql.literal(HASH_MASK, sql.BigInteger))  # type: ignore[assignment]
        wanted, is_kept = self._select(*texts, row_hash.label("hash")), np.zeros(len(self._hashes), bool)
        if buckets:
            stale = self._stale_buckets(connection, row_hash, buckets)
            if not len(stale):
                return
            wanted = wanted.where(row_hash % buckets == sql.any_(sql.literal(stale.tolist(), ARRAY(sql.BigInteger))))
            is_kept = ~np.isin(self._hashes % buckets, stale)
        fetched = _fetch(connection, wanted)
        self._hashes = np.concatenate([self._hashes[is_kept], fetched["hash"].to_numpy().astype(np.uint64)])
        kept = [self._rows.filter(is_kept)] if buckets else []
        self._rows = pa.concat_tables([*kept, fetched.drop_columns("hash")]).combine_chunks()

    def _stale_buckets(self, connection: sql.Connection, row_hash: Any, buckets: int) -> Any:
        # OFFSET keeps PostgreSQL from working out the hash once for each place where it is used.
        hashes = self._select(row_hash.label("hash")).offset(sql.literal_column("0")).subquery()
        bucket = (hashes.c.hash % buckets).label("bucket")
        total = sql.cast(sql.func.sum(hashes.c.hash) % sql.literal_column(str(HASH_MASK + 1)), sql.BigInteger)
        theirs, ours = np.zeros(buckets, np.uint64), np.zeros(buckets, np.uint64)
        for number, value in connection.execute(sql.select(bucket, total).group_by(sql.text("bucket"))).all():
            theirs[number] = value
        np.add.at(ours, self._hashes % buckets, self._hashes)
        return np.flatnonzero(theirs != ours & HASH_MASK).astype(np.uint64)

    def _select(self, *columns: Any) -> sql.Select[Any]:
        return sql.select(*columns).select_from(self._relation)


def _fetch(connection: sql.Connection, select: sql.Select[Any]) -> Any:
    """Return the result as an Arrow table, in which all but the hash is text."""
    names = select.selected_columns.keys()
    schema = pa.schema({name: pa.int64() if name == "hash" else pa.string() for name in names})
    result = connection.execute(select.execution_options(yield_per=ROWS_AT_A_TIME))
    parts = (pa.record_batch(list(zip(*rows, strict=True)), schema=schema) for rows in result.partitions())
    return pa.Table.from_batches(parts, schema)
