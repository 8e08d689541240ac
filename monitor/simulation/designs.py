"""How a simulated window is run, and what goes wrong in it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from string import ascii_uppercase
from typing import Literal

FaultKind = Literal[
    "severity_drift",
    "centrality_drift",
    "discrimination_drop",
    "drf_severity",
    "drf_centrality",
    "time_of_day",
    "halo",
    "code_rate",
    "pace",
    "team_drift",
    "pool_drift",
    "pool_bias",
]
Trigger = Literal["random", "borderline", "extreme"]


@dataclass(frozen=True)
class Fault:
    """Something wrong with a rater, a team, the automated scorer or everyone. Its kind is its detector's name."""

    kind: FaultKind
    points: float = 0.5
    """The shift, the gap between curves or the added error, on a scale with the design's `categories`.

    Three kinds take a share: `halo` of the differences between domains, `code_rate` of the reads, `pace` of the time.
    """
    onset: float = 0.5
    """When it starts, as a share of the window."""
    end: float = math.inf
    attribute: str | None = None
    """Of a fault against one group; the design's first unless given."""
    group: str | None = None
    """The attribute's last unless given."""
    pool: str | None = None
    """The only pool that it affects."""
    automated: bool = False
    """It is the automated scorer's."""
    spares_checks: bool = False
    """The rater knows the check papers, and scores them as before."""

    @property
    def is_about_a_group(self) -> bool:
        return self.kind in ("drf_severity", "drf_centrality", "pool_bias")

    @property
    def is_personal(self) -> bool:
        return not self.automated and self.kind not in ("team_drift", "pool_drift", "pool_bias")


@dataclass(frozen=True)
class PoolDesign:
    name: str
    scale: tuple[int, int] | None = None
    """The lowest and highest score; 1 to the design's `categories` unless given."""
    difficulty: float = 0.0


@dataclass(frozen=True)
class AttributeDesign:
    name: str
    shares: Mapping[str, float]
    """Of the writers, by group."""
    advantages: Mapping[str, float] = field(default_factory=dict)
    """How much abler a group really is. This is not bias."""
    clustering: float = 0.0
    """The share of a school's writers who take one group together."""


@dataclass(frozen=True)
class Design:
    """How a window is run. The defaults are the papers' design: one pool, in which everything is read twice.

    Faults of people go to the raters in order, and faults of teams to the last teams. Differences in ability and
    difficulty are in points of a five-point scale.
    """

    raters: int = 20
    per_rater: int = 400
    double: float = 1.0
    """The share of responses that a second rater reads."""
    checked: float = 0.1
    """The share of responses that the expert scores."""
    common_checks: float = 0.0
    """The share of each rater's reads that are check papers, the same for everyone."""
    domains: int = 4
    categories: int = 5
    group_shares: tuple[float, ...] = (0.5, 0.5)
    school_sd: float = 0.0
    """Above zero, schools differ this much in ability and in the gap between the first attribute's groups."""
    ability_trend: float = 0.0
    """How many points abler the last responses are than the first."""
    faults: tuple[Fault, ...] = ()
    start: datetime = datetime(2026, 3, 2, 8)
    length: timedelta = timedelta(days=10)
    late_error: float = 1.0
    """How many times as large everyone's error is on the second half of the responses, which are harder to score."""
    pools: tuple[PoolDesign, ...] = (PoolDesign(""),)
    """Each rater is put on one of them at random for each half day."""
    attributes: tuple[AttributeDesign, ...] = ()
    """In place of `group_shares`."""
    dealing: Literal["schools", "queue"] = "schools"
    """Where schools differ, each goes whole to one rater, or they pass in turn through a queue that all share."""
    schools_per_rater: int = 3
    weaker_papers: int = 0
    """How many sound raters are dealt weaker papers from midway."""
    trigger: Trigger = "random"
    """Which responses get the second reads: any, or those with first scores nearest the middle or the ends."""
    seeded: bool = False
    """Check papers are keyed beforehand, have no writer, and reach each rater at a different time."""
    team_size: int = 0
    predictor: float = 0.0
    """The correlation of a multiple-choice score with the quality of the response."""
    engine_error: float = 0.0
    """Above zero, an automated scorer reads every response, with this many times a rater's error."""
    seconds: float = 0.0
    """How long a typical read takes."""
    codes: float = 0.0
    """The share of responses that deserve a condition code."""
    candidates: bool = False
    """Each writer has a response in every pool."""
    hours_a_day: float = 24.0

    def __post_init__(self) -> None:
        for fault in self.faults:
            if fault.is_about_a_group:
                self.affected_group(fault)
            if fault.pool not in (None, *(pool.name for pool in self.pools)):
                raise ValueError(f"The design has no pool {fault.pool!r}.")
            needs = {"team_size": fault.kind == "team_drift", "seconds": fault.kind == "pace"}
            for name, needed in (needs | {"engine_error": fault.automated}).items():
                if needed and not getattr(self, name):
                    raise ValueError(f"This {fault.kind} fault needs a design with `{name}`.")

    @property
    def all_attributes(self) -> tuple[AttributeDesign, ...]:
        names = ascii_uppercase[: len(self.group_shares)] if len(self.group_shares) > 1 else [""]
        advantages = {name: 0.2 * number for number, name in enumerate(names)}
        return self.attributes or (
            AttributeDesign("group", dict(zip(names, self.group_shares, strict=True)), advantages),
        )

    @property
    def days(self) -> float:
        return self.length / timedelta(days=1)

    def affected_group(self, fault: Fault) -> tuple[str, str]:
        """Return the attribute and the group that a fault is against."""
        for attribute in self.all_attributes:
            if fault.attribute in (None, attribute.name) and fault.group in (None, *attribute.shares):
                return attribute.name, fault.group or list(attribute.shares)[-1]
        raise ValueError(f"The design has no group {fault.group!r} of the attribute {fault.attribute!r}.")


PROGRAMME = Design(
    raters=48,
    per_rater=900,
    double=0.1,
    checked=0.0,
    common_checks=0.05,
    seeded=True,
    domains=2,
    categories=6,
    pools=(PoolDesign("letter", difficulty=-0.15), PoolDesign("report", difficulty=0.2), PoolDesign("story")),
    attributes=(
        AttributeDesign("language", {"fluent": 0.7, "learner": 0.3}, {"fluent": 0.15, "learner": -0.35}, 0.3),
        AttributeDesign("gender", {"female": 0.5, "male": 0.5}, {"female": 0.08, "male": -0.08}),
        AttributeDesign("region", {"east": 0.45, "north": 0.35, "west": 0.2}, {"north": 0.1, "west": -0.15}, 0.5),
    ),
    school_sd=0.25,
    dealing="queue",
    schools_per_rater=16,
    ability_trend=0.3,
    team_size=6,
    seconds=120,
    codes=0.01,
    hours_a_day=8,
)
"""A testing programme: raters in teams move between three prompts, and most responses are read once."""
