"""What the daily report must meet."""

from typing import Annotated

from pydantic import Field, PositiveInt

from monitor.settings.base import Section, table
from monitor.settings.intake import Text

Share = Annotated[float, Field(ge=0, le=1)]


class Thresholds(Section):
    """What one comparison must meet. One that is left out is not checked."""

    min_exact: Share | None = None
    min_adjacent: Share | None = None
    min_kappa: Share | None = None
    max_standardised_mean_difference: float | None = Field(default=None, ge=0)
    """In either direction."""


class PoolThresholds(Section):
    partners: Thresholds = table()
    expert: Thresholds = table()
    calibration: Thresholds = table()
    automated: Thresholds = table()
    max_resolution_rate: Share | None = None


class DailyReportSettings(PoolThresholds):
    min_scores: PositiveInt = 10
    """A figure that rests on fewer neither passes nor fails."""
    pools: dict[Text, PoolThresholds] = table()

    def for_pool(self, pool: str | None) -> PoolThresholds:
        """Return the general thresholds, with those that the pool sets for itself in their place."""
        if pool not in self.pools:
            return self
        general, own = (each.model_dump(exclude_none=True) for each in (self, self.pools[pool]))
        merged = {name: general[name] | value if isinstance(value, dict) else value for name, value in own.items()}
        return PoolThresholds(**{"max_resolution_rate": self.max_resolution_rate} | merged)
