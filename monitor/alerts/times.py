"""Reads the times that people give."""

from datetime import UTC, datetime, tzinfo

from monitor.errors import MonitorError
from monitor.settings import Settings


def stated_zone(settings: Settings) -> tzinfo | None:
    """Return `time_zone` if the settings give one. To `datetime`, None means the machine's own zone."""
    return settings.detection.time_zone if "time_zone" in settings.detection.model_fields_set else None


def parse_time(text: str, zone: tzinfo | None) -> datetime:
    """Read an ISO 8601 time, which is in `zone` unless it states its own, and return it in UTC."""
    try:
        time = datetime.fromisoformat(text.strip())
        return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise MonitorError(f"{text!r} is not a time that can be used. Write it like '2027-03-09 14:00'.") from None
