"""How much evidence an alert needs, and where the fits run."""

from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import Field, FiniteFloat, PositiveFloat, PositiveInt, model_validator

from monitor.records.results import Level
from monitor.settings.alerting import ChannelName
from monitor.settings.base import Section, table


class DetectionSettings(Section):
    false_alarm_budget: float = Field(default=0.01, gt=0, le=0.5)
    """The chance that a sound rater gets any `act` alert in the window."""
    min_points: PositiveFloat | None = None
    """The smallest change, or gap between groups, that is worth acting on. By default it follows the scale."""
    standing_points: PositiveFloat | None = None
    """How far from the standard a rater may always have been. By default it follows the scale."""
    in_order: bool = False
    """Rows that arrive together without times are in the order in which they were scored."""
    expected_responses: PositiveInt = 600
    """About how many responses a rater scores in the window. The budget holds whatever it is."""
    time_zone: ZoneInfo = ZoneInfo("UTC")
    """The zone of the times in alerts' words."""

    def for_unit(self, unit: float) -> "PoolDetectionSettings":
        """Return these settings with the sizes that suit a scale whose unit is so many score points."""
        sizes = {"min_points": self.min_points or 0.15 * unit, "standing_points": self.standing_points or 0.25 * unit}
        given: dict[str, Any] = vars(self) | sizes
        return PoolDetectionSettings.model_construct(**given)


class PoolDetectionSettings(DetectionSettings):
    min_points: PositiveFloat
    standing_points: PositiveFloat


class DetectorSettings(Section):
    """What every detector's table may hold. A detector's own settings extend this."""

    enabled: bool = True
    share: PositiveFloat = 0.01
    """Its part of the false-alarm budget. If the enabled detectors' shares exceed one, all are scaled down."""
    level: Level = "act"
    """The highest level that its alerts may reach."""


class RereadSettings(Section):
    share: float = Field(gt=0, le=1)
    """The second reads that may be asked for, as a share of the first reads so far."""
    random_share: float = Field(default=0.3, ge=0.05, le=1)
    """The part of them that is drawn at random."""
    channel: ChannelName | None = None
    """Is sent the requests. Without one, the platform fetches them."""
    lapse_hours: float = Field(default=24, gt=0, le=366 * 24)
    """A request that has had no answer for so long is given up."""


class RescoringSettings(Section):
    count_requested: bool = False
    """The second reads that the monitor asked for enter final scores."""
    count_automated: bool = False
    """An automated score enters the final score even if a person has scored the response."""
    total_cut_score: FiniteFloat | None = None
    """The lowest passing sum of a candidate's final scores. It takes the place of the pools' cut scores."""
    responses_per_candidate: PositiveInt | None = None
    """How many scores make a whole total."""

    @model_validator(mode="after")
    def _whole_total(self) -> Self:
        if (self.total_cut_score is None) != (self.responses_per_candidate is None):
            raise ValueError("give both total_cut_score and responses_per_candidate")
        return self


class ClusterSettings(Section):
    address: str | None = None
    """A Dask scheduler that runs pool fits and `plan`'s simulations."""


class DetectionSections(Section):
    detection: DetectionSettings = table()
    rereads: RereadSettings | None = None
    rescoring: RescoringSettings = table()
    cluster: ClusterSettings = table()
