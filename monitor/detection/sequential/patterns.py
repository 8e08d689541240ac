"""Which reads a fault affects, and the faults that a test weighs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.detection.sequential.bayes_factors import LEAST_READS, Onsets
from monitor.ratings.timeline import BEGINNING, Moment, Timeline

Shape = Literal["change", "gap", "offset"]
Group = tuple[str | None, str]
"""An attribute and one of its groups. A set of reads that a detector has picked out has no attribute."""

ONE_POOL, LIVE_ONLY = 0.12, 0.2
"""The prior shares of faults that are confined to some pools, and of those that spare the check papers."""
FROM_THE_START = 0.8
"""The prior share of gaps between groups that are there from the first read."""
AT_A_SIGN, NEAR_A_SIGN = 0.5, 10
"""The prior share of changes that begin within so many reads of a warning sign, for a rater who has shown one."""
MOST_POOLS = 8
"""Faults confined to one pool are sought in so many of a rater's busiest."""


class Pattern(NamedTuple):
    """The reads from `onset` on. They may be only one group's, only some pools', or only the live ones."""

    shape: Shape
    onset: Moment = BEGINNING
    group: str | None = None
    attribute: str | None = None
    pools: tuple[str, ...] = ()
    live_only: bool = False

    @property
    def scope(self) -> "Pattern":
        return self._replace(onset=BEGINNING)


class Faults(NamedTuple):
    """Faults that are weighed together: one for each pattern's scope and each onset."""

    patterns: list[Pattern]
    members: Bools
    among: Bools
    """Patterns × reads: those in each scope, and those that it is measured among."""
    onsets: Onsets
    log_prior: Floats
    """Patterns × onsets."""

    @property
    def are_changes(self) -> bool:
        return self.patterns[0].shape == "change"

    @property
    def widest(self) -> "Faults":
        """The first pattern alone."""
        return Faults(self.patterns[:1], self.members[:1], self.among[:1], self.onsets, self.log_prior[:1])

    def favouring(self, reads: list[int]) -> "Faults":
        """Return these faults with part of the prior moved to the onsets near `reads`."""
        distance = np.abs(self.onsets.reads[:, None] - reads).min(axis=1)
        is_near = distance <= max(NEAR_A_SIGN, self.onsets.stride)
        if not (share := np.exp(self.onsets.log_prior) @ is_near):
            return self
        return self._replace(log_prior=self.log_prior + np.log(1 - AT_A_SIGN + AT_A_SIGN * is_near / share))


@dataclass(frozen=True, eq=False)
class ReadSets:
    """Some reads, oldest first, and the sets of them that a fault may be confined to."""

    timeline: Timeline
    follows: Bools
    """Whether each is known to have been made after the one before."""
    is_check: Bools
    pools: Mapping[str, Bools]
    """Busiest first."""
    groups: Mapping[Group, Bools]
    horizon: float
    """How many reads are expected in the window."""

    @cached_property
    def onsets(self) -> Onsets:
        return Onsets.of(self.follows, self.horizon)

    def split(self, pattern: Pattern) -> tuple[Bools, Bools | None]:
        """Return the reads that a fault affects, and those that it is measured against, if any."""
        affected = self.timeline.since(pattern.onset) & self._members(pattern)
        return affected, None if pattern.shape == "offset" else self._among(pattern) & ~affected

    def onset(self, index: int) -> Moment:
        return self.timeline.moment(index) if index else BEGINNING

    @cached_property
    def changes(self) -> list[Faults]:
        return [self._faults(self.scopes("change"), from_start=0)]

    @cached_property
    def gaps(self) -> list[Faults]:
        """Each attribute has an equal share. A gap that is confined to one pool is sought from the start only."""
        usable = [group for group, members in self.groups.items() if members.sum() >= LEAST_READS]
        attributes = [attribute for attribute, _ in usable]
        shares = {
            Pattern("gap", group=group, attribute=attribute): 1 / len(set(attributes)) / attributes.count(attribute)
            for attribute, group in usable
        }
        alone = [pools for pools in self._some_pools if len(pools) == 1 and any(attributes)]
        confined = {
            pattern._replace(pools=pools): share * ONE_POOL / len(alone)
            for pattern, share in shares.items()
            for pools in alone
        }
        everywhere = {pattern: share * (1 - ONE_POOL * bool(alone)) for pattern, share in shares.items()}
        return [self._faults(each, start) for each, start in ((everywhere, FROM_THE_START), (confined, 1)) if each]

    @property
    def gaps_from_the_start(self) -> list[Faults]:
        return [each._replace(onsets=self._start, log_prior=each.log_prior[:, :1]) for each in self.gaps]

    @property
    def _start(self) -> Onsets:
        return Onsets(len(self.follows), np.array([-np.inf]))

    @cached_property
    def excesses(self) -> list[Faults]:
        return [self._faults({Pattern("offset"): 1}, from_start=0.5)]

    def scopes(self, shape: Shape) -> dict[Pattern, float]:
        """Return the parts of the work that a fault may be in, the whole first, with their prior shares."""
        parts = {Pattern(shape, pools=pools): ONE_POOL / len(self._some_pools) for pools in self._some_pools}
        if self.is_check.sum() >= 3:
            parts[Pattern(shape, live_only=True)] = LIVE_ONLY
        return {Pattern(shape): 1 - sum(parts.values()), **parts}

    @cached_property
    def _some_pools(self) -> list[tuple[str, ...]]:
        """Each pool alone, and all but each."""
        busiest = list(self.pools)[:MOST_POOLS] if len(self.pools) > 1 else []
        but_one = [tuple(sorted(self.pools.keys() - {pool})) for pool in busiest] if len(self.pools) > 2 else []
        return [(pool,) for pool in busiest] + but_one

    def _faults(self, shares: Mapping[Pattern, float], from_start: float) -> Faults:
        onsets = self.onsets if from_start < 1 else self._start
        with np.errstate(divide="ignore"):
            by_onset = np.append(np.log(from_start), onsets.log_prior[1:] + np.log(1 - from_start))
        members, among = (np.stack([each(pattern) for pattern in shares]) for each in (self._members, self._among))
        return Faults(list(shares), members, among, onsets, np.log(list(shares.values()))[:, None] + by_onset)

    def _members(self, pattern: Pattern) -> Bools:
        members = ~self.is_check if pattern.live_only else self._everything
        if pattern.pools:
            members = members & self._any(self.pools.get(pool) for pool in pattern.pools)
        if pattern.group is not None:
            members = members & self.groups.get((pattern.attribute, pattern.group), False)
        return members

    def _among(self, pattern: Pattern) -> Bools:
        """A change in some pools is measured in those pools, since a reader may always have done worse there."""
        if pattern.shape == "change" and pattern.pools:
            return self._members(pattern)
        return self._known.get(pattern.attribute, self._everything) if pattern.attribute else self._everything

    @cached_property
    def _known(self) -> dict[str | None, Bools]:
        attributes = {attribute for attribute, _ in self.groups}
        return {
            name: self._any(members for (of, _), members in self.groups.items() if of == name) for name in attributes
        }

    @cached_property
    def _everything(self) -> Bools:
        return np.ones(len(self.follows), bool)

    def _any(self, sets: Iterable[Bools | None]) -> Bools:
        return reduce(np.logical_or, (each for each in sets if each is not None), ~self._everything)


def median_onset(log_terms: Floats, reads: Ints) -> int:
    mass = np.exp(log_terms - log_terms.max()).cumsum()
    return int(reads[np.searchsorted(mass, mass[-1] / 2)])
