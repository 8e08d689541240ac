"""Runs every pool's fits and refits as they fall due: here, in the background, or on a cluster."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from itertools import groupby
from operator import itemgetter

import numpy as np
import structlog

from monitor._util.arrays import Ints
from monitor._util.phrases import counted
from monitor._util.workers import Workers
from monitor.errors import ClusterError, ModelError, MonitorError
from monitor.live_fit.pool import LiveFit, Refit, RefitState
from monitor.live_fit.pool_fit import FACETS, SIGNAL, PoolModel
from monitor.live_fit.protocol import Tracker
from monitor.loading.plugins import Plugins
from monitor.ratings.pool import Pool
from monitor.ratings.scales import Scale
from monitor.settings import Settings

RETRY_SECONDS = 60
RATERS_AT_ONCE = 32
"""Of a backlog, no more are refitted together, so that saving them does not keep new evidence waiting."""
POOL_FIT_ROUNDS = 3
"""In a replay, a pool's new fit is taken up after so many rounds of refits."""

Scales = Mapping[str, tuple[Scale, ...]]
"""Those of each pool whose scores are modelled."""

log = structlog.get_logger()


class Fitter:
    def __init__(self, settings: Settings, plugins: Plugins, background: bool) -> None:
        self.pools: dict[str, LiveFit] = {}
        self._settings, self._background, self._trackers = settings, background, _trackers(plugins)
        self._workers = Workers(settings.cluster.address, background=True)
        self._refitter = Workers(None, background=True)
        self._rounds: Counter[str] = Counter()
        """By pool, since its latest fit was started."""
        self._fitting: dict[str, Future[PoolModel]] = {}
        self._retry_at: dict[str, float] = {}
        self._refitted: set[str] = set()
        """The pools whose new fit has yet to be handed on."""

    @property
    def busy(self) -> bool:
        return bool(self._fitting) or any(fit.under_way or (fit.due and fit.model) for fit in self.pools.values())

    def note(self, pool: Pool, touched: Ints, corrected: Ints) -> LiveFit:
        """Note reads that a pool has taken in."""
        if pool.name not in self.pools:
            self.pools[pool.name] = LiveFit(pool, self._settings, self._trackers)
        self.pools[pool.name].note(touched, corrected)
        return self.pools[pool.name]

    def restore(self, pool: Pool, model: str | None, states: Mapping[str, str]) -> None:
        """Give a pool, which has taken in the stored ratings, the fits that it had before the restart."""
        fit = self.note(pool, *np.zeros((2, 0), np.int64))
        for rater_id, state in states.items():
            fit.states[pool.ledger.raters.numbers[rater_id]] = RefitState.model_validate_json(state)
        if model is not None:
            fit.install(PoolModel.from_json(model))
        fit.due = set(filter(fit.is_due, range(len(fit.states))))

    def catch_up(self, scales: Scales) -> None:
        """Make the fits and refits that are due.

        In the background, take up what is done and start what is next, and wait for nothing.
        """
        for fit in self.pools.values():
            if fit.under_way and (fit.under_way.done() or not self._background):
                fit.finish_refits()
        self._take_up_fits()  # which may make another due
        self._start_fits(scales)
        self._take_up_fits()
        if self._background:
            self._start_longest_overdue()
            return
        for fit in self.pools.values():
            while fit.model and fit.due:
                fit.start_refits(sorted(fit.due)[:RATERS_AT_ONCE], self._refitter.submit)
            fit.finish_refits()

    def gather(self, scales: Scales) -> None:
        """Refit in rounds, each of which runs beside the passes until the next is due.

        Only the ratings decide when a result is taken up, so a replay always gives the same answer.
        """
        if any(fit.are_draws_wanted for fit in self.pools.values()):
            self.catch_up(scales)
            return
        self._start_fits(scales)
        for name, fit in self.pools.items():
            if not fit.can_wait():
                fit.finish_refits()
                self._rounds[name] += 1
                if name in self._fitting and (self._rounds[name] >= POOL_FIT_ROUNDS or not fit.model):
                    self._take_up(name)
                if fit.model:
                    fit.start_refits(sorted(fit.due), self._refitter.submit)

    def take_models(self) -> set[str]:
        """Return the pools that have had a new fit since the last call."""
        refitted, self._refitted = self._refitted, set()
        return refitted

    def take_refits(self) -> Iterator[tuple[str, Refit]]:
        """Yield the raters' refits that have been taken up since the last call, each with its pool."""
        return ((name, refit) for name, fit in self.pools.items() for refit in fit.take_refits())

    def problem(self, name: str) -> str | None:
        """Say what is wrong with a pool's fits, if anything."""
        fit, where = self.pools[name], f" in pool {name}" if name else ""
        carry_on = "Alerts carry on, but the models' estimates are out of date."
        if fit.problem:
            return f"The fit of all raters{where} failed: {fit.problem.rstrip('.')}. {carry_on}"
        if not (failed := [rater for rater, state in enumerate(fit.states) if state.problem]):
            return None
        first = f"For {fit.pool.ledger.raters.labels[failed[0]]}, {fit.states[failed[0]].problem}."
        return f"The latest refit failed its diagnostics for {counted(len(failed), 'rater')}{where}. {first} {carry_on}"

    def reconfigure(self, settings: Settings) -> None:
        if settings.cluster != self._settings.cluster:
            self._workers.close()
            self._workers = Workers(settings.cluster.address, background=True)
        self._settings = settings
        for fit in self.pools.values():
            fit.settings = settings

    def close(self) -> None:
        self._workers.close()

    def drain(self) -> None:
        self._workers.drain()
        self._refitter.drain()

    def _start_fits(self, scales: Scales) -> None:
        for name, its_scales in scales.items():
            fit = self.pools[name]
            if self._retry_at.get(name, math.inf) <= time.monotonic():
                del self._retry_at[name]
                fit.fit_again()
            try:
                if name not in self._fitting and (job := fit.fit_job(its_scales)):
                    self._fitting[name], self._rounds[name] = self._workers.submit(job), 0
            except MonitorError as error:
                fit.problem = str(error)

    def _start_longest_overdue(self) -> None:
        """The rest stay due."""
        if any(fit.under_way for fit in self.pools.values()):
            return
        fitted = (fit for fit in self.pools.values() if fit.model)
        due = sorted((f.states[r].fitted_reads - f.pool.count(r), f.pool.name, r) for f in fitted for r in f.due)
        together = sorted((name, rater) for _, name, rater in due[:RATERS_AT_ONCE])
        for name, theirs in groupby(together, itemgetter(0)):
            self.pools[name].start_refits((rater for _, rater in theirs), self._refitter.submit)

    def _take_up_fits(self) -> None:
        for name, fitting in list(self._fitting.items()):
            if not self._background or (fitting.done() and not self.pools[name].under_way):
                self._take_up(name)

    def _take_up(self, name: str) -> None:
        """If a fit failed, any earlier one stays in use."""
        fit = self.pools[name]
        try:
            model = self._fitting.pop(name).result()
        except ClusterError as error:
            if not self._background:
                raise
            fit.problem, self._retry_at[name] = str(error), time.monotonic() + RETRY_SECONDS
        except Exception as error:
            log.warning("pool fit failed", pool=name, exc_info=not isinstance(error, MonitorError))
            fit.problem = str(error) or type(error).__name__
        else:
            log.debug("pool fitted", pool=name, reads=model.reads, number=model.number)
            fit.install(model)
            self._refitted.add(name)


def _trackers(plugins: Plugins) -> dict[str, Tracker]:
    models = plugins.of("model")
    if missing := [name for name in (FACETS, SIGNAL) if name not in models]:
        reasons = "; ".join(failure.error for failure in plugins.failures)
        raise ModelError(f"Monitoring needs the model {missing[0]}, which did not load: {reasons}")
    return {name: models[name].implementation.tracker for name in (FACETS, SIGNAL)}
