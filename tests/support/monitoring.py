"""The real cycle on a real store, fed a simulated window a little at a time."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from monitor.commands.alerts import alerts
from monitor.commands.status import status
from monitor.context import Context
from monitor.cycle import Cycle
from monitor.loading.settings import check_settings
from monitor.simulation.scoring import replayed_alerts
from monitor.simulation.windows import Design, simulate
from monitor.storage import ratings
from monitor.storage.store import Store


def small_window(*faults, seed=0, **design):
    return simulate(Design(**{"raters": 8, "per_rater": 150, "faults": faults} | design), seed)


def replayed(window, **settings):
    return replayed_alerts(window, *check_settings(settings, Path.cwd()))


def acts(raised):
    return [(alert["rater_id"], alert["detector"]) for alert in raised if alert["level"] == "act"]


def shifted(rows, which, points):
    return replace(rows, score=np.where(which, (rows.score + points).clip(1, 5), rows.score))


class Monitor:
    def __init__(self, folder, **settings):
        self.store = Store(folder / "monitor.duckdb")
        self.context = Context(*check_settings(settings, folder), self.store)
        self.cycle = Cycle(self.context)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cycle.close()
        self.store.close()

    def feed(self, rows, batch=400):
        for start in range(0, len(rows), batch):
            ratings.add_rows(self.store, rows[start : start + batch])
            self.catch_up()

    def catch_up(self):
        self.cycle.catch_up(datetime.now(UTC))

    def states(self):
        """Return the state of each alert that reached `act`."""
        raised = alerts(self.context)["alerts"]
        return [(alert["rater_id"], alert["detector"], alert["state"]) for alert in raised if alert["level"] == "act"]

    def status(self):
        return status(self.context)

    def rater(self, rater_id):
        return next(rater for rater in self.status()["raters"] if rater["rater_id"] == rater_id)
