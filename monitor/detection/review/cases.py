"""What monitoring remembers of a subject, beyond the ratings. It is stored as JSON."""

from collections.abc import Collection

from pydantic import AliasChoices, BaseModel, Field

from monitor.detection.review.detectors import Identity, Look, identity
from monitor.detection.sequential.patterns import Pattern
from monitor.ratings.timeline import Moment
from monitor.records.results import Level


class Case(BaseModel):
    """An active alert."""

    detector: str
    subject: str = ""
    level: Level
    raised: int
    """The latest arrival when it was raised. Only later ones can resolve it."""
    pattern: Pattern | None = None
    domain: int | None = None
    points: float = 0.0
    """Its size in score points."""
    effects: list[float] = []
    """Equally likely values of its size, in the series' own units."""
    responses: int = 0
    rereads: int = 0
    """How many it rested on when it was last reported, and how many second reads had been asked for."""
    good_news: bool = False
    wrong_key: bool = False
    is_sign: bool = False
    """It is a change that says nothing of the scores by itself, such as one of pace."""
    retrained: int | None = None
    """The latest arrival when the rater was retrained. Later work is not for rescoring."""

    @property
    def identity(self) -> Identity:
        return identity(self.detector, self.subject, self.pattern)

    def is_in(self, pools: Collection[str]) -> bool:
        """Whether it bears on any of these pools. None at all stands for every pool."""
        return not (pools and self.pattern and self.pattern.pools) or not set(pools).isdisjoint(self.pattern.pools)

    def look_in(self, looks: list[Look]) -> Look | None:
        """Return the look that found this, or else its detector's last."""
        own = [each for each in looks if each.detector.name == self.detector]
        return next((each for each in own if each.alert and each.identity == self.identity), own[-1] if own else None)


class History(BaseModel):
    cases: list[Case] = []
    ended_faults: list[tuple[Moment, Moment]] = Field([], validation_alias=AliasChoices("ended_faults", "mended"))
    """From the start to the end of each fault that is over. These reads are no longer evidence."""
    points_of: str | None = None
    """The pool whose score points the cases' sizes are in. It stays the same while there are any."""

    def case(self, look: Look) -> Case | None:
        return next((case for case in self.cases if case.identity == look.identity), None)

    def is_news(self, look: Look) -> bool:
        case = self.case(look)
        return look.level is not None and (case is None or (case.level, look.level) == ("watch", "act"))

    def close(self, case: Case, end: Moment | None = None) -> None:
        """Drop a case; with `end`, also set aside the reads from its onset until then."""
        self.cases.remove(case)
        if end is not None and case.pattern is not None:
            self.ended_faults.append((case.pattern.onset, end))

    @property
    def signs(self) -> list[Moment]:
        return [case.pattern.onset for case in self.cases if case.is_sign and case.pattern]

    @property
    def acting(self) -> list[Case]:
        return [case for case in self.cases if case.level == "act"]
