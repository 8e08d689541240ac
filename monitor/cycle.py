"""One pass from new ratings to alerts. `run`, `replay`, `plan` and the demo all go through it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from functools import partial
from typing import Self

import numpy as np

from monitor.alerts import lifecycle
from monitor.context import Context
from monitor.delivery.alarms import active_alarms, clear_alarm, raise_alarm
from monitor.delivery.rereads import queue_rereads
from monitor.detection.programme import Programme, Subject
from monitor.detection.rereads import Rereads
from monitor.detection.review.cases import History
from monitor.detection.review.detectors import Detectors
from monitor.detection.review.reviewer import Reviewer
from monitor.detection.saving import Unsaved
from monitor.live_fit.fitter import Fitter, Scales
from monitor.ratings.rows import Rows
from monitor.records.concerns import Conclusions, Probation
from monitor.records.rereads import Reread
from monitor.storage import arrivals, fits, ratings
from monitor.storage.alerts import probations
from monitor.storage.rereads import all_rereads, save_rereads
from monitor.storage.store import Store


class Cycle:
    """If a pass raises, memory may be ahead of the store: close the cycle and make a new one."""

    def __init__(self, context: Context, background: bool = False) -> None:
        """With `background`, `catch_up` waits for no fit, and a later pass takes up the results."""
        self._context, store = context, context.store
        self.programme = Programme(context.settings)
        self.fitter = Fitter(context.settings, context.plugins, background)
        self.reviewer = Reviewer(self.programme, self.fitter.pools, Detectors(context.settings, context.plugins))
        self._rereads = Rereads(self.programme, self.reviewer.suspicions, all_rereads(store))
        self._unsaved = Unsaved(self.reviewer, fits.summaries(store))
        self._told: dict[str, str | None] = {each.key: each.message for each in active_alarms(store)}
        self._position = fits.position(store)
        self._known_arrival = self._position.arrival
        if fits.saved_pools(store):
            _restore(store, self.fitter, self.reviewer)
            for monitored in self.programme.pools.values():
                self._rereads.note(monitored, np.arange(len(monitored.pool.ledger)))
            if background:
                self.reviewer.schedule.spread_out(
                    [each for each, its in self.reviewer.histories.items() if not its.cases]
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.fitter.drain()
        self.close()

    @property
    def busy(self) -> bool:
        """Whether a pool fit or a refit is still to be taken up."""
        return self.fitter.busy

    def catch_up(self, now: datetime) -> None:
        """Deal with every change to the store's ratings, and save the results with their alerts."""
        store = self._context.store
        change, arrival = arrivals.latest(store), self._position.arrival
        for rows in ratings.changes_in_parts(store, self._position.change, change):
            self._absorb(rows)
            arrival = int(rows.arrival.max(initial=arrival))
        self.reviewer.schedule.hasten_idle(now)
        conclusions, asked = self._review(self.fitter.catch_up, probations(store), now)
        writes = self._writes(conclusions, now)
        if asked:
            writes.append(partial(queue_rereads, self._context, asked, now))
        if change != self._position.change:
            self._position = fits.Position(change, arrival)
            writes.append(partial(fits.save_position, store, self._position))
        self._record(conclusions, writes, now, ratings.count(store) if conclusions.concerns else 0)

    def step(self, rows: Rows, now: datetime, ratings_seen: int, is_last: bool = False) -> list[Reread]:
        """Deal with rows that did not come through the store, and return the second reads that are now asked for.

        Alerts are recorded, and the rest waits for `save`. After the last rows, everyone is looked at.
        """
        self._absorb(rows)
        if is_last:
            self.reviewer.schedule.hasten_everyone()
        conclusions, asked = self._review(self.fitter.gather, [], now)
        self._record(conclusions, [], now, ratings_seen)
        return asked

    def save(self, now: datetime) -> None:
        self.fitter.catch_up(self._scales())
        self._note_fits()
        conclusions = Conclusions()
        self._record(conclusions, self._writes(conclusions, now), now, 0)

    def reconfigure(self, context: Context) -> None:
        self._context, self.programme.settings = context, context.settings
        self.fitter.reconfigure(context.settings)
        self.reviewer.reconfigure(Detectors(context.settings, context.plugins))

    def close(self) -> None:
        self.fitter.close()

    def _absorb(self, rows: Rows) -> None:
        for monitored, touched, corrected in self.programme.absorb(rows, self._known_arrival):
            self.fitter.note(monitored.pool, touched, corrected)
            self.reviewer.schedule.note(monitored, touched, corrected)
            self._rereads.note(monitored, touched)
            self._unsaved.note_reads(monitored, touched)

    def _review(
        self, refit: Callable[[Scales], None], on_probation: list[Probation], now: datetime
    ) -> tuple[Conclusions, list[Reread]]:
        self._known_arrival = -1  # from here on, the ledgers see for themselves what is corrected
        self._unsaved.pools.update(each.name for each in self.programme.fit_what_is_due())
        refit(self._scales())
        conclusions = self.reviewer.review(on_probation)
        self._note_fits()
        return conclusions, self._rereads.ask(now)

    def _scales(self) -> Scales:
        pools = self.programme.pools
        return {name: each.scores.model.scales for name, each in pools.items() if each.scores.is_modelled}

    def _note_fits(self) -> None:
        self._unsaved.models |= self.fitter.take_models()
        for pool, refit in self.fitter.take_refits():
            self._unsaved.note_refit(pool, refit)

    def _writes(self, conclusions: Conclusions, now: datetime) -> list[Callable[[], None]]:
        changes, conclusions.rescore_lists = self._unsaved.take(now)
        writes: list[Callable[[], None]] = [partial(changes.save, self._context.store)] if changes else []
        if rereads := list(self._rereads.changed.values()):
            self._rereads.changed.clear()
            writes.append(partial(save_rereads, self._context.store, rereads))
        return writes

    def _record(
        self, conclusions: Conclusions, writes: list[Callable[[], None]], now: datetime, ratings_seen: int
    ) -> None:
        context = self._context
        news = {key: message for key, message in self._alarms().items() if self._told.get(key) != message}
        if not (writes or news or conclusions):
            return
        with context.store.transaction():
            for write in writes:
                write()
            lifecycle.record(context, conclusions, now=now, ratings_seen=ratings_seen)
            for key, message in news.items():
                if message is None:
                    clear_alarm(context, key, now)
                else:
                    raise_alarm(context, key, message, now)
        self._told |= news

    def _alarms(self) -> dict[str, str | None]:
        """Return the state of each alarm that the cycle looks after; None is all clear."""
        detectors = self.reviewer.detectors
        running = {f"detector:{name}" for name in detectors.enabled}
        alarms: dict[str, str | None] = {k: None for k in self._told if k.startswith("detector:") and k not in running}
        alarms |= {f"detector:{name}": message for name, message in detectors.alarms.items()}
        for name, pool in self.programme.pools.items():
            alarms[f"fit:{name}".rstrip(":")] = f"{pool.problem}." if pool.problem else self.fitter.problem(name)
        return alarms


def stored_programme(context: Context) -> Programme:
    """Return the programme of the store's ratings, with the faults that monitoring has found allowed for."""
    programme = Programme(context.settings)
    with closing(Fitter(context.settings, context.plugins, background=False)) as fitter:
        reviewer = Reviewer(programme, fitter.pools, Detectors(context.settings, context.plugins))
        _restore(context.store, fitter, reviewer)
    return programme


def _restore(store: Store, fitter: Fitter, reviewer: Reviewer) -> None:
    """Take in the store's rows with what was concluded of them."""
    saved, parts = fits.saved_pools(store), ratings.changes_in_parts(store, 0, arrivals.latest(store))
    pools = {monitored.name: monitored.pool for rows in parts for monitored, _, _ in reviewer.programme.absorb(rows)}
    for name, pool in pools.items():
        fitter.restore(pool, *saved.get(name, (None, {})))
    for about, name, history in fits.histories(store):
        reviewer.histories[Subject(about, name)] = History.model_validate_json(history)  # type: ignore[arg-type]
    programme = reviewer.programme
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as threads:  # NumPy lets go of the interpreter on long arrays
        list(threads.map(lambda pool: pool.fit_if_due(programme.settings), programme.pools.values()))
    reviewer.recall()
