"""The built-in sources of ratings."""

from monitor.api import Register, hookimpl
from rater_monitor_plugins.sources.database import DatabaseSettings, DatabaseSource
from rater_monitor_plugins.sources.folder import FolderSettings, FolderSource


@hookimpl
def register_sources(register: Register) -> None:
    register("duckdb", DatabaseSource, DatabaseSettings)
    register("folder", FolderSource, FolderSettings)
