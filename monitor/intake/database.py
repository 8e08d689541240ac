"""Reads a table in another program's DuckDB file, even one that is held open, without getting in that program's way."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb

from monitor._util.phrases import listed
from monitor._util.sql import identifier, literal
from monitor.intake.images import URL, Image, ImageFileSystem, OverwrittenError
from monitor.intake.workspace import Workspace, workspace
from monitor.records.batches import DatabaseTable
from monitor.storage.store import log_of

HEADERS = struct.Struct("<Q4096xQ4088xQ")
"""A DuckDB file starts with three 4 KiB headers, each led by its checksum. The last two count checkpoints in turn."""
ATTEMPTS = 8

Result = TypeVar("Result")


def is_database(start: bytes) -> bool:
    return start[8:12] == b"DUCK"


class FileState(NamedTuple):
    """What changes whenever a file or its write-ahead log does."""

    inode: int
    size: int
    changed_ns: int


def state_of(path: Path) -> FileState:
    states = [path.stat()]
    with suppress(FileNotFoundError):
        states.append(log_of(path.resolve()).stat())
    return FileState(states[0].st_ino, sum(each.st_size for each in states), max(each.st_ctime_ns for each in states))


class Lineage(NamedTuple):
    """What tells a file from another that takes its place. An inode alone will not do, as they are reused."""

    inode: int = 0
    identity: int = 0
    """The checksum of a database's first header, which holds a random id."""
    checkpoints: int = 0

    def continues(self, earlier: "Lineage") -> bool:
        return self[:2] == earlier[:2] and self.checkpoints >= earlier.checkpoints


def lineage_of(path: Path) -> Lineage:
    with path.open("rb") as file:
        inode, start = os.fstat(file.fileno()).st_ino, file.read(HEADERS.size)
    if not is_database(start) or len(start) < HEADERS.size:
        return Lineage(inode)
    identity, *checkpoints = HEADERS.unpack(start)
    return Lineage(inode, identity, max(checkpoints))


def with_retries(read: Callable[[], Result]) -> Result:
    """Read a database, and start again if the platform overwrites a part that is needed."""
    for _ in range(ATTEMPTS - 1):
        with suppress(OverwrittenError):
            return read()
    return read()


@contextmanager
def attached(space: Workspace, source: DatabaseTable) -> Iterator[str]:
    """Yield a relation with the rows of the table or query, as they stood at one commit."""
    with _platform(space, source.path):
        if not source.query:
            yield f"(FROM {_find_table(space, source.table)[0]})"
        elif [each.type for each in space.db.extract_statements(source.query)] == [duckdb.StatementType.SELECT]:
            yield f"({source.query.strip().rstrip(';')}\n)"
        else:
            raise space.error("the query should be one SELECT statement.")


def is_stored(source: DatabaseTable) -> bool:
    """Return whether the rows can change only when the file does. A view or a query may read other files."""
    if source.query:
        return False
    with workspace(str(source.path)) as space, _platform(space, source.path):
        return _find_table(space, source.table)[1] == "BASE TABLE"


class End(NamedTuple):
    """Where a stored table ends, with a checksum of its rows."""

    rows: int
    next_rowid: int
    checksum: int
    columns: list[tuple[Any, ...]]


def end_of(
    space: Workspace, source: DatabaseTable, columns: list[int], earlier: End | None
) -> tuple[End | None, str | None]:
    """Return the end of an `attached` table and, if it has only grown, a relation with the rows past an `earlier` end.

    Only the `columns` in use count. A view or a query has no end.
    """
    name, kind = ("", "") if source.query else _find_table(space, source.table)
    described = space.all(f"DESCRIBE {name}") if kind == "BASE TABLE" else []
    if not described or "rowid" in (column[0].lower() for column in described):
        return None, None
    cells, start = ", ".join(identifier(described[index][0]) for index in columns), earlier.next_rowid if earlier else 0
    [(rows, next_rowid, checksum, *as_earlier)] = space.all(
        f"""SELECT count(*), max(id) + 1, sum(digest), count(*) FILTER (id < {start}), sum(digest) FILTER (id < {start})
        FROM (SELECT rowid AS id, hash(hash({cells})) AS digest FROM {name})"""
    )
    has_only_grown = earlier == End(as_earlier[0], start, as_earlier[1], described)
    end = End(rows, next_rowid, checksum, described) if rows else None
    return end, f"(FROM {name} WHERE rowid >= {start})" if has_only_grown else None


def copy_database(path: Path, copy: Path) -> None:
    """Write a new database with what another held at one commit."""

    def write() -> None:
        for file in (copy, log_of(copy)):
            file.unlink(missing_ok=True)
        with workspace(str(path)) as space, _platform(space, path):
            space.db.execute(f"ATTACH {literal(copy)} AS copied (TYPE duckdb); COPY FROM DATABASE platform TO copied")

    with_retries(write)


@contextmanager
def _platform(space: Workspace, path: Path) -> Iterator[None]:
    """Attach a file as the database `platform`."""
    before = state_of(path)
    with path.open("rb") as file:
        if not is_database(start := file.read(HEADERS.size)) or len(start) < HEADERS.size:
            raise space.error("this cannot be read, as it is not a DuckDB database.")
        image = Image(path.resolve(), file.fileno())
        space.db.register_filesystem(ImageFileSystem(image))
        try:
            space.db.execute(
                f"""ATTACH {literal(URL)} AS platform (TYPE duckdb, READ_ONLY);
                SET search_path = 'memory.main,platform.main'; SET file_search_path = {literal(path.parent)}"""
            )
            yield
        except duckdb.Error as error:
            if image.failure:
                raise image.failure from error
            # A block that is read in the middle of being written fails DuckDB's own test of its checksum.
            if "checksum" in str(error) and state_of(path) != before:
                raise OverwrittenError(path) from error
            raise
        space.db.execute("RESET search_path; DETACH platform")


def _find_table(space: Workspace, wanted: str | None) -> tuple[str, str]:
    """Return a table's full name, and its type."""
    found = space.all(
        "SELECT table_schema, table_name, table_type FROM information_schema.tables WHERE table_catalog = 'platform'"
    )
    names = [name if schema == "main" else f"{schema}.{name}" for schema, name, _ in found]
    wanted = wanted or (names[0] if len(names) == 1 else "ratings")
    for short_name, (schema, name, kind) in zip(names, found, strict=True):
        if wanted.casefold() in (short_name.casefold(), f"{schema}.{name}".casefold()):
            return f"platform.{identifier(schema)}.{identifier(name)}", kind
    raise space.error(f"there is no table called {wanted!r}. Set `table` to one of: {listed(names) or '(none yet)'}.")
