"""One pass from new ratings to alerts. `run`, `replay`, `plan` and the demo all go through it."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime
from functools import partial
from typing import Self

import structlog

from monitor._util.workers import Workers
from monitor.alerts import lifecycle
from monitor.context import Context
from monitor.delivery.alarms import active_alarms, clear_alarm, raise_alarm
from monitor.detection.judging.judge import Judge
from monitor.detection.judging.panel import Panel
from monitor.detection.judging.saving import restore, take_changes
from monitor.detection.tracking.pool import Pool
from monitor.errors import ClusterError, ModelError, MonitorError
from monitor.live_fit.pool_fit import FACETS, SIGNAL, PoolModel
from monitor.live_fit.protocol import Tracker
from monitor.loading.plugins import Plugins
from monitor.ratings.ledger import by_pool
from monitor.ratings.rows import Rows
from monitor.records.concerns import Conclusions, Probation
from monitor.storage import fits, ratings
from monitor.storage.alerts import probations

RETRY_SECONDS = 60
REFIT_SECONDS = 2.0
"""In the background, a pass spends no longer on a backlog of refits, so that new evidence is not kept waiting."""

log = structlog.get_logger()


class Cycle:
    """If a pass raises, memory may be ahead of the store: close the cycle and make a new one."""

    def __init__(self, context: Context, background: bool = False) -> None:
        """With `background`, pool fits run beside the passes, and a long backlog is spread over several."""
        self._context, self._background = context, background
        self._trackers = _trackers(context.plugins)
        self._panel = Panel(context.settings, context.plugins)
        self._workers = Workers(context.settings.cluster.address, background)
        self.judges: dict[str, Judge] = {}
        self._fitting: dict[str, Future[PoolModel]] = {}
        self._retry_at: dict[str, float] = {}
        self._probations: list[Probation] = []
        self._told: dict[str, str | None] = {each.key: each.message for each in active_alarms(context.store)}
        self._position = fits.position(context.store)
        self._known_arrival = self._position.arrival
        if saved := fits.saved_pools(context.store):
            for name, rows in by_pool(ratings.changes(context.store, 0)[0]):
                self._judge(name).pool.absorb(rows)
                if name in saved:
                    restore(self.judges[name], saved[name])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def busy(self) -> bool:
        """Whether a pool fit or a refit is still to be taken up."""
        return bool(self._fitting) or any(judge.due and judge.pool.model for judge in self.judges.values())

    def catch_up(self, now: datetime) -> None:
        """Deal with every change to the store's ratings, and save the results with their alerts."""
        store = self._context.store
        rows, change = ratings.changes(store, self._position.change)
        outcome = self._review(rows, probations(store), now)
        writes = self._writes(outcome)
        if change != self._position.change:
            self._position = fits.Position(change, int(rows.arrival.max(initial=self._position.arrival)))
            writes.append(partial(fits.save_position, store, self._position))
        self._record(outcome, writes, now, ratings.count(store) if outcome.concerns else 0)

    def step(self, rows: Rows, now: datetime, ratings_seen: int) -> None:
        """Deal with rows that did not come through the store. Alerts are recorded; the rest waits for `save`."""
        self._record(self._review(rows, [], now), [], now, ratings_seen)

    def save(self, now: datetime) -> None:
        outcome = Conclusions()
        self._record(outcome, self._writes(outcome), now, 0)

    def reconfigure(self, context: Context) -> None:
        if context.settings.cluster != self._context.settings.cluster:
            self._workers.close()
            self._workers = Workers(context.settings.cluster.address, self._background)
        self._context, self._panel = context, Panel(context.settings, context.plugins)
        for judge in self.judges.values():
            judge.reconfigure(context.settings, self._panel)

    def close(self) -> None:
        self._workers.close()

    def _judge(self, name: str) -> Judge:
        if name not in self.judges:
            self.judges[name] = Judge(Pool(name, self._context.settings, self._trackers), self._panel)
        return self.judges[name]

    def _review(self, rows: Rows, on_probation: list[Probation], now: datetime) -> Conclusions:
        for name, its_rows in by_pool(rows):
            self._judge(name).absorb(its_rows, self._known_arrival)
        self._known_arrival = -1  # from here on, the ledgers see for themselves what is corrected
        self._fit_pools()

        known, self._probations = self._probations, on_probation
        for probation in self._probations:
            for name in filter(probation.covers, self.judges if probation not in known else ()):
                self.judges[name].begin_probation(probation)
        outcome, deadline = Conclusions(), time.monotonic() + (REFIT_SECONDS if self._background else math.inf)
        for name, judge in self.judges.items():
            judge.review(
                {each.rater_id: each for each in self._probations if each.covers(name)}, now, deadline, outcome
            )
        return outcome

    def _fit_pools(self) -> None:
        for name, judge in self.judges.items():
            if self._retry_at.get(name, math.inf) <= time.monotonic():
                del self._retry_at[name]
                judge.pool.fit_again()
            try:
                if name not in self._fitting and (job := judge.pool.fit_job()):
                    self._fitting[name] = self._workers.submit(job)
            except MonitorError as error:
                judge.fail(str(error))
        for name, fitting in list(self._fitting.items()):
            if self._background and not fitting.done():
                continue
            try:
                model = self._fitting.pop(name).result()
            except ClusterError as error:
                if not self._background:
                    raise
                self.judges[name].fail(str(error))
                self._retry_at[name] = time.monotonic() + RETRY_SECONDS
            except Exception as error:
                log.warning("pool fit failed", pool=name, exc_info=not isinstance(error, MonitorError))
                self.judges[name].fail(str(error) or type(error).__name__)
            else:
                log.debug("pool fitted", pool=name, reads=model.reads, number=model.number)
                self.judges[name].install(model)

    def _writes(self, outcome: Conclusions) -> list[Callable[[], None]]:
        changes = take_changes(self.judges.values(), outcome)
        return [partial(changes.save, self._context.store)] if changes else []

    def _record(self, outcome: Conclusions, writes: list[Callable[[], None]], now: datetime, ratings_seen: int) -> None:
        context = self._context
        news = {key: message for key, message in self._alarms().items() if self._told.get(key) != message}
        if not (writes or news or outcome):
            return
        with context.store.transaction():
            for write in writes:
                write()
            lifecycle.record(context, outcome, now=now, ratings_seen=ratings_seen)
            for key, message in news.items():
                if message is None:
                    clear_alarm(context, key, now)
                else:
                    raise_alarm(context, key, message, now)
        self._told |= news

    def _alarms(self) -> dict[str, str | None]:
        """Return the state of each alarm that the cycle looks after; None is all clear."""
        panel = self._panel
        running = {f"detector:{name}" for name in (*panel.for_raters, *panel.for_pools)}
        alarms: dict[str, str | None] = {k: None for k in self._told if k.startswith("detector:") and k not in running}
        alarms |= {f"detector:{name}": message for name, message in panel.troubles.items()}
        for name, judge in self.judges.items():
            pool, where = judge.pool, f" in pool {name}" if name else ""
            failed = [
                (pool.ledger.raters.labels[r], state.problem) for r, state in enumerate(pool.raters) if state.problem
            ]
            problem = None
            if pool.problem:
                problem = f"The fit of all raters{where} failed: {pool.problem}."
            elif failed:
                problem = (
                    f"The latest refit failed its diagnostics for {len(failed)} rater(s){where}, who get no alerts "
                    f"until one passes. For {failed[0][0]}, {failed[0][1]}."
                )
            alarms[f"fit:{name}".rstrip(":")] = problem
        return alarms


def _trackers(plugins: Plugins) -> dict[str, Tracker]:
    models = plugins.of("model")
    if missing := [name for name in (FACETS, SIGNAL) if name not in models]:
        reasons = "; ".join(failure.error for failure in plugins.failures)
        raise ModelError(f"Monitoring needs the model {missing[0]}, which did not load: {reasons}")
    return {name: models[name].implementation.tracker for name in (FACETS, SIGNAL)}
