"""One person's status over all their pools."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel, Field

from monitor.records.results import GroupGap, Interval, PoolSummary, RaterSummary

STATUSES = (
    "alert", "watch", "fit failed", "dismissed", "slightly off", "no problem found", "not enough evidence yet",
    "nothing to report", "expert",
)  # fmt: skip
"""A person has the first of these that they have in any pool."""


class ShownRater(RaterSummary):
    """A rater in one pool, whose status follows the alerts as people have left them."""

    status: str = Field(alias="standing")  # type: ignore[assignment]
    detectors: tuple[str, ...]
    """Those with an active alert."""


class Placement(NamedTuple):
    """What a list of everyone needs of a rater in one pool. The rest is slow to parse, and so waits until asked for."""

    is_automated: bool
    responses: int
    status: str
    detectors: tuple[str, ...]
    shows_gaps: bool
    summary: str
    """The `RaterSummary` as it is stored."""

    def in_full(self) -> ShownRater:
        fields = vars(RaterSummary.model_validate_json(self.summary))
        fields = fields | {"status": self.status, "detectors": self.detectors}
        return ShownRater(**fields if self.shows_gaps else fields | {"gaps": ()})


class _Estimates(BaseModel):
    """The part of a summary that people are sorted by."""

    severity: Interval | None = None
    centrality: Interval | None = None
    discrimination: Interval | None = None


@dataclass(frozen=True)
class Person:
    """A rater, or an automated scorer, with their estimates combined over their pools."""

    rater_id: str
    team: str | None
    pools: dict[str, Placement]
    units: Mapping[str, float]
    """What one score point of each pool is worth in the combined estimates."""

    @cached_property
    def by_pool(self) -> dict[str, ShownRater]:
        return {pool: placement.in_full() for pool, placement in self.pools.items()}

    @cached_property
    def status(self) -> str:
        return min((rater.status for rater in self.pools.values()), key=STATUSES.index)

    @property
    def is_automated(self) -> bool:
        return any(rater.is_automated for rater in self.pools.values())

    @property
    def is_rater(self) -> bool:
        """Neither the expert nor an automated scorer."""
        return not self.is_automated and self.status != "expert"

    @property
    def responses(self) -> int:
        return sum(rater.responses for rater in self.pools.values())

    @property
    def compared(self) -> int:
        return sum(rater.compared for rater in self.by_pool.values())

    @cached_property
    def severity(self) -> Interval | None:
        return combined((rater.severity, self.units.get(pool, 1)) for pool, rater in self._estimates.items())

    @cached_property
    def centrality(self) -> Interval | None:
        return combined((rater.centrality, self.units.get(pool, 1)) for pool, rater in self._estimates.items())

    @cached_property
    def discrimination(self) -> Interval | None:
        return combined((rater.discrimination, 1) for rater in self._estimates.values())

    @cached_property
    def gaps(self) -> list[GroupGap]:
        by_group: defaultdict[object, list[tuple[GroupGap, float]]] = defaultdict(list)
        for pool, rater in self.by_pool.items():
            for gap in rater.gaps:
                by_group[gap.attribute, gap.group].append((gap, self.units.get(pool, 1)))
        return [
            gaps[0][0].model_copy(
                update={
                    "responses": sum(gap.responses for gap, _ in gaps),
                    "severity": combined((gap.severity, unit) for gap, unit in gaps),
                    "centrality": combined((gap.centrality, unit) for gap, unit in gaps),
                }
            )
            for gaps in by_group.values()
        ]

    @cached_property
    def _estimates(self) -> dict[str, _Estimates]:
        return {pool: _Estimates.model_validate_json(placement.summary) for pool, placement in self.pools.items()}


def combined(estimates: Iterable[tuple[Interval | None, float]]) -> Interval | None:
    """Return the precision-weighted mean of independent estimates, each first multiplied by its unit."""
    known = [(each, unit, max(unit * (each.upper - each.lower), 1e-6) ** -2) for each, unit in estimates if each]
    if not known:
        return None
    total = sum(precision for *_, precision in known)
    mean = sum(each.mean * unit * precision for each, unit, precision in known) / total
    share_below = sum((each.mean - each.lower) * unit * precision**1.5 for each, unit, precision in known) / total
    width = total**-0.5
    return Interval(mean=mean, lower=mean - share_below * width, upper=mean + (1 - share_below) * width)


def common_units(pools: Sequence[PoolSummary]) -> dict[str, float]:
    """Return the factor that puts each pool's score points on the scale of the pool with the most responses."""
    lengths = {pool.pool: _scale_length(pool) for pool in sorted(pools, key=lambda pool: pool.responses)}
    lengths = {pool: length for pool, length in lengths.items() if length}
    return {pool: list(lengths.values())[-1] / length for pool, length in lengths.items()}


def _scale_length(pool: PoolSummary) -> float:
    """Return the points from the lowest score to the highest, as a mean over the domains; 0 before a first fit."""
    return sum(max(points) - min(points) for points in pool.scales if points) / max(len(pool.scales), 1)


def natural_order(text: str) -> list[str]:
    """Sort R2 before R10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text.casefold())]
