"""Runs every pool's fits and refits as they fall due: here, in the background, or on a cluster."""

import math
import time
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
REFIT_SECONDS = 2.0
"""In the background, a pass spends no longer on a backlog of refits, so that new evidence is not kept waiting."""
RATERS_AT_ONCE = 32

log = structlog.get_logger()


class Fitter:
    def __init__(self, settings: Settings, plugins: Plugins, background: bool) -> None:
        self.pools: dict[str, LiveFit] = {}
        self._settings, self._background, self._trackers = settings, background, _trackers(plugins)
        self._workers = Workers(settings.cluster.address, background)
        self._fitting: dict[str, Future[PoolModel]] = {}
        self._retry_at: dict[str, float] = {}

    @property
    def busy(self) -> bool:
        return bool(self._fitting) or any(fit.due and fit.model for fit in self.pools.values())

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

    def fit_pools(self, scales: Mapping[str, tuple[Scale, ...]]) -> list[str]:
        """Start the fits that are due in these pools, and take up those that are done. Return the pools refitted."""
        for name, its_scales in scales.items():
            fit = self.pools[name]
            if self._retry_at.get(name, math.inf) <= time.monotonic():
                del self._retry_at[name]
                fit.fit_again()
            try:
                if name not in self._fitting and (job := fit.fit_job(its_scales)):
                    self._fitting[name] = self._workers.submit(job)
            except MonitorError as error:
                fit.problem = str(error)
        done = [name for name, fitting in self._fitting.items() if fitting.done() or not self._background]
        return [name for name in done if self._take_up(name)]

    def start_refits(self) -> None:
        """Start the refits that are due, the longest overdue first. Those there is no time for stay due.

        They run while the caller carries on, unless a rater's last refit is too old to stand in meanwhile.
        """
        deadline = time.monotonic() + (REFIT_SECONDS if self._background else math.inf)
        fitted = (fit for fit in self.pools.values() if fit.model)
        due = sorted((f.states[r].fitted_reads - f.pool.count(r), f.pool.name, r) for f in fitted for r in f.due)
        for start in range(0, len(due), RATERS_AT_ONCE):
            if time.monotonic() > deadline:
                break
            together = sorted((name, rater) for _, name, rater in due[start : start + RATERS_AT_ONCE])
            for name, theirs in groupby(together, itemgetter(0)):
                self.pools[name].start_refits(rater for _, rater in theirs)
            if due[start + RATERS_AT_ONCE :] or -due[start][0] >= 2 * self._settings.schedule.refit_every:
                for name, _ in together:
                    self.pools[name].finish_refits()

    def take_refits(self) -> Iterator[tuple[str, str, Refit]]:
        """Wait for the refits that were started, and yield each with its pool and its id."""
        for name, fit in self.pools.items():
            for refit in fit.take_refits():
                yield name, fit.fit_id(refit.rater), refit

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
            self._workers = Workers(settings.cluster.address, self._background)
        self._settings = settings
        for fit in self.pools.values():
            fit.settings = settings

    def close(self) -> None:
        self._workers.close()

    def _take_up(self, name: str) -> bool:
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
        return fit.problem is None


def _trackers(plugins: Plugins) -> dict[str, Tracker]:
    models = plugins.of("model")
    if missing := [name for name in (FACETS, SIGNAL) if name not in models]:
        reasons = "; ".join(failure.error for failure in plugins.failures)
        raise ModelError(f"Monitoring needs the model {missing[0]}, which did not load: {reasons}")
    return {name: models[name].implementation.tracker for name in (FACETS, SIGNAL)}
