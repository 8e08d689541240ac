"""Opens the store, brings its format up to date, and lends out transactions."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import duckdb

from monitor.errors import StoreBusyError, StoreError

MIGRATIONS = Path(__file__).parent / "migrations"
Parameters = Sequence[Any] | Mapping[str, Any]


class Store:
    """A connection that threads may share. Times are kept as TIMESTAMP, in UTC."""

    def __init__(self, path: Path | None) -> None:
        """Open the store at `path`, creating it if need be; with no path it lives in memory."""
        self.path = path
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        try:
            self._connection = duckdb.connect(path or ":memory:", config={**offline})
        except duckdb.IOException as error:
            problem = StoreBusyError if "Could not set lock" in str(error) else StoreError
            raise problem(f"The store {path} cannot be opened: {error}") from None
        self._connection.execute("SET GLOBAL TimeZone = 'UTC'")
        self._writer = threading.Lock()
        self._local = threading.local()
        self._migrate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """Return this thread's cursor, which is inside the thread's transaction if it has one."""
        if not hasattr(self._local, "cursor"):
            self._local.cursor, self._local.writing = self._connection.cursor(), False
        cursor: duckdb.DuckDBPyConnection = self._local.cursor
        return cursor

    @contextmanager
    def transaction(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Write all or nothing, one thread at a time. A transaction inside another joins it."""
        cursor = self.cursor()
        if self._local.writing:
            yield cursor
            return
        with self._writer:
            cursor.begin()
            self._local.writing = True
            try:
                yield cursor
            except BaseException:
                cursor.rollback()
                raise
            else:
                cursor.commit()
            finally:
                self._local.writing = False

    def query(self, sql: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        result = self.cursor().execute(sql, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def _migrate(self) -> None:
        latest = max(int(folder.name) for folder in MIGRATIONS.iterdir())
        has_format = self.query("FROM duckdb_tables() WHERE table_name = 'store_format'")
        version = self.query("SELECT version FROM store_format")[0]["version"] if has_format else 0
        for number in range(version + 1, latest + 1):
            with self.transaction() as cursor:
                for script in sorted((MIGRATIONS / str(number)).glob("*.sql")):
                    cursor.execute(script.read_text(encoding="utf-8"))
                cursor.execute("CREATE OR REPLACE TABLE store_format AS SELECT ?::INTEGER AS version", [number])
