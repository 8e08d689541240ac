"""The scoring platform's SQL database. SQLAlchemy is slow to import, so that waits until this source is chosen."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import SecretStr, ValidationInfo, field_validator

from monitor.api import Batch, Holds
from rater_monitor_plugins.sources.tables import TableSettings


class SqlSettings(TableSettings):
    url: SecretStr

    @field_validator("url")
    @classmethod
    def _usable_url(cls, url: SecretStr, info: ValidationInfo) -> SecretStr:
        from rater_monitor_plugins.sources.sql_server import complete_url

        return SecretStr(complete_url(url.get_secret_value(), (info.context or {}).get("folder", Path.cwd())))


class SqlSource:
    """Follows a table or a query in PostgreSQL, or another database that SQLAlchemy reaches, and only reads it."""

    def __init__(self, settings: SqlSettings) -> None:
        from rater_monitor_plugins.sources.sql_mirror import Mirror
        from rater_monitor_plugins.sources.sql_server import Server

        self._server = server = Server(settings.url.get_secret_value())
        table = settings.table or "ratings"
        ratings = Mirror.of_query(server, settings.query) if settings.query else Mirror.of_table(server, table)
        self._mirrors: dict[Holds, Mirror] = {"ratings": ratings}
        self._mirrors |= {holds: Mirror.of_table(server, name) for holds, name in settings.side_tables.items()}

    def poll(self, bookmarks: Mapping[str, str]) -> Iterator[Batch]:
        with self._server.connect() as connection:
            for holds, mirror in self._mirrors.items():
                with mirror.offered(connection) as rows:
                    yield Batch(mirror.name, rows, holds, is_whole=True)
