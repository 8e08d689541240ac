"""The built-in sources of ratings."""

from monitor.api import Register, hookimpl
from rater_monitor_plugins.sources.database import DatabaseSettings, DatabaseSource
from rater_monitor_plugins.sources.folder import FolderSettings, FolderSource
from rater_monitor_plugins.sources.sql import SqlSettings, SqlSource


@hookimpl
def register_sources(register: Register) -> None:
    register("duckdb", DatabaseSource, DatabaseSettings)
    register("sql", SqlSource, SqlSettings)
    register("folder", FolderSource, FolderSettings)
