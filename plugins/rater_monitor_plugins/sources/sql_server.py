"""Opens read-only connections to a SQL database, and puts its failures in words."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sqlalchemy import Connection, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from monitor.api import IntakeError, SourceLockedError

LOCK_NOT_AVAILABLE = "55P03"
POSTGRES_DEFAULTS = {"connect_timeout": "10", "application_name": "rater-monitor", "client_encoding": "utf8"}
POSTGRES_TRANSACTION = """
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL lock_timeout = '2s';
    SET LOCAL TimeZone = 'UTC';
    SET LOCAL DateStyle = 'ISO';
    SET LOCAL max_parallel_workers_per_gather = 0;
    SET LOCAL synchronize_seqscans = off
"""
"""Every statement sees one state of the table. The last two settings keep its rows in their stored order."""


def complete_url(text: str, folder: Path) -> str:
    """Return a URL with its driver and options. No error quotes it, since it may hold a password."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise ValueError("should look like postgresql://USER:PASSWORD@HOST/DATABASE") from None
    if "@" in f"{url.host}{url.database}" and url.get_backend_name() != "sqlite":
        raise ValueError("write an @ in the password as %40, and a / as %2F")
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        url = url.set(drivername="postgresql+psycopg", query=POSTGRES_DEFAULTS | dict(url.query))
    elif url.drivername == "sqlite" and "uri" not in url.query:
        path = quote(str(folder / (url.database or "")))
        url = url.set(database=f"file:{path}").update_query_dict({"mode": "ro", "uri": "true"})
    try:
        url.get_dialect().import_dbapi()
    except ArgumentError:
        raise ValueError(f"SQLAlchemy knows no database called {url.drivername!r}") from None
    except ImportError as error:
        package = "'rater-monitor[postgres]'" if url.get_driver_name() == "psycopg" else f"the driver {error.name}"
        raise ValueError(f"this database needs a package that is missing: install {package} with pip") from None
    return url.render_as_string(hide_password=False)


class Server:
    def __init__(self, url: str) -> None:
        # With no pool, each poll connects afresh, so a restart of the server needs no handling.
        self._engine = create_engine(url, poolclass=NullPool)
        address = self._engine.url
        self.name = "/".join(filter(None, [address.host, address.database])).removeprefix("file:")
        self.is_postgres = address.get_backend_name() == "postgresql"

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with self.explained(self.name), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def transaction(self, connection: Connection) -> Iterator[None]:
        """Lend a transaction that is never committed."""
        try:
            if self.is_postgres:
                connection.exec_driver_sql(POSTGRES_TRANSACTION)
            yield
        finally:
            connection.rollback()

    @contextmanager
    def explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            cause: Any = error.orig
            kind = SourceLockedError if getattr(cause, "sqlstate", None) == LOCK_NOT_AVAILABLE else IntakeError
            raise kind(f"{name} cannot be read: {str(cause).strip().splitlines()[0]}") from None
