"""Finds the times that do not show which of two scores came first, because the clocks went back."""

from datetime import UTC, datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones


@lru_cache(maxsize=10_000)
def is_repeated(moment: datetime) -> bool:
    """Return whether a stored time lies in an hour that the clocks of some zone showed twice.

    It may be a local time that was taken for UTC, or one that was converted to UTC with the wrong offset of the two.
    """
    return any(
        _is_shown_twice(moment.replace(tzinfo=zone)) or _is_shown_twice(moment.replace(tzinfo=UTC).astimezone(zone))
        for zone in _zones()
    )


def _is_shown_twice(local: datetime) -> bool:
    return local.replace(fold=0).timestamp() < local.replace(fold=1).timestamp()


@cache
def _zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]
