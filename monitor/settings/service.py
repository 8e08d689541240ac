"""Where the service keeps its state, and how often it works."""

from pathlib import Path
from typing import Literal

from pydantic import Field, HttpUrl, NonNegativeFloat, PositiveInt, Secret

from monitor.settings.base import LocalPath, Section, table

DAY = 24 * 60 * 60


class StoreSettings(Section):
    path: LocalPath = Path("monitor.duckdb")


class ScheduleSettings(Section):
    poll_seconds: float = Field(default=5, ge=0.01, le=DAY)
    refit_every: PositiveInt = 25


class HealthSettings(Section):
    stale_minutes: NonNegativeFloat = 60
    """How long the source may bring nothing new before the alarm. 0 turns it off."""
    unreadable_seconds: NonNegativeFloat = 120
    """How long the source may stay locked or out of reach before the alarm."""
    poll_timeout_seconds: float = Field(default=120, gt=0, le=DAY)
    """How long a poll may take before it is given up and made afresh, with twice as long allowed."""
    stuck_seconds: float = Field(default=1800, gt=0, le=DAY)
    """How long one run of any job, such as a round of refits, may take before the alarm."""
    min_free_megabytes: NonNegativeFloat = 200
    """How little room may be left on the store's disk before the alarm."""
    heartbeat_url: Secret[HttpUrl] | None = None
    """Fetched while the service is healthy, so that something else can notice when it is not."""
    heartbeat_seconds: float = Field(default=60, ge=0.01, le=DAY)


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"


class ServiceSections(Section):
    store: StoreSettings = table()
    schedule: ScheduleSettings = table()
    health: HealthSettings = table()
    logs: LogSettings = table()
