"""What detection hands over to be turned into alerts. Times are UTC."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from monitor.records.results import Example, Interval, Level, Record


def published_pools(pools: Sequence[str]) -> dict[str, Any]:
    """Return `pool` and `pools` as users see them. Ratings without pools are in the pool "", which is not shown."""
    return {"pool": pools[0] or None if len(pools) == 1 else None, "pools": list(pools) if any(pools) else []}


class ConcernKey(Record):
    """The identity of a concern. Reports with the same key belong to the same alert, until a verdict ends it."""

    about: Literal["person", "team", "pool", "check_paper"]
    name: str
    """The rater's id, the team or the pool. For a check paper, it is the pool."""
    detector: str
    subject: str = ""
    """A check paper's response id, or whatever else a detector tells its alerts apart by."""
    attribute: str | None = None
    group: str | None = None

    @property
    def rater_id(self) -> str | None:
        return self.name if self.about == "person" else None


class Concern(Record):
    """What a detector has found. It is reported again as the evidence grows."""

    key: ConcernKey
    pools: tuple[str, ...]
    """The pools that it covers, which may change from one report to the next."""
    team: str | None = None
    is_automated: bool = False
    level: Level
    message: str
    """What is wrong, how large it is, since when, and on how much evidence."""
    advice: str
    size: Interval | None = None
    """In score points."""
    since: datetime | None = None
    responses: int = 0
    domains: tuple[str, ...] = ()
    examples: tuple[Example, ...] = ()
    about_fairness: bool = False
    good_news: bool = False
    fit_id: str = ""

    def published(self) -> dict[str, Any]:
        """Return the flat JSON that commands, channels and the dashboard give to users."""
        identity = {"rater_id": self.key.rater_id} | self.key.model_dump(exclude={"name"})
        return published_pools(self.pools) | identity | self.model_dump(mode="json", exclude={"key", "pools"})


class Verdict(Record):
    """The end of a concern.

    `resolved` means that fresh reads show the problem to have gone. `withdrawn` means that the evidence no longer
    stands, because ratings were corrected or another cause explains it.
    """

    key: ConcernKey
    outcome: Literal["resolved", "withdrawn"]
    message: str
    fit_id: str = ""


class Probation(Record):
    """A retrained person, who is judged on ratings that arrive later than number `after_arrival`."""

    rater_id: str
    pools: tuple[str, ...] = ()
    """The pools whose reads count; empty for all."""
    started_at: datetime
    after_arrival: int
    rated_after: datetime | None = None
    """When given, ratings made before this time do not count, however late they arrive."""

    def covers(self, pool: str) -> bool:
        return not self.pools or pool in self.pools


class ProbationVerdict(Record):
    rater_id: str
    outcome: Literal["recovered", "not_recovered", "too_early"]
    message: str
    fit_id: str = ""


class Rescore(Record):
    """A response scored since a fault began. Scores are means over the domains."""

    pool: str
    response_id: str
    rated_at: datetime | None
    group: str | None
    score: float
    score_without_fault: float
    chance: float
    """That the fault changed a score."""


@dataclass
class Conclusions:
    """Everything that one pass over new ratings has concluded."""

    concerns: list[Concern] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    probation_verdicts: list[ProbationVerdict] = field(default_factory=list)
    rescore_lists: dict[ConcernKey, list[dict[str, Any]]] = field(default_factory=dict)
    """Rows with the fields of `Rescore`. They are plain dicts because a pass may make thousands."""

    def __bool__(self) -> bool:
        return any(vars(self).values())
