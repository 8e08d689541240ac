"""What a sequential test finds."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from monitor._util.arrays import Bools, Floats, Times
from monitor.detection.sequential.patterns import Pattern
from monitor.detection.sequential.series import Contrast, Series
from monitor.records.results import Z_95, Interval, Level


@dataclass(frozen=True, eq=False)
class Finding:
    """For severity, a positive size is harsher; for centrality, more central."""

    level: Level
    size: Interval
    """In score points."""
    since: datetime | None
    when: str
    """Such as "since about Tuesday 3 March 14:00 UTC"."""
    responses: int
    compared: int
    """How many responses the size rests on, and how many of those someone else also scored."""
    pattern: Pattern
    affected: Bools = field(repr=False)
    baseline: Bools | None = field(repr=False)
    """Which of the reads the fault bears on, and which it is measured against."""
    series: Series = field(repr=False)
    contrast: Contrast = field(repr=False)
    draws: Floats = field(repr=False)
    """Of the effect, in the series' own units. Only a finding that will be reported has more than the estimate."""
    domain: int | None = field(repr=False)
    is_measured: bool = field(repr=False)
    """Whether it rests on enough reads to be told."""
    doubt: str = ""
    """Why a finding with enough evidence is only a `watch`."""

    @property
    def group(self) -> str | None:
        return self.pattern.group

    @property
    def attribute(self) -> str | None:
        return self.pattern.attribute

    @property
    def pools(self) -> tuple[str, ...]:
        """The pools that it is clearly confined to, if any."""
        return self.pattern.pools

    @property
    def amount(self) -> str:
        """The size without its sign, such as "about 0.4 points"."""
        return f"about {self._points(self.size.mean)} points"

    @property
    def interval(self) -> str:
        """The 95% interval of `amount`, such as "(0.2 to 0.6)"."""
        lower, upper = sorted(np.sign(self.size.mean) * np.array([self.size.lower, self.size.upper]))
        return f"({'-' if lower < -0.05 else ''}{self._points(lower)} to {self._points(upper)})"

    def _points(self, value: float) -> str:
        return f"{abs(value):.{2 if self.size.upper - self.size.lower < 0.2 else 1}f}"


def interval_of(series: Series, contrast: Contrast, baseline: Bools | None = None) -> Interval:
    """Return a contrast's normal interval, in score points."""
    mean, lower, upper = series.points(contrast.estimate + np.array([0, -Z_95, Z_95]) * contrast.error, baseline)
    return Interval(mean=mean, lower=lower, upper=upper)


def describe_onset(rated_at: Times, onset: int, zone: ZoneInfo) -> tuple[datetime | None, str]:
    """Return when the read at `onset` was made, and the same in words."""
    time: datetime | None = rated_at[onset].item()
    since = time and time.replace(tzinfo=UTC)
    if onset == 0:
        return since, "from the start"
    if since is None:
        return None, f"since about read number {onset + 1}"
    local = since.astimezone(zone)
    return since, f"since about {local:%A} {local.day} {local:%B %H:00 %Z}"
