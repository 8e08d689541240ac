"""Decides when each subject is looked at: as soon as new reads could have brought an alert within reach."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from monitor._util.arrays import Ints
from monitor.detection.programme import MonitoredPool, Subject
from monitor.detection.review.detectors import EnabledDetector, Look

SINGLE_READ = 0.25
"""New reads are counted in compared ones, and a single read is worth this much."""
EVIDENCE_A_READ = {"person": 0.5, "team": 0.06, "pool": 0.06}
"""The log evidence that one new read of a large fault could bring."""
MOST_UNSEEN = {"person": 16, "team": 150, "pool": 150}
LONG_HISTORY, LONG_SHARE = 1000, 0.03
"""A look takes time in proportion to the reads. Past so many, looks are up to this share of them apart."""
FAR_SHORT, PATIENT_SHARE = 5.0, 0.2
"""A detector may use its patience when it lacks this much log evidence, and for at most this share of the reads."""


class Schedule:
    def __init__(self) -> None:
        self.unseen: defaultdict[Subject, float] = defaultdict(float)
        self.corrected: set[Subject] = set()
        self._patience: dict[Subject, float] = {}
        self._waits: dict[Subject, dict[str, float]] = {}
        """By detector, the new reads that it can still wait for."""

    def note(self, monitored: MonitoredPool, touched: Ints, corrected: Ints) -> None:
        """A read is news for its rater, its partner and their teams. It is for the pool if the expert scored it."""
        pool, ledger = monitored.pool, monitored.pool.ledger
        few_readers = touched[pool.references.slots[ledger.response[touched], 3] < 0]
        reads = np.union1d(touched, pool.references.beside(ledger, few_readers))
        reads = reads[~ledger.is_criterion[reads]]
        weight, whole = np.where(pool.is_compared(reads), 1, SINGLE_READ), Subject("pool", pool.name)
        for about, labels, numbers in (("person", ledger.raters, ledger.rater), ("team", ledger.teams, ledger.team)):
            found, place = np.unique(numbers[reads], return_inverse=True)
            for number, total in zip(found.tolist(), np.bincount(place, weight).tolist(), strict=True):
                if labels.labels[number]:
                    self.unseen[Subject(about, labels.labels[number])] += total  # type: ignore[arg-type]
        if checked := int((pool.references.key[ledger.response[reads]] >= 0).sum()):
            self.unseen[whole] += checked
        if len(corrected):
            beside = pool.references.beside(ledger, corrected)
            self.corrected |= {
                Subject("person", ledger.raters.labels[each]) for each in np.unique(ledger.rater[beside])
            }
            self.corrected |= {Subject("team", ledger.teams.labels[each]) for each in np.unique(ledger.team[beside])}
            if (pool.references.key[ledger.response[corrected]] >= 0).any():
                self.corrected.add(whole)

    def spread_out(self, subjects: Sequence[Subject]) -> None:
        """After a restart, let these wait for new reads as they otherwise would, and not all fall due at once."""
        for subject, share in zip(subjects, np.linspace(0, 1, len(subjects)).tolist(), strict=True):
            self._patience[subject] = share * MOST_UNSEEN[subject.about]

    def hasten(self, subject: Subject) -> None:
        self.unseen[subject] = np.inf

    def due(self) -> set[Subject]:
        return {each for each, unseen in self.unseen.items() if unseen >= self._patience.get(each, 0)} | self.corrected

    def overdue(self) -> list[Subject]:
        """Return those with more new reads than usual: after a backlog, or with a long history."""
        return [each for each, unseen in self.unseen.items() if unseen > 1.5 * MOST_UNSEEN[each.about]]

    def due_detectors(self, subject: Subject, detectors: Sequence[EnabledDetector]) -> list[EnabledDetector]:
        waits = {} if subject in self.corrected else self._waits.get(subject, {})
        return [each for each in detectors if waits.get(each.name, 0) <= self.unseen.get(subject, np.inf)]

    def looked_at(self, subject: Subject, reads: int, looks: list[Look], shortfall: float) -> None:
        """`shortfall` is the least log evidence that any detector lacks for an alert."""
        patience = min(max(shortfall, 0.5) / EVIDENCE_A_READ[subject.about], MOST_UNSEEN[subject.about])
        if_long = LONG_SHARE * (reads - LONG_HISTORY) * (1 if subject.about == "person" else SINGLE_READ)
        self._patience[subject] = max(patience, if_long * np.clip(shortfall / FAR_SHORT, 0.2, 1))
        seen = self.unseen.pop(subject, 0)
        self._waits[subject] = {name: wait - seen for name, wait in self._waits.get(subject, {}).items()} | {
            each.detector.name: min(each.detector.declared.patience, PATIENT_SHARE * reads)
            * (each.surplus < -FAR_SHORT)
            for each in looks
        }
