"""How much evidence an alert needs, and where the fits run."""

from typing import Literal

from pydantic import Field, PositiveFloat

from monitor.settings.base import Section, table


class DetectionSettings(Section):
    false_alarm_budget: float = Field(default=0.01, gt=0, le=0.5)
    """The chance that a sound rater gets any `act` alert in the window."""
    min_points: PositiveFloat = 0.15
    """The smallest change, or gap between groups, that is worth acting on."""
    standing_points: PositiveFloat = 0.25
    """How far from the standard a rater may always have been."""
    rule: Literal["sequential", "paper"] = "sequential"


class ClusterSettings(Section):
    address: str | None = None
    """A Dask scheduler that runs pool fits and `plan`'s simulations."""


class DetectionSections(Section):
    detection: DetectionSettings = table()
    cluster: ClusterSettings = table()
