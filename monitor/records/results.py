"""What monitoring concludes, as it is stored, sent and shown. Times are UTC."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from monitor._util.arrays import Floats

Level = Literal["watch", "act"]
Z_95 = 1.96


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )


class Interval(Record):
    """A posterior mean with its 95% interval."""

    mean: float
    lower: float
    upper: float


def posterior_interval(draws: Floats) -> Interval:
    """Summarise draws, averaged over any further axis."""
    draws = draws.reshape(len(draws), -1).mean(axis=1)
    lower, upper = np.quantile(draws, [0.025, 0.975])
    return Interval(mean=draws.mean(), lower=lower, upper=upper)


class Example(Record):
    """A response to go through with the rater. Scores are means over the domains."""

    response_id: str
    pool: str = ""
    group: str | None
    score: float
    expected: float
    """What the response's other reads suggest."""


class Estimate(Interval):
    """One of a rater's model parameters, named and scaled as in `fit`.

    The parameters are `severity`, `centrality`, `drf_severity` and `drf_centrality` (with a group),
    `discrimination` and `discrimination_without_criterion` (with a domain), and `relative_threshold`
    (with a domain and a step, counted from 1).
    """

    parameter: str
    domain: str | None = None
    group: str | None = None
    step: int | None = None


class GroupGap(Record):
    """How a rater treats one group against the others, in score points. Positive is harsher, or more central."""

    attribute: str = "group"
    group: str
    responses: int
    severity: Interval
    centrality: Interval | None


class Curve(Record):
    """The score that a rater is expected to give one group, against the score a typical rater would give."""

    group: str | None
    typical: tuple[float, ...]
    expected: tuple[float, ...]


class RaterSummary(Record):
    """A rater in one pool. Severity and centrality are score points from the typical rater."""

    pool: str
    rater_id: str
    team: str | None = None
    is_automated: bool = False
    responses: int
    compared: int
    """Responses that another rater or the expert also scored."""
    status: Literal[
        "alert", "watch", "slightly off", "no problem found", "not enough evidence yet", "fit failed", "expert"
    ] = Field(alias="standing")
    severity: Interval | None = None
    centrality: Interval | None = None
    discrimination: Interval | None = None
    """The mean of d over the domains."""
    gaps: tuple[GroupGap, ...] = ()


def status_given(status: str, levels: Collection[Level]) -> str:
    """Return the status that follows from the levels of the rater's active alerts."""
    if levels:
        return "alert" if "act" in levels else "watch"
    return "dismissed" if status in ("alert", "watch") else status


class RaterFit(Record):
    """A rater's latest refit in full."""

    estimates: tuple[Estimate, ...]
    curves: tuple[Curve, ...]
    examples: tuple[Example, ...]


class TrendPoint(Record):
    """A rater at one refit. Severity and centrality are over their latest reads, in score points."""

    at: datetime
    responses: int
    severity: Interval | None
    centrality: Interval | None
    discrimination: Interval | None


class PoolSummary(Record):
    pool: str
    raters: int
    responses: int
    domains: tuple[str, ...]
    groups: tuple[str, ...]
    """Of the first attribute, which the pool's fit has effects for."""
    attributes: dict[str, tuple[str, ...]] = {}
    """Each attribute's groups, the reference first."""
    dealing: Literal["even", "uneven", "unknown"] = "unknown"
    """Whether each rater's responses have been found to be a fair sample of the queue."""
    unit: float = 1.0
    """The score points that default sizes are shares of."""
    scales: tuple[tuple[float, ...], ...]
    """Each domain's score points."""
    notes: tuple[str, ...]
    """What cannot be judged in this pool, and why."""
