"""What a source supplies."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from monitor.errors import IntakeError

Holds = Literal["ratings", "expert", "groups"]


class SourceLockedError(IntakeError):
    """The platform is using its data just now. The next poll tries again."""


@dataclass(frozen=True)
class DatabaseTable:
    """A table in a DuckDB file, or the result of a query on that file."""

    path: Path
    table: str | None = None
    query: str | None = None


@dataclass(frozen=True)
class RemoteTable:
    """A table that is costly to fetch, so the monitor asks for only the columns that it uses."""

    types: Mapping[str, str]
    """The name of each column's type at the source, by the column's name."""
    length: int
    """Its number of rows."""
    fetch: Callable[[list[str]], Any]
    """Given some columns' names, returns a data frame of just those, in that order, as text."""


@dataclass(frozen=True)
class Batch:
    """Rows that are taken in whole or not at all. The monitor maps their columns and checks them."""

    name: str
    """Where the rows came from. It is shown with any that are rejected, and tells whole batches apart."""
    rows: Path | DatabaseTable | RemoteTable | Iterable[Mapping[str, Any]] | Any
    """A file in any format that `ingest` reads, a dictionary for each row, or a data frame."""
    holds: Holds = "ratings"
    is_whole: bool = False
    """These are all the rows there are, so one that was here last time and is now gone has been deleted."""
    bookmark: str | None = None
    """Is saved with the rows, and handed back at later polls."""
    is_late: bool = False
    """It was written before a batch that has been taken, so by merely repeating old scores it undoes no correction."""


class Source(Protocol):
    """Built from its settings when the service starts, and again when they are reloaded."""

    def poll(self, bookmarks: Mapping[str, str]) -> Iterable[Batch]:
        """Yield what is new. `bookmarks` gives, by name, the bookmark of the last batch that was stored."""
