"""The detectors on a simulated window, with no store and no model fits, so that a test takes a second or two."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from monitor.detection.programme import Programme, Subject
from monitor.detection.review.detectors import Detectors
from monitor.detection.review.reviewer import Reviewer
from monitor.live_fit.fitter import Fitter
from monitor.loading.settings import check_settings
from monitor.simulation.designs import PROGRAMME
from monitor.simulation.windows import simulate


def small_programme(*faults, seed=0, **design):
    return simulate(
        replace(PROGRAMME, **{"raters": 18, "per_rater": 400, "double": 0.2, "faults": faults} | design), seed
    )


class Review:
    def __init__(self, rows=None, looks=1, **given):
        settings, plugins = check_settings(given, Path.cwd())
        self.programme, self._fitter = Programme(settings), Fitter(settings, plugins, background=False)
        self.reviewer = Reviewer(self.programme, self._fitter.pools, Detectors(settings, plugins))
        self.concerns, self.verdicts = [], []
        if rows is not None:
            self.feed(rows, looks)

    def absorb(self, rows):
        for monitored, touched, corrected in self.programme.absorb(rows):
            self._fitter.note(monitored.pool, touched, corrected)
            self.reviewer.schedule.note(monitored, touched, corrected)
        self.programme.fit_what_is_due()
        return self

    def feed(self, rows, looks=1):
        for part in np.array_split(np.arange(len(rows)), looks):
            conclusions = self.absorb(rows[part]).reviewer.review([])
            self.concerns += conclusions.concerns
            self.verdicts += conclusions.verdicts

    def reads(self, rater_id):
        return self.programme.reads_of(Subject("person", rater_id))

    @property
    def acts(self):
        """The subject and detector of every alert that has reached `act`."""
        return sorted({(each.key.name, each.key.detector) for each in self.concerns if each.level == "act"})

    @property
    def endings(self):
        """Those of the `act` alerts."""
        ended = [(each.key.name, each.key.detector, each.outcome) for each in self.verdicts]
        return [each for each in ended if each[:2] in self.acts]

    def latest(self, detector):
        return [each for each in self.concerns if each.key.detector == detector][-1]
