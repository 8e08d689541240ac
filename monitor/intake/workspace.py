"""The scratch database in which one table of ratings is read and checked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from pydantic_core import to_json

from monitor._util.sql import literal
from monitor.errors import IntakeError
from monitor.settings.intake import IntakeSettings

MACROS = r"""
CREATE MACRO tidy(cell) AS CASE
    WHEN strlen(cell) != length(cell) OR cell < '!'
        OR suffix(cell, ' ') OR suffix(cell, chr(9)) OR suffix(cell, chr(10))
    THEN nfc_normalize(regexp_replace(cell, '^[\s\pZ\x{200B}\x{FEFF}]+|[\s\pZ\x{200B}\x{FEFF}]+$', '', 'g'))
    ELSE coalesce(cell, '') END;
"""


@dataclass(frozen=True)
class RawTable:
    """A table as it was found."""

    header: list[str]
    relation: str
    """A relation with columns `row` (as a spreadsheet would number it), `flaw`, and `c0`, `c1` and so on."""
    types: list[str]
    is_borrowed: bool = False
    """The rows lie outside the workspace."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The header of each field, where the format itself tells."""


@dataclass(frozen=True)
class Workspace:
    name: str
    """Of what is being read, for messages."""
    db: duckdb.DuckDBPyConnection
    folder: Path

    def all(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self.db.execute(sql, parameters).fetchall()

    def one(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        return self.all(sql, parameters)[0][0]

    def create(self, name: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> None:
        """Make a small table from Python's values; `columns` gives each column's type."""
        records = to_json([dict(zip(columns, row, strict=True)) for row in rows]).decode()
        shape = literal(to_json([columns]).decode())
        self.db.execute(f"CREATE TABLE {name} AS SELECT unnest(from_json(?, {shape}), recursive := true)", [records])

    def link(self, path: Path) -> Path:
        """Return another name for a file. DuckDB would take `[` or `*` in its own for a pattern."""
        link = self.folder / "file"
        link.unlink(missing_ok=True)
        link.symlink_to(path.absolute())
        return link

    def error(self, problem: str) -> IntakeError:
        return IntakeError(f"{self.name}: {problem}")


@contextmanager
def workspace(name: str) -> Iterator[Workspace]:
    """Lend a workspace. Failures to read come out of it as IntakeError."""
    try:
        with TemporaryDirectory(prefix="rater-monitor-") as folder:
            config: dict[str, Any] = {
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": f"{folder}/spill",
            }
            with duckdb.connect(config=config) as db:
                db.execute(f"SET enable_progress_bar = false; SET TimeZone = 'UTC'; {MACROS}")
                yield Workspace(name, db, Path(folder))
    except OSError as error:
        raise UnreachableError(f"{name} cannot be read: {error.strerror or error}") from error
    except duckdb.Error as error:
        problem = (
            UnreachableError if isinstance(error, duckdb.IOException | duckdb.OutOfMemoryException) else IntakeError
        )
        raise problem(f"{name} cannot be read: {str(error).splitlines()[0]}") from error


def check_size(name: object, size: int, settings: IntakeSettings) -> None:
    if size > settings.max_file_mb * 1e6:
        raise IntakeError(
            f"{name} holds {size / 1e6:,.0f} MB, and the limit is {settings.max_file_mb:g} MB. "
            "Split it, leave out the columns that are not needed, or raise intake.max_file_mb."
        )


class MissingColumnError(IntakeError):
    """The header lacks a column that is required, or that the settings name."""


class UnreachableError(IntakeError):
    """The fault lies with the system and not with the rows, so trying again may work."""
