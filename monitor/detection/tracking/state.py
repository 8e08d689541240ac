"""What monitoring remembers of a rater or a pool, beyond the ratings. It is stored as JSON."""

from pydantic import BaseModel

from monitor.detection.evidence.timeline import Moment, Pattern
from monitor.records.results import Interval, Level


class Case(BaseModel):
    """An alert that stands."""

    detector: str
    subject: str = ""
    level: Level
    raised: int
    """The latest arrival when it was raised. Only later ones can resolve it."""
    pattern: Pattern | None = None
    domain: int | None = None
    series: str = ""
    """The name of the built-in series that the fault is in, if it is."""
    points: float = 0.0
    effect: float = 0.0
    """Its size, in score points and in the series' own units."""
    good_news: bool = False
    distrusts: bool = False
    """Whether reads since the onset are unfit to judge other raters by."""


class History(BaseModel):
    cases: list[Case] = []
    mended: list[tuple[Moment, Moment]] = []
    """From the start to the end of each fault that is over. These reads are no longer evidence."""

    def case(self, detector: str, subject: str = "") -> Case | None:
        return next((case for case in self.cases if (case.detector, case.subject) == (detector, subject)), None)

    def close(self, case: Case, end: Moment | None = None) -> None:
        """Drop a case; with `end`, also set aside the reads from its onset until then."""
        self.cases.remove(case)
        if end is not None and case.pattern is not None:
            self.mended.append((case.pattern.onset, end))

    @property
    def acting(self) -> list[Case]:
        return [case for case in self.cases if case.level == "act"]


class RaterState(History):
    refits: int = 0
    fitted_reads: int = 0
    """How many reads the rater had at their last refit."""
    problem: str | None = None
    """Why that refit failed its diagnostics."""
    pool_fit: int = 0
    """The number of the pool fit that `positions` belong with."""
    positions: dict[str, list[float]] = {}
    dispersion: float = 1.0
    discrimination: Interval | None = None
    criterion_gap: float | None = None
    checked: int = 0
    """How many of the reads in that refit had an expert's score beside them."""
