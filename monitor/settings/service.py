"""Where the service keeps its state, and how often it works."""

from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from monitor.settings.base import LocalPath, Section, table


class StoreSettings(Section):
    path: LocalPath = Path("monitor.duckdb")


class ScheduleSettings(Section):
    poll_seconds: PositiveFloat = 5
    refit_every: PositiveInt = 25


class ServiceSections(Section):
    store: StoreSettings = table()
    schedule: ScheduleSettings = table()
