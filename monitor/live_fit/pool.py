"""Keeps one pool's two models up to date: a fit of the pool as it doubles, and a refit of each rater who is due."""

import threading
import zlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType

import numpy as np
from pydantic import BaseModel

from monitor._util.arrays import Floats, Ints, distinct
from monitor.live_fit.batches import UNRESTRICTED, Batches, Job, Outcome
from monitor.live_fit.pool_fit import FACETS, SIGNAL, PoolModel, fit_pool
from monitor.live_fit.positions import Positions
from monitor.live_fit.protocol import Tracker
from monitor.live_fit.refit import MOST_READS, Quadratic, RaterProblem, posteriors
from monitor.ratings.pool import Pool
from monitor.ratings.scales import Scale
from monitor.records.results import Interval, posterior_interval
from monitor.settings import Settings

FIRST_FIT_READS = 20
"""The pool is first fitted when one rater has this many reads, or is due sooner."""
GROWTH, CORRECTED_SHARE = 2.0, 0.02
"""The pool is fitted again when it has grown so many times, or this share of its reads has been corrected."""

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
    fit_id: str
    draws: Draws
    min_ess: float
    reads: int
    new_reads: int
    """How many reads the rater had, and how many of them were new."""
    discrimination: Interval | None


class LiveFit:
    """The models are of people's scores. An automated scorer's are not categories, and are left out."""

    positions: Positions
    batches: Batches
    """These exist once `model` does."""

    def __init__(self, pool: Pool, settings: Settings, trackers: dict[str, Tracker]) -> None:
        self.pool, self.settings, self.trackers = pool, settings, trackers
        self.model: PoolModel | None = None
        self.problem: str | None = None
        """Why the last pool fit failed."""
        self.states: list[RefitState] = []
        self.due: set[int] = set()
        self._draws: dict[int, Draws] = {}
        self.previous_draws: dict[int, Draws] = {}
        self.are_draws_wanted = False
        """Whether a detector has asked for any."""
        self.under_way: Future[dict[int, Outcome]] | None = None
        self._begun: dict[int, int] = {}
        self._waiting: dict[int, int] = {}
        """How many reads each rater has in the refits that are under way, and had when they fell due."""
        self._is_corrected = False
        """Whether the next refits must start afresh."""
        self._finished: list[Refit] = []
        self._finishing = threading.Lock()
        """Detectors may ask for draws from threads of their own."""
        self._last_attempt: tuple[int, int, int, object] | None = None

    def note(self, touched: Ints, corrected: Ints) -> None:
        """Note reads that the pool has taken in."""
        rater = self.pool.ledger.rater
        self.states += [RefitState() for _ in range(len(self.states), len(self.pool.ledger.raters))]
        self.due |= {*filter(self.is_due, set(rater[touched].tolist())), *rater[corrected].tolist()}
        if self.model:
            self.positions.make_room()
        self._is_corrected |= bool(len(corrected))

    def is_due(self, rater: int) -> bool:
        every = self.settings.schedule.refit_every
        return self.pool.count(rater) // every > self._begun.get(rater, self.states[rater].fitted_reads) // every

    def can_wait(self) -> bool:
        """Whether those who are due can wait for others to join them: none is half way to their next refit."""
        every, count = self.settings.schedule.refit_every, self.pool.count
        people = (rater for rater in self.due if not self.pool.is_automated(rater))
        self._waiting = {rater: count(rater) for rater in people} | self._waiting
        return all(count(rater) < (since // every + 0.5) * every for rater, since in self._waiting.items())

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
        self.batches = Batches(pool, self.positions, self.trackers, self._seed)
        layout = model.scored_on, model.cut_score, model.groups[:1], len(model.groups) > 1
        self._last_attempt = self._last_attempt or (model.reads, model.compared, pool.corrections, layout)
        fitted = [np.arange(model.reads)]
        for rater, state in enumerate(self.states):
            if state.pool_fit == model.number:
                fitted.append(pool.reads_of(rater)[: state.fitted_reads])
                for name, position in state.positions.items():
                    self.positions.of[name][rater] = position
        reads = distinct(*fitted)
        self.positions.rest_on(reads if model.uses_single_reads else reads[pool.is_compared(reads)])

    def start_refits(self, raters: Iterable[int], submit: Callable[[Job], Future[dict[int, Outcome]]]) -> None:
        """Start refitting these raters on both models, but for any who has no read to be fitted on."""
        self.finish_refits()
        if self._is_corrected:
            self._is_corrected = False
            self.batches.earlier.clear()
        usable, every = {}, self.settings.schedule.refit_every
        for rater in raters:
            state, count = self.states[rater], self.pool.count(rater)
            if (since := self._waiting.pop(rater, count)) // every < count // every:
                count = since  # they fell due again while they waited, and are owed both refits
            else:
                self.due.discard(rater)
            if len(reads := self.batches.usable(self.pool.reads_of(rater)[:count])):
                usable[rater], self._begun[rater] = reads, count
            else:
                state.fitted_reads = count
                state.problem = state.discrimination = state.criterion_gap = None
        self.under_way = submit(self.batches.job(usable)) if usable else None

    def finish_refits(self) -> None:
        """Wait for the refits that are under way, and adopt them."""
        with self._finishing:
            outcomes, self.under_way = self.under_way.result() if self.under_way else {}, None
            for rater, outcome in outcomes.items():
                self._adopt(rater, outcome)
            for rater, outcome in outcomes.items():
                state, count = self.states[rater], self._begun.pop(rater)
                new_reads, state.fitted_reads = count - state.fitted_reads, count
                if rater in self._draws:
                    self.previous_draws[rater] = self._draws[rater]
                self._draws[rater] = draws = self._named(rater, outcome, self.positions.standard(rater))
                if SIGNAL in outcome.draws:
                    state.discrimination = posterior_interval(draws["discrimination"])
                ess = min(each.min_ess for name, each in outcome.posteriors.items() if name != UNRESTRICTED)
                self._finished.append(
                    Refit(rater, self.fit_id(rater), draws, ess, count, new_reads, state.discrimination)
                )

    def take_refits(self) -> list[Refit]:
        """Return the refits that have been adopted since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def fit_id(self, rater: int | None = None) -> str:
        """Return the number of the pool's fit, then that of the rater's refit."""
        return f"{self.model.number if self.model else 0}.{0 if rater is None else self.states[rater].refits}"

    def draws(self, rater: int) -> Draws | None:
        """Return the latest draws, if they can be trusted.

        They are not stored, so after a restart they are made anew.
        """
        self.are_draws_wanted = True
        self.finish_refits()
        if self.model is None or self.states[rater].problem:
            return None
        if rater not in self._draws and len(reads := self.batches.usable(self.pool.reads_of(rater))):
            aside = replace(self.batches, earlier={})  # so that asking for draws changes no later refit
            self._draws[rater] = self._named(rater, aside.job({rater: reads})()[rater], self.positions.standard(rater))
        return self._draws.get(rater)

    def is_current(self, refit: Refit) -> bool:
        """Whether a refit is its rater's latest, can be trusted, and has the shapes of the pool's model."""
        return self._draws.get(refit.rater) is refit.draws and not self.states[refit.rater].problem

    def discrimination(self, rater: int, reads: Ints) -> Floats | None:
        """Return draws of d from some of a rater's reads alone, under the normal approximation."""
        if self.model is None or not len(reads := self.batches.usable(reads)[-MOST_READS:]):
            return None
        start = Quadratic.flat(self.positions.of[SIGNAL][rater])
        given = self.batches.given(SIGNAL, self.batches.compare(reads))
        [found] = posteriors(*given, [RaterProblem(rater, start, self._seed(rater))], exact=False)
        return self.positions.parameters(SIGNAL, found.draws)["discrimination"]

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

    def _seed(self, rater: int) -> int:
        return zlib.crc32(f"{self.pool.ledger.raters.labels[rater]}/{self.states[rater].refits}".encode())

    def _adopt(self, rater: int, outcome: Outcome) -> None:
        state, positions, found = self.states[rater], self.positions, outcome.posteriors
        self.batches.keep(rater, outcome)
        problems = [f"{name} had {posterior.problem}" for name, posterior in found.items() if posterior.problem]
        state.refits, state.problem = state.refits + 1, " and ".join(problems) or None
        for name in found.keys() & positions.of.keys():
            if found[name].problem is None:
                positions.of[name][rater] = found[name].mode
        state.pool_fit = positions.model.number
        state.positions = {name: each[rater].tolist() for name, each in positions.of.items()}
        positions.rest_on(outcome.reads)

        state.checked, state.criterion_gap = int(outcome.beside[1]), None
        if UNRESTRICTED in found and outcome.beside[0]:
            named = positions.parameters(SIGNAL, np.stack([found[UNRESTRICTED].mode, found[SIGNAL].mode]))
            free, restricted = named["discrimination"].mean(axis=1)
            state.criterion_gap = float(free - restricted)

    def _named(self, rater: int, outcome: Outcome, standard: Draws) -> Draws:
        draws: dict[str, Floats] = {name: values - standard[name] for name, values in outcome.draws[FACETS].items()}
        draws |= outcome.draws.get(SIGNAL, {})
        if UNRESTRICTED in outcome.draws and self.states[rater].criterion_gap is not None:
            draws["discrimination_without_criterion"] = outcome.draws[UNRESTRICTED]["discrimination"]
        for values in draws.values():
            values.flags.writeable = False
        return MappingProxyType(draws)
