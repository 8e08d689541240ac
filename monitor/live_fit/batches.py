"""Gathers the reads of raters who are refitted together, and builds on what their last refits left."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.live_fit.pool_fit import FACETS, SIGNAL, regraded
from monitor.live_fit.positions import Positions
from monitor.live_fit.protocol import OwnReads, PoolFit, Tracker
from monitor.live_fit.refit import EXACT_READS, MOST_READS, Quadratic, RaterPosterior, RaterProblem, posteriors
from monitor.ratings.comparisons import Comparisons
from monitor.ratings.pool import Pool

NEW_SHARE = 0.3
"""A refit builds on the last one until the rater's reads have grown by this share."""
UNRESTRICTED = "unrestricted"
"""The criterion model, fitted without the expert's scores."""
MODEL_OF = {FACETS: FACETS, SIGNAL: SIGNAL, UNRESTRICTED: SIGNAL}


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
class Outcome:
    """One rater's refit."""

    reads: Ints
    beside: Ints
    earlier: _Earlier
    """This lacks its expansions, which are in `posteriors`."""
    posteriors: dict[str, RaterPosterior] = field(default_factory=dict)
    draws: dict[str, dict[str, Floats]] = field(default_factory=dict)
    """Both are by model, and the draws then by parameter."""


Job = Callable[[], dict[int, Outcome]]
"""It has its own copy of all that it needs, so it can run in a thread while the pool changes."""
_Part = tuple[str, Tracker, PoolFit, OwnReads, list[RaterProblem]]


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

    def job(self, usable: Mapping[int, Ints]) -> Job:
        """Return the job that refits each rater on their usable reads, in as few batches as will hold them."""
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
        outcomes: dict[int, Outcome] = {}
        return partial(_run, [part for batch in batches for part in self._parts(batch, usable, outcomes)], outcomes)

    def keep(self, rater: int, outcome: Outcome) -> None:
        """Let the rater's next refit build on this one, if it passed its diagnostics."""
        left = replace(outcome.earlier, expansions={name: each.older for name, each in outcome.posteriors.items()})
        self.earlier[rater] = _Earlier() if any(each.problem for each in outcome.posteriors.values()) else left

    def _parts(
        self, raters: Mapping[int, tuple[_Earlier, Ints]], usable: Mapping[int, Ints], outcomes: dict[int, Outcome]
    ) -> list[_Part]:
        """Return a batch's work for each model, and add its raters to `outcomes`."""
        comparisons = self.compare(np.concatenate([new for _, new in raters.values()]))
        beside = np.zeros((len(comparisons), 2), np.int64)
        np.add.at(beside, (comparisons.owner, comparisons.others.is_criterion.astype(int)), 1)
        problems: defaultdict[str, list[RaterProblem]] = defaultdict(list)
        for rater, (earlier, new) in raters.items():
            theirs = beside[comparisons.own.rater == rater]
            total = earlier.beside + theirs.sum(axis=0)
            is_expert = self.pool.ledger.is_criterion[usable[rater]].all()  # whom the criterion model does not model
            for name in [FACETS] if is_expert else [FACETS, SIGNAL, UNRESTRICTED][: 3 if total[1] else 2]:
                start = earlier.expansions.get(name) or earlier.expansions.get(MODEL_OF[name])
                start = start or Quadratic.flat(self.positions.of[MODEL_OF[name]][rater].copy())
                problems[name].append(RaterProblem(rater, start, self.seed(rater)))
            reads = np.concatenate([earlier.reads, new[:-EXACT_READS]])
            left = replace(earlier, reads=reads, beside=earlier.beside + theirs[:-EXACT_READS].sum(axis=0))
            outcomes[rater] = Outcome(usable[rater], total, left)
        return [(name, *self.given(name, comparisons), theirs) for name, theirs in problems.items()]

    def given(self, name: str, comparisons: Comparisons) -> tuple[Tracker, PoolFit, OwnReads]:
        """Return what `posteriors` needs in order to fit one model to these reads."""
        if name == UNRESTRICTED:
            others = comparisons.others
            peers = replace(others, category=np.where(others.is_criterion[:, None], -1, others.category))
            name, comparisons = SIGNAL, replace(comparisons, others=peers)
        return self.trackers[name], self.positions.model.fits[name], self.positions.own_reads(name, comparisons)


def _run(parts: list[_Part], outcomes: dict[int, Outcome]) -> dict[int, Outcome]:
    for name, tracker, fit, own, problems in parts:
        for problem, found in zip(problems, posteriors(tracker, fit, own, problems, name != UNRESTRICTED), strict=True):
            outcomes[problem.rater].posteriors[name] = found
            outcomes[problem.rater].draws[name] = tracker.parameters(fit, found.draws)
    return outcomes
