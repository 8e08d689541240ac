"""Reads another program's DuckDB file without getting in its way.

DuckDB lets nobody write to a file while it is open for reading, so we read a private copy, made while the file is at
rest. Only a file that is too large to copy is read where it lies.
"""

import os
import shutil
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import duckdb

from monitor._util.phrases import listed
from monitor._util.sql import identifier, literal
from monitor.intake.workspace import Workspace
from monitor.records.batches import DatabaseTable, SourceLockedError
from monitor.storage.store import log_of

HEADERS = struct.Struct("<Q4096xQ4088xQ")
"""A DuckDB file starts with three 4 KiB headers, each led by its checksum. The last two count checkpoints in turn."""
LARGEST_COPY = 256_000_000
PATIENCE_SECONDS = 1.0
"""How long to wait for a gap between the platform's writes."""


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


def copy_at_rest(path: Path, copy: Path) -> None:
    """Copy a database at a moment when no writer has it open."""
    for _ in _attempts(path):
        before = state_of(path)
        if _is_open_for_writing(path):
            continue
        shutil.copyfile(path, copy)
        try:
            shutil.copyfile(log_of(path.resolve()), log_of(copy))
        except FileNotFoundError:
            log_of(copy).unlink(missing_ok=True)
        if not _is_open_for_writing(path) and state_of(path) == before:
            return


@contextmanager
def attached(space: Workspace, source: DatabaseTable) -> Iterator[str]:
    """Yield a relation with the rows of the table or query."""
    path = source.path
    if path.stat().st_size <= LARGEST_COPY:
        path = space.folder / "platform.duckdb"
        copy_at_rest(source.path, path)
    for _ in _attempts(source.path):
        try:
            space.db.execute(f"ATTACH {literal(path)} AS platform (TYPE duckdb, READ_ONLY)")
            break
        except duckdb.IOException as error:
            if "Could not set lock" not in str(error):
                raise
    if path != source.path:
        path.unlink()  # so that no copy of the platform's data outlives us if we are killed
        log_of(path).unlink(missing_ok=True)
    space.db.execute("SET search_path = 'memory.main,platform.main'")
    yield f"({_select(space, source)}\n)"
    space.db.execute("RESET search_path; DETACH platform")


def _select(space: Workspace, source: DatabaseTable) -> str:
    if source.query:
        statements = space.db.extract_statements(source.query)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise space.error("the query should be one SELECT statement.")
        return source.query.strip().rstrip(";")
    found = space.all("SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = 'platform'")
    tables = {name if schema == "main" else f"{schema}.{name}": (schema, name) for schema, name in found}
    wanted = source.table or (next(iter(tables)) if len(tables) == 1 else "ratings")
    for name, parts in tables.items():
        if wanted.casefold() in (name.casefold(), ".".join(parts).casefold()):
            return f"FROM platform.{'.'.join(map(identifier, parts))}"
    raise space.error(f"there is no table called {wanted!r}. Set `table` to one of: {listed(tables) or '(none yet)'}.")


def _is_open_for_writing(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False


def _attempts(path: Path) -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(0.005)
    raise SourceLockedError(
        f"{path} is locked by the program that writes to it. DuckDB can be read only between writes, so a platform "
        "that never closes its file should export to a drop folder instead."
    )
