"""The scoring platform's DuckDB file."""

from collections.abc import Iterator, Mapping

from monitor.api import Batch, DatabaseTable, LocalPath
from rater_monitor_plugins.sources.tables import TableSettings


class DatabaseSettings(TableSettings):
    path: LocalPath


class DatabaseSource:
    """Follows a table in the platform's DuckDB file, which is only read."""

    def __init__(self, settings: DatabaseSettings) -> None:
        self._settings = settings

    def poll(self, bookmarks: Mapping[str, str]) -> Iterator[Batch]:
        settings = self._settings
        yield Batch(str(settings.path), DatabaseTable(settings.path, settings.table, settings.query), is_whole=True)
        for holds, table in settings.side_tables.items():
            yield Batch(f"{settings.path} ({table})", DatabaseTable(settings.path, table), holds, is_whole=True)
