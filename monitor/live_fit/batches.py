"""Gathers the reads of raters who are due together, and starts their refits from what their last ones left."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from monitor._util.arrays import Ints
from monitor.live_fit.pool_fit import FACETS, SIGNAL, regraded
from monitor.live_fit.positions import Positions
from monitor.live_fit.protocol import Tracker
from monitor.live_fit.refit import (
    EXACT_READS,
    MOST_READS,
    Quadratic,
    RaterBatch,
    RaterPosterior,
    RaterProblem,
    posteriors,
)
from monitor.ratings.comparisons import Comparisons
from monitor.ratings.pool import Pool

NEW_SHARE = 0.3
"""A refit builds on the last one until the rater's reads have grown by this share."""
UNRESTRICTED = "unrestricted"
"""The criterion model, fitted without the expert's scores."""


@dataclass(frozen=True)
class _Earlier:
    """What a refit leaves for the next, which then needs only the other reads. A restart starts afresh."""

    reads: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    expansions: dict[str, Quadratic] = field(default_factory=dict)
    """Their log likelihood, by model."""
    beside: Ints = field(default_factory=lambda: np.zeros(2, np.int64))
    """How many reads by other raters, and by experts, they were set beside."""
    lasts_until: float = 0
    """Once the rater has this many reads, these are looked at afresh, with what is then known of their partners."""


@dataclass(frozen=True)
class Started:
    """A refit that is under way."""

    reads: Ints
    problems: dict[str, RaterProblem]
    beside: Ints
    left: _Earlier
    """This lacks its expansions so far."""


@dataclass(frozen=True)
class Batches:
    """The refits that follow one fit of the pool."""

    pool: Pool
    positions: Positions
    trackers: dict[str, Tracker]
    seed: Callable[[int], int]
    earlier: dict[int, _Earlier] = field(default_factory=dict)

    def usable(self, reads: Ints) -> Ints:
        """Return those of these reads that the models can use."""
        pool, model = self.pool, self.positions.model
        reads = reads[~pool.is_set_aside[reads] & ~pool.ledger.is_automated[reads]]
        if not model.uses_single_reads:
            reads = reads[pool.is_compared(reads)]
            others, owner = pool.references.others(pool.ledger, reads, pool.is_set_aside)
            reads = reads[np.bincount(owner, ~pool.ledger.is_automated[others], len(reads)) > 0]
        return np.asarray(reads[(pool.ledger.categories(reads, model.scored_on) >= 0).any(axis=1)])

    def compare(self, reads: Ints) -> Comparisons:
        pool, model = self.pool, self.positions.model
        found = pool.references.compare(pool.ledger, reads, model.scored_on, pool.is_set_aside)
        own, others = (
            replace(each, category=regraded(each.category, model.scored_on, model.scales))
            for each in (found.own, found.others)
        )
        return replace(found, own=own, others=others)

    def batch(self, name: str, comparisons: Comparisons) -> RaterBatch:
        if name == UNRESTRICTED:
            others = comparisons.others
            peers = replace(others, category=np.where(others.is_criterion[:, None], -1, others.category))
            name, comparisons = SIGNAL, replace(comparisons, others=peers)
        own = self.positions.own_reads(name, comparisons)
        return RaterBatch(self.trackers[name], self.positions.model.fits[name], own)

    def start(self, usable: Mapping[int, Ints]) -> dict[int, Started]:
        """Start on each rater's usable reads, in as few batches as will hold them."""
        batches: list[dict[int, tuple[_Earlier, Ints]]] = []
        for rater, reads in usable.items():
            earlier = self.earlier.get(rater, _Earlier())
            new = reads[~np.isin(reads, earlier.reads, kind="table")]
            if not len(new) + len(earlier.reads) == len(reads) < earlier.lasts_until or not len(new):
                new = reads[-MOST_READS:]
                earlier = _Earlier(reads[:-MOST_READS], lasts_until=len(reads) + NEW_SHARE * len(new))
            if not batches or len(new) + sum(len(theirs) for _, theirs in batches[-1].values()) > MOST_READS:
                batches.append({})
            batches[-1][rater] = earlier, new
        return {rater: started for batch in batches for rater, started in self._start_batch(batch, usable)}

    def _start_batch(
        self, raters: Mapping[int, tuple[_Earlier, Ints]], usable: Mapping[int, Ints]
    ) -> Iterator[tuple[int, Started]]:
        comparisons = self.compare(np.concatenate([new for _, new in raters.values()]))
        batch = cache(partial(self.batch, comparisons=comparisons))
        beside = np.zeros((len(comparisons), 2), np.int64)
        np.add.at(beside, (comparisons.owner, comparisons.others.is_criterion.astype(int)), 1)
        for rater, (earlier, new) in raters.items():
            theirs, problems = beside[comparisons.own.rater == rater], {}
            total = earlier.beside + theirs.sum(axis=0)
            is_expert = self.pool.ledger.is_criterion[usable[rater]].all()  # whom the criterion model does not model
            for name in [FACETS] if is_expert else [FACETS, SIGNAL, UNRESTRICTED][: 3 if total[1] else 2]:
                model = SIGNAL if name == UNRESTRICTED else name
                start = earlier.expansions.get(name) or earlier.expansions.get(model)
                start = start or Quadratic.flat(self.positions.of[model][rater])
                problems[name] = RaterProblem(batch(name), rater, start, self.seed(rater), exact=name == model)
            reads = np.concatenate([earlier.reads, new[:-EXACT_READS]])
            left = replace(earlier, reads=reads, beside=earlier.beside + theirs[:-EXACT_READS].sum(axis=0))
            yield rater, Started(usable[rater], problems, total, left)

    def finish(self, started: Mapping[int, Started]) -> dict[int, dict[str, RaterPosterior]]:
        """Wait for the refits, and return each rater's posteriors by model."""
        problems = [problem for each in started.values() for problem in each.problems.values()]
        in_turn = iter(posteriors(problems))
        found = {rater: {name: next(in_turn) for name in each.problems} for rater, each in started.items()}
        for rater, theirs in found.items():
            left = replace(started[rater].left, expansions={name: each.older for name, each in theirs.items()})
            self.earlier[rater] = _Earlier() if any(each.problem for each in theirs.values()) else left
        return found
