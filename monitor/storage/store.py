"""Opens the store, brings its format up to date, and lends out transactions."""

import os
import runpy
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from uuid import uuid4
from weakref import WeakSet

import duckdb

from monitor.errors import StoreBusyError, StoreError

MIGRATIONS = Path(__file__).parent / "migrations"
Parameters = Sequence[Any] | Mapping[str, Any]
DISK_ERRORS = (duckdb.IOException, duckdb.FatalException)


class Store:
    """A connection that threads may share. Times are kept as TIMESTAMP, in UTC."""

    def __init__(self, path: Path | None) -> None:
        """Open the store at `path`, creating it if need be; with no path it lives in memory."""
        self.path = path = path and path.resolve()
        self._writer = threading.Lock()
        self._reopening = threading.Lock()
        self._local = threading.local()
        self._invalidated = False
        self._shut_out: WeakSet[threading.Thread] = WeakSet()
        # DuckDB makes its log afresh after each checkpoint, and only the umask sets that file's mode.
        self._umask = os.umask(0o077) if path else None
        with ExitStack() as undo:
            undo.callback(self._restore_umask)
            with _opening(path):
                if path:
                    _prepare(path)
                self._connection = _connect(path)
            undo.callback(self._connection.close)
            self._migrate()
            undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        # DuckDB checks a block only when it is first read, and has no class of error for a bad one.
        if isinstance(error, duckdb.Error) and "Corrupt database file" in str(error):
            raise StoreError(f"The store {self.path} is damaged; `restore` a backup. {_first_line(error)}") from error

    def close(self) -> None:
        self._invalidated = False
        self._connection.close()
        self._restore_umask()

    def seal(self) -> None:
        """Let the write under way finish, fold the log into the file, and never write again.

        This is for a process that is about to end, whose other threads may be reading and so forbid `close`.
        """
        self._writer.acquire()
        with suppress(duckdb.Error, StoreError):  # the log is as safe, only less tidy
            self.cursor().execute("CHECKPOINT")

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """Return this thread's cursor, which is inside the thread's transaction if it has one."""
        with self._reopening:
            if self._invalidated:
                self._connection.close()
                with _opening(self.path):
                    self._connection = _connect(self.path)
                self._invalidated = False
            if getattr(self._local, "connection", None) is not self._connection:
                self._local.connection, self._local.cursor = self._connection, self._connection.cursor()
        cursor: duckdb.DuckDBPyConnection = self._local.cursor
        return cursor

    @contextmanager
    def transaction(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Write all or nothing, one thread at a time. A transaction inside another joins it.

        Raises StoreError if the disk refuses. The store can be used again as soon as there is room.
        """
        if getattr(self._local, "writing", False):
            yield self.cursor()
            return
        with self._writer:
            if threading.current_thread() in self._shut_out:
                raise StoreError("This work was given up on, and may no longer write to the store.")
            cursor = self.cursor()
            self._local.writing = True
            try:
                cursor.begin()
                yield cursor
                cursor.commit()
            except BaseException as error:
                with suppress(duckdb.Error):  # a commit that failed has rolled itself back
                    cursor.rollback()
                if not isinstance(error, (*DISK_ERRORS, duckdb.TransactionException)):
                    raise
                self._invalidated = not _answers(cursor)
                raise StoreError(f"The store {self.path} cannot be written: {_first_line(error)}") from error
            finally:
                self._local.writing = False

    def shut_out(self, thread: threading.Thread) -> None:
        """Refuse a thread's later transactions. If work that hung ever wakes, what it holds is out of date."""
        self._shut_out.add(thread)

    def query(self, sql: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        result = self.cursor().execute(sql, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def copy_to(self, path: Path) -> None:
        """Write the store as it stands at this moment to a new file. Other threads may go on writing."""
        with self.cursor().cursor() as cursor:
            name = cursor.sql("SELECT current_database()").fetchall()[0][0].replace('"', '""')
            target, copy = str(path).replace("'", "''"), f"copy_{uuid4().hex}"
            try:
                cursor.execute(f"ATTACH '{target}' AS {copy} (TYPE duckdb)")
                try:
                    cursor.execute(f'BEGIN; COPY FROM DATABASE "{name}" TO {copy}; COMMIT')
                    cursor.execute(f"CHECKPOINT {copy}")
                finally:
                    with suppress(duckdb.Error):
                        cursor.rollback()
                    cursor.execute(f"DETACH {copy}")
            except (*DISK_ERRORS, duckdb.TransactionException) as error:
                self._invalidated = not _answers(cursor)
                raise StoreError(f"The store cannot be copied to {path}: {_first_line(error)}") from error

    def _migrate(self) -> None:
        """Run each later format's steps in name order: SQL scripts, and Python files with a `migrate(cursor)`."""
        for number in range(_format_of(self._connection, self.path) + 1, latest_format() + 1):
            try:
                with self.transaction() as cursor:
                    for step in sorted((MIGRATIONS / str(number)).iterdir()):
                        if step.suffix == ".sql":
                            cursor.execute(step.read_text(encoding="utf-8"))
                        elif step.suffix == ".py":
                            runpy.run_path(str(step))["migrate"](cursor)
                    cursor.execute(f"CREATE OR REPLACE TABLE store_format AS SELECT {number} AS version")
            except duckdb.Error as error:
                raise StoreError(f"The store {self.path} cannot be brought to format {number}: {error}") from error

    def _restore_umask(self) -> None:
        if self._umask is not None:
            os.umask(self._umask)
            self._umask = None


def latest_format() -> int:
    return max(int(folder.name) for folder in MIGRATIONS.glob("[0-9]*"))


def read_format(path: Path) -> int:
    """Return a store's format, 0 for an empty database, without changing the file. Refuses what cannot be used."""
    with _opening(path), _connect(path, read_only=True) as connection:
        return _format_of(connection, path)


def log_of(path: Path) -> Path:
    """Return the write-ahead log, which holds a store's latest changes."""
    return path.with_name(f"{path.name}.wal")


def _prepare(path: Path) -> None:
    """Leave at `path` a private database that this version may write to."""
    if path.exists() and path.stat().st_size:
        with suppress(duckdb.ConnectionException):  # this process has it open, and so has checked it
            read_format(path)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        log_of(path).unlink(missing_ok=True)
        # DuckDB cannot open a file whose creation was cut short.
        unfinished = path.with_name(f"{path.name}.new")
        unfinished.unlink(missing_ok=True)
        _connect(unfinished).close()
        unfinished.replace(path)
    for file in (path, log_of(path)):
        if file.exists() and file.stat().st_mode & 0o077:
            file.chmod(0o600)


def _connect(path: Path | None, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    # Without the prefix, DuckDB opens a CSV or Parquet file as a database in memory, and saves nothing.
    database = f"duckdb:{path}" if path else ":memory:"
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(database, read_only=read_only, config={**offline})
    return connection.execute("SET GLOBAL TimeZone = 'UTC'")


def _format_of(connection: duckdb.DuckDBPyConnection, path: Path | None) -> int:
    tables = {name for (name,) in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()}
    if not tables:
        return 0
    if "store_format" not in tables:
        raise StoreError(
            f"{path} is some other database, and has been left untouched. "
            "The store is the monitor's own file; the platform's database belongs under [source]."
        )
    version: int = connection.execute("SELECT version FROM store_format").fetchall()[0][0]
    if version > latest_format():
        raise StoreError(
            f"The store {path} has format {version}, and this version of rater-monitor reads up to {latest_format()}. "
            "It has been left untouched. Upgrade rater-monitor, or restore a backup made by this version."
        )
    return version


@contextmanager
def _opening(path: Path | None) -> Iterator[None]:
    try:
        yield
    except duckdb.ConnectionException:
        raise
    except (duckdb.Error, OSError) as error:
        problem = StoreBusyError if "Could not set lock" in str(error) else StoreError
        raise problem(f"The store {path} cannot be opened: {_first_line(error)}") from None


def _answers(cursor: duckdb.DuckDBPyConnection) -> bool:
    """After a failed checkpoint, DuckDB refuses every query until the file is opened again."""
    try:
        cursor.execute("SELECT version FROM store_format").fetchall()
    except duckdb.Error:
        return False
    return True


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
