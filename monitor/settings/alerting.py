"""Who hears about an alert, and what follows from it."""

from collections.abc import Iterable
from datetime import time
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitor.records.results import Level
from monitor.settings.base import Section, table

LONGEST_MINUTES = 366 * 24 * 60


def _must_be_among(name: str, known: Iterable[str], what: str) -> str:
    if name not in known:
        raise ValueError(f"there is no {what} called {name!r}; choose from: {', '.join(known) or 'none yet'}")
    return name


def _known_channel(name: str, info: ValidationInfo) -> str:
    channels: list[str] | None = (info.context or {}).get("channel_names")
    return name if channels is None else _must_be_among(name, channels, "channel")


def _known_detector(name: str, info: ValidationInfo) -> str:
    plugins = (info.context or {}).get("plugins")
    return name if plugins is None else _must_be_among(name, plugins.of("detector"), "detector")


def _not_empty(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("name at least one")
    return names


_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
ChannelName = Annotated[str, AfterValidator(_known_channel)]
Channels = Annotated[tuple[ChannelName, ...], _ONE_OR_MORE]
Detectors = Annotated[tuple[Annotated[str, AfterValidator(_known_detector)], ...], _ONE_OR_MORE]
Names = Annotated[tuple[str, ...], _ONE_OR_MORE]


class Route(Section):
    """Sends to `channels` the alerts that meet every condition given."""

    channels: Annotated[Channels, AfterValidator(_not_empty)]
    detectors: Detectors = ()
    levels: Annotated[tuple[Level, ...], _ONE_OR_MORE] = ()
    pools: Names = ()
    teams: Names = ()


class AlertingSettings(Section):
    default_channels: Channels = ()
    """Where an alert that no route matches goes; every channel if none is named."""
    fairness_channels: Channels = ()
    """If any are named, fairness alerts go to these and no others."""
    trouble_channels: Channels = ()
    """Where the monitor's own alarms go; every channel if none is named."""
    remind_after_minutes: float | None = Field(default=None, gt=0, le=LONGEST_MINUTES)
    send_timeout_seconds: float = Field(default=30, gt=0, le=600)
    """How long a channel may take over one message before the attempt counts as failed."""


class DigestSettings(Section):
    enabled: bool = True
    at: time = time(17)
    time_zone: ZoneInfo | None = None
    """If none is named, the one under `[detection]`, or else the machine's own."""
    channels: Channels = ()
    """Every channel but those for retraining and second reads if none is named."""

    @field_validator("at", mode="before")
    @classmethod
    def _is_a_time_of_day(cls, at: object) -> object:
        if isinstance(at, int | float):  # pydantic would read it as seconds after midnight
            raise ValueError('give a time of day, such as "17:00"')
        return at.strip().zfill(5) if isinstance(at, str) else at


class RetrainingSettings(Section):
    detectors: Annotated[Detectors, AfterValidator(_not_empty)]
    level: Level = "act"
    channel: ChannelName | None = None
    max_holds_per_hour: PositiveInt | None = None
    """People, over all pools; a quarter of the raters if not given."""
    trial: bool = False
    """Report who would be held, and hold nobody."""


class AlertingSections(Section):
    alerting: AlertingSettings = table()
    routes: tuple[Route, ...] = ()
    digest: DigestSettings = table()
    retraining: RetrainingSettings | None = None

    @field_validator("routes", mode="before")
    @classmethod
    def _is_a_list(cls, routes: object) -> object:
        if isinstance(routes, dict):
            raise ValueError("start each route with [[routes]], in double brackets")
        return routes

    @model_validator(mode="before")
    @classmethod
    def _note_channel_names(cls, sections: Any, info: ValidationInfo) -> Any:
        """Let each key that names a channel check it, so that the error is reported with the rest, under that key."""
        if info.context is not None and isinstance(sections, dict):
            info.context["channel_names"] = list(sections.get("channels", ()))
        return sections
