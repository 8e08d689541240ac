"""The scoring platform's DuckDB file."""

from collections.abc import Iterator, Mapping
from typing import Self

from pydantic import model_validator

from monitor.api import Batch, DatabaseTable, Holds, LocalPath, Section


class DatabaseSettings(Section):
    path: LocalPath
    table: str | None = None
    query: str | None = None
    expert_table: str | None = None
    groups_table: str | None = None

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if self.table and self.query:
            raise ValueError("give table or query, not both")
        return self


class DatabaseSource:
    """Follows a table in the platform's DuckDB file, which is only read."""

    def __init__(self, settings: DatabaseSettings) -> None:
        self._settings = settings

    def poll(self, bookmarks: Mapping[str, str]) -> Iterator[Batch]:
        settings = self._settings
        yield Batch(str(settings.path), DatabaseTable(settings.path, settings.table, settings.query), is_whole=True)
        side_tables: dict[Holds, str | None] = {"expert": settings.expert_table, "groups": settings.groups_table}
        for holds, table in side_tables.items():
            if table:
                yield Batch(f"{settings.path} ({table})", DatabaseTable(settings.path, table), holds, is_whole=True)
