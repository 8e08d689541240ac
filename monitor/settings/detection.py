"""How much evidence an alert needs, and where the fits run."""

from zoneinfo import ZoneInfo

from pydantic import Field, PositiveFloat, PositiveInt

from monitor.records.results import Level
from monitor.settings.base import Section, table


class DetectionSettings(Section):
    false_alarm_budget: float = Field(default=0.01, gt=0, le=0.5)
    """The chance that a sound rater gets any `act` alert in the window."""
    min_points: PositiveFloat = 0.15
    """The smallest change, or gap between groups, that is worth acting on."""
    standing_points: PositiveFloat = 0.25
    """How far from the standard a rater may always have been."""
    expected_responses: PositiveInt = 600
    """About how many responses a rater scores in the window. The budget holds whatever it is."""
    time_zone: ZoneInfo = ZoneInfo("UTC")
    """The zone of the times in alerts' words."""


class DetectorSettings(Section):
    """What every detector's table may hold. A detector's own settings extend this."""

    enabled: bool = True
    share: PositiveFloat = 0.01
    """Its part of the false-alarm budget. If the enabled detectors' shares exceed one, all are scaled down."""
    level: Level = "act"
    """The highest level that its alerts may reach."""


class ClusterSettings(Section):
    address: str | None = None
    """A Dask scheduler that runs pool fits and `plan`'s simulations."""


class DetectionSections(Section):
    detection: DetectionSettings = table()
    cluster: ClusterSettings = table()
