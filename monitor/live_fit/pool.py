"""Keeps one pool's two models up to date: a fit of the pool as it doubles, and a refit of each rater who is due."""

import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from types import MappingProxyType

import numpy as np
from pydantic import BaseModel

from monitor._util.arrays import Floats, Ints
from monitor.live_fit.pool_fit import FACETS, SIGNAL, PoolModel, fit_pool, regraded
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
from monitor.ratings.scales import Scale
from monitor.records.results import Interval, posterior_interval
from monitor.settings import Settings

FIRST_FIT_READS = 20
"""The pool is first fitted when one rater has this many reads, or is due sooner."""
GROWTH, CORRECTED_SHARE = 2.0, 0.02
"""The pool is fitted again when it has grown so many times, or this share of its reads has been corrected."""
NEW_SHARE = 0.3
"""A refit builds on the last one until the rater's reads have grown by this share."""
UNRESTRICTED = "unrestricted"
"""The criterion model, fitted without the expert's scores."""

Draws = Mapping[str, Floats]
"""By parameter. The facets parameters are measured from the standard."""


class RefitState(BaseModel):
    """What is stored of a rater's refits in one pool."""

    refits: int = 0
    fitted_reads: int = 0
    """How many reads the rater had at their last refit."""
    problem: str | None = None
    """Why that refit failed its diagnostics."""
    pool_fit: int = 0
    """The number of the pool fit that `positions` belong with."""
    positions: dict[str, list[float]] = {}
    discrimination: Interval | None = None
    criterion_gap: float | None = None
    """How much lower mean d is with the expert's restriction than without it."""
    checked: int = 0
    """How many of the reads in that refit had an expert's score beside them."""


@dataclass(frozen=True)
class Refit:
    rater: int
    draws: Draws
    min_ess: float
    reads: int
    new_reads: int
    """How many reads the rater had, and how many of them were new."""
    discrimination: Interval | None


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
class _Started:
    """A refit that is under way."""

    reads: Ints
    problems: dict[str, RaterProblem]
    beside: Ints
    left: _Earlier
    """This lacks its expansions so far."""


class LiveFit:
    """The models are of people's scores. An automated scorer's are not categories, and are left out."""

    positions: Positions
    """This exists once `model` does."""

    def __init__(self, pool: Pool, settings: Settings, trackers: dict[str, Tracker]) -> None:
        self.pool, self.settings, self.trackers = pool, settings, trackers
        self.model: PoolModel | None = None
        self.problem: str | None = None
        """Why the last pool fit failed."""
        self.states: list[RefitState] = []
        self.due: set[int] = set()
        self._draws: dict[int, Draws] = {}
        self.previous_draws: dict[int, Draws] = {}
        self._earlier: dict[int, _Earlier] = {}
        self._started: dict[int, tuple[_Started, int]] = {}
        """Each with its number of new reads."""
        self._finished: list[Refit] = []
        self._finishing = threading.Lock()
        """Detectors may ask for draws from threads of their own."""
        self._last_attempt: tuple[int, int, int, object] | None = None

    def note(self, touched: Ints, corrected: Ints) -> None:
        """Note reads that the pool has taken in."""
        rater = self.pool.ledger.rater
        self.states += [RefitState() for _ in range(len(self.states), len(self.pool.ledger.raters))]
        self.due |= {*filter(self.is_due, set(rater[touched].tolist())), *rater[corrected].tolist()}
        if len(corrected):
            self._earlier.clear()
        if self.model:
            self.positions.make_room()

    def is_due(self, rater: int) -> bool:
        every = self.settings.schedule.refit_every
        return self.pool.count(rater) // every > self.states[rater].fitted_reads // every

    def fit_job(self, scales: tuple[Scale, ...]) -> Callable[[], PoolModel] | None:
        """Return the job that fits the pool as it now stands, if one is due. `scales` are those that it now has."""
        pool, cut_score = self.pool, self.settings.scale.cut_for(self.pool.name)
        groups = pool.ledger.group_order(self.settings)
        size = len(pool.ledger), pool.compared, pool.corrections, (scales, cut_score, groups[:1], len(groups) > 1)
        if not self._fit_is_due(*size) or max(map(len, scales)) < 2:
            return None
        self._last_attempt = size
        left_out = np.flatnonzero((pool.is_set_aside | pool.ledger.is_automated)[: len(pool.ledger)])
        return partial(fit_pool, self.trackers, pool.ledger.snapshot(self.settings), left_out, cut_score, self.model)

    def fit_again(self) -> None:
        """Make a fit due, whatever has changed since the last attempt."""
        self._last_attempt = None

    def install(self, model: PoolModel) -> None:
        """Adopt a pool fit, with any rater refits saved since."""
        pool, old = self.pool, self.model
        if old and (old.domains, old.groups, old.scales) != (model.domains, model.groups, model.scales):
            self._draws, self.previous_draws = {}, {}
            self.due |= {rater for rater, state in enumerate(self.states) if state.refits}
        self.due |= {rater for rater, state in enumerate(self.states) if state.problem}
        self.model, self.problem, self.positions = model, None, Positions(model, self.trackers, pool.ledger)
        self._earlier.clear()
        layout = model.scored_on, model.cut_score, model.groups[:1], len(model.groups) > 1
        self._last_attempt = self._last_attempt or (model.reads, model.compared, pool.corrections, layout)
        fitted = [np.arange(model.reads)]
        for rater, state in enumerate(self.states):
            if state.pool_fit == model.number:
                fitted.append(pool.reads_of(rater)[: state.fitted_reads])
                for name, position in state.positions.items():
                    self.positions.of[name][rater] = position
        reads = np.unique(np.concatenate(fitted))
        self.positions.rest_on(reads if model.uses_single_reads else reads[pool.is_compared(reads)])

    def start_refits(self, raters: Iterable[int]) -> None:
        """Start refitting these raters on both models, but for any who has no read to be fitted on."""
        usable, new_reads = {}, {}
        for rater in raters:
            self.due.discard(rater)
            state, count = self.states[rater], self.pool.count(rater)
            new_reads[rater], state.fitted_reads = count - state.fitted_reads, count
            if len(reads := self._usable(self.pool.reads_of(rater))):
                usable[rater] = reads
            else:
                state.problem = state.discrimination = state.criterion_gap = None
        for rater, started in self._start(usable, self._earlier).items():
            self._started[rater] = started, new_reads[rater]

    def finish_refits(self) -> None:
        """Wait for the refits that are under way, and adopt them."""
        with self._finishing:
            under_way, self._started = self._started, {}
            found = dict(zip(under_way, _posteriors([each for each, _ in under_way.values()]), strict=True))
            for rater, (started, _) in under_way.items():
                self._adopt(rater, started, found[rater])
            for rater, (_, new_reads) in under_way.items():
                state = self.states[rater]
                if rater in self._draws:
                    self.previous_draws[rater] = self._draws[rater]
                self._draws[rater] = draws = self._named(rater, found[rater])
                if SIGNAL in found[rater]:
                    state.discrimination = posterior_interval(draws["discrimination"])
                ess = min(each.min_ess for name, each in found[rater].items() if name != UNRESTRICTED)
                self._finished.append(Refit(rater, draws, ess, state.fitted_reads, new_reads, state.discrimination))

    def take_refits(self) -> list[Refit]:
        """Return the refits that have been started since the last call."""
        self.finish_refits()
        finished, self._finished = self._finished, []
        return finished

    def fit_id(self, rater: int | None = None) -> str:
        """Return the number of the pool's fit, then that of the rater's refit."""
        return f"{self.model.number if self.model else 0}.{0 if rater is None else self.states[rater].refits}"

    def draws(self, rater: int) -> Draws | None:
        """Return the latest draws, if they can be trusted.

        They are not stored, so after a restart they are made anew.
        """
        self.finish_refits()
        if self.model is None or self.states[rater].problem:
            return None
        if rater not in self._draws and len(reads := self._usable(self.pool.reads_of(rater))):
            self._draws[rater] = self._named(rater, *_posteriors([self._start({rater: reads}, {})[rater]]))
        return self._draws.get(rater)

    def discrimination(self, rater: int, reads: Ints) -> Floats | None:
        """Return draws of d from some of a rater's reads alone, under the normal approximation."""
        if self.model is None or not len(reads := self._usable(reads)[-MOST_READS:]):
            return None
        start = Quadratic.flat(self.positions.of[SIGNAL][rater])
        problem = RaterProblem(self._batch(SIGNAL, self._compare(reads)), rater, start, self._seed(rater), exact=False)
        return self.positions.parameters(SIGNAL, posteriors([problem])[0].draws)["discrimination"]

    def _fit_is_due(self, reads: int, compared: int, corrections: int, layout: object) -> bool:
        pool = self.pool
        if self._last_attempt is None:
            least = min(FIRST_FIT_READS, self.settings.schedule.refit_every)
            people = (r for r in range(len(self.states)) if pool.count(r) >= least and not pool.is_automated(r))
            return not all(map(pool.is_expert, people))
        old_reads, old_compared, old_corrections, old_layout = self._last_attempt
        growth = GROWTH if self.model and not self.problem else 1.2
        has_grown = reads >= growth * old_reads or compared >= growth * old_compared + 10
        return has_grown or layout != old_layout or corrections - old_corrections > CORRECTED_SHARE * old_reads

    def _usable(self, reads: Ints) -> Ints:
        """Return those of these reads that the models can use."""
        pool, model = self.pool, self.positions.model
        reads = reads[~pool.is_set_aside[reads] & ~pool.ledger.is_automated[reads]]
        if not model.uses_single_reads:
            reads = reads[pool.is_compared(reads)]
            others, owner = pool.references.others(pool.ledger, reads, pool.is_set_aside)
            reads = reads[np.bincount(owner, ~pool.ledger.is_automated[others], len(reads)) > 0]
        return np.asarray(reads[(pool.ledger.categories(reads, model.scored_on) >= 0).any(axis=1)])

    def _compare(self, reads: Ints) -> Comparisons:
        pool, model = self.pool, self.positions.model
        found = pool.references.compare(pool.ledger, reads, model.scored_on, pool.is_set_aside)
        own, others = (
            replace(each, category=regraded(each.category, model.scored_on, model.scales))
            for each in (found.own, found.others)
        )
        return replace(found, own=own, others=others)

    def _batch(self, name: str, comparisons: Comparisons) -> RaterBatch:
        if name == UNRESTRICTED:
            others = comparisons.others
            peers = replace(others, category=np.where(others.is_criterion[:, None], -1, others.category))
            name, comparisons = SIGNAL, replace(comparisons, others=peers)
        own = self.positions.own_reads(name, comparisons)
        return RaterBatch(self.trackers[name], self.positions.model.fits[name], own)

    def _seed(self, rater: int) -> int:
        return zlib.crc32(f"{self.pool.ledger.raters.labels[rater]}/{self.states[rater].refits}".encode())

    def _start(self, usable: Mapping[int, Ints], left: Mapping[int, _Earlier]) -> dict[int, _Started]:
        """Start on each rater's usable reads, in as few batches as will hold them."""
        batches: list[dict[int, tuple[_Earlier, Ints]]] = []
        for rater, reads in usable.items():
            earlier = left.get(rater, _Earlier())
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
    ) -> Iterator[tuple[int, _Started]]:
        comparisons = self._compare(np.concatenate([new for _, new in raters.values()]))
        batch = cache(partial(self._batch, comparisons=comparisons))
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
                problems[name] = RaterProblem(batch(name), rater, start, self._seed(rater), exact=name == model)
            reads = np.concatenate([earlier.reads, new[:-EXACT_READS]])
            left = replace(earlier, reads=reads, beside=earlier.beside + theirs[:-EXACT_READS].sum(axis=0))
            yield rater, _Started(usable[rater], problems, total, left)

    def _adopt(self, rater: int, started: _Started, found: dict[str, RaterPosterior]) -> None:
        state, positions = self.states[rater], self.positions
        problems = [f"{name} had {posterior.problem}" for name, posterior in found.items() if posterior.problem]
        state.refits, state.problem = state.refits + 1, " and ".join(problems) or None
        for name in found.keys() & positions.of.keys():
            if found[name].problem is None:
                positions.of[name][rater] = found[name].mode
        state.pool_fit = positions.model.number
        state.positions = {name: each[rater].tolist() for name, each in positions.of.items()}
        positions.rest_on(started.reads)
        left = replace(started.left, expansions={name: each.older for name, each in found.items()})
        self._earlier[rater] = _Earlier() if problems else left

        state.checked, state.criterion_gap = int(started.beside[1]), None
        if UNRESTRICTED in found and started.beside[0]:
            named = positions.parameters(SIGNAL, np.stack([found[UNRESTRICTED].mode, found[SIGNAL].mode]))
            free, restricted = named["discrimination"].mean(axis=1)
            state.criterion_gap = float(free - restricted)

    def _named(self, rater: int, found: dict[str, RaterPosterior]) -> Draws:
        positions, standard = self.positions, self.positions.standard(rater)
        named = positions.parameters(FACETS, found[FACETS].draws)
        draws: dict[str, Floats] = {name: values - standard[name] for name, values in named.items()}
        if SIGNAL in found:
            draws |= positions.parameters(SIGNAL, found[SIGNAL].draws)
        if UNRESTRICTED in found and self.states[rater].criterion_gap is not None:
            free = positions.parameters(SIGNAL, found[UNRESTRICTED].draws)
            draws["discrimination_without_criterion"] = free["discrimination"]
        for values in draws.values():
            values.flags.writeable = False
        return MappingProxyType(draws)


def _posteriors(started: list[_Started]) -> list[dict[str, RaterPosterior]]:
    found = iter(posteriors([problem for each in started for problem in each.problems.values()]) if started else ())
    return [{name: next(found) for name in each.problems} for each in started]
