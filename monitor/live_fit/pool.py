"""Keeps one pool's two models up to date: a fit of the pool as it doubles, and a refit of each rater who is due."""

import threading
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType

import numpy as np
from pydantic import BaseModel

from monitor._util.arrays import Floats, Ints
from monitor.live_fit.batches import UNRESTRICTED, Batches, Started
from monitor.live_fit.pool_fit import FACETS, SIGNAL, PoolModel, fit_pool
from monitor.live_fit.positions import Positions
from monitor.live_fit.protocol import Tracker
from monitor.live_fit.refit import (
    MOST_READS,
    Quadratic,
    RaterPosterior,
    RaterProblem,
    posteriors,
)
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
        self._started: dict[int, tuple[Started, int]] = {}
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
        if self.model:
            self.positions.make_room()
            if len(corrected):
                self.batches.earlier.clear()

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
        self.batches = Batches(pool, self.positions, self.trackers, self._seed)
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
            if len(reads := self.batches.usable(self.pool.reads_of(rater))):
                usable[rater] = reads
            else:
                state.problem = state.discrimination = state.criterion_gap = None
        for rater, started in self.batches.start(usable).items():
            self._started[rater] = started, new_reads[rater]

    def finish_refits(self) -> None:
        """Wait for the refits that are under way, and adopt them."""
        with self._finishing:
            under_way, self._started = self._started, {}
            if not under_way:
                return
            found = self.batches.finish({rater: started for rater, (started, _) in under_way.items()})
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
        if rater not in self._draws and len(reads := self.batches.usable(self.pool.reads_of(rater))):
            aside = replace(self.batches, earlier={})  # so that asking for draws changes no later refit
            self._draws[rater] = self._named(rater, aside.finish(aside.start({rater: reads}))[rater])
        return self._draws.get(rater)

    def discrimination(self, rater: int, reads: Ints) -> Floats | None:
        """Return draws of d from some of a rater's reads alone, under the normal approximation."""
        if self.model is None or not len(reads := self.batches.usable(reads)[-MOST_READS:]):
            return None
        start = Quadratic.flat(self.positions.of[SIGNAL][rater])
        batch = self.batches.batch(SIGNAL, self.batches.compare(reads))
        problem = RaterProblem(batch, rater, start, self._seed(rater), exact=False)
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

    def _seed(self, rater: int) -> int:
        return zlib.crc32(f"{self.pool.ledger.raters.labels[rater]}/{self.states[rater].refits}".encode())

    def _adopt(self, rater: int, started: Started, found: dict[str, RaterPosterior]) -> None:
        state, positions = self.states[rater], self.positions
        problems = [f"{name} had {posterior.problem}" for name, posterior in found.items() if posterior.problem]
        state.refits, state.problem = state.refits + 1, " and ".join(problems) or None
        for name in found.keys() & positions.of.keys():
            if found[name].problem is None:
                positions.of[name][rater] = found[name].mode
        state.pool_fit = positions.model.number
        state.positions = {name: each[rater].tolist() for name, each in positions.of.items()}
        positions.rest_on(started.reads)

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
