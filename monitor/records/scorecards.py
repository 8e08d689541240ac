"""How one person did in one window. The next window reads this back as their past."""

from typing import Literal

from monitor.records.results import Interval, Record

ScorecardOutcome = Literal["unresolved", "recovered", "no alert", "not enough evidence"]


class ScorecardEntry(Record):
    """Severity and centrality are in points of the window's largest pool. Rates have Wilson intervals."""

    rater_id: str
    team: str | None = None
    pools: tuple[str, ...] = ()
    responses: int
    days: int = 0
    has_enough_evidence: bool
    unresolved: tuple[str, ...] = ()
    """The detectors whose `act` alerts still stood."""
    recovered: tuple[str, ...] = ()
    """The detectors whose `act` alerts were resolved."""
    about_groups: tuple[str, ...] = ()
    """Those of both kinds whose findings were about a group of writers."""
    retrainings: int = 0
    severity: Interval | None = None
    centrality: Interval | None = None
    discrimination: Interval | None = None
    partners_exact: Interval | None = None
    expert_exact: Interval | None = None
    median_seconds: float | None = None
    code_rate: float | None = None

    @property
    def outcome(self) -> ScorecardOutcome:
        if self.unresolved or self.recovered:
            return "unresolved" if self.unresolved else "recovered"
        return "no alert" if self.has_enough_evidence else "not enough evidence"


KEY_PREFIX = "id:"
"""A scorecard repeats each id after this, because a spreadsheet would save 007 as 7."""
