"""Decides when each subject is looked at: as soon as new reads could have brought an alert within reach.

A look takes time in proportion to the subject's reads. So while nothing points to a fault, the looks are a share of
those reads apart, and the running odds stand in between them. That keeps the cost for each read level.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import islice

import numpy as np

from monitor._util.arrays import Ints, distinct
from monitor.detection.programme import MonitoredPool, Programme, Subject
from monitor.detection.residuals.reads import RaterReads
from monitor.detection.review.detectors import EnabledDetector, Look
from monitor.detection.review.running_odds import RunningOdds

SINGLE_READ = 0.25
"""New reads are counted in compared ones, and a single read is worth this much."""
EVIDENCE_A_READ = {"person": 0.5, "team": 0.06, "pool": 0.06}
"""The log evidence that one new read of a large fault could bring."""
MOST_UNSEEN = {"person": 16, "team": 150, "pool": 150}
"""A detector that declares no patience waits for no more new reads than this."""
LONG_HISTORY, LONG_SHARE = 1000, 0.03
"""Past so many reads, even such a detector waits for this share of them, or down to a tenth of it near an alert."""
FAR_SHORT, FAR_SHORT_IF_DIRECTED = 3.5, 5.5
"""A detector that lacks this much log evidence may use its patience. Choosing second reads needs earlier notice."""
PATIENT_SHARE, BESIDE_AN_ALERT, CASE_SHARE = 0.7, 0.3, 0.1
"""Patience lasts for at most this share of the reads so far: while nothing is found, when another detector has sent an
alert and so the running odds are no guide, and once this one has found something."""
ODDS_EVERY, BACKLOG = 6, 20_000
"""The running odds take in new reads once anyone has so many. With a backlog of this size, everyone is looked at."""
IDLE, IDLE_AT_ONCE = timedelta(hours=1), 10


class Schedule:
    def __init__(self, programme: Programme) -> None:
        self.unseen: defaultdict[Subject, float] = defaultdict(float)
        self.corrected: set[Subject] = set()
        self._programme, self._odds = programme, RunningOdds()
        self._patience: dict[Subject, float] = {}
        self._waits: dict[Subject, dict[str, float]] = {}
        """The new reads that each subject's next look can wait for, and that each of their detectors can."""
        self._since: dict[Subject, tuple[float, datetime]] = {}
        """Each subject's unseen reads, and since when they have been so many."""
        self._new: defaultdict[str, list[Ints]] = defaultdict(list)
        self._new_counts: defaultdict[str, int] = defaultdict(int)
        """The reads that the running odds have not taken in, by pool, and how many those are for each person."""

    def note(self, monitored: MonitoredPool, touched: Ints, corrected: Ints) -> None:
        """A read is news for its rater, its partner and their teams. It is for the pool if the expert scored it."""
        pool, ledger = monitored.pool, monitored.pool.ledger
        few_readers = touched[pool.references.slots[ledger.response[touched], 3] < 0]
        reads = distinct(touched, pool.references.beside(ledger, few_readers))
        reads = reads[~ledger.is_criterion[reads]]
        weight, whole = np.where(pool.is_compared(reads), 1, SINGLE_READ), Subject("pool", pool.name)
        for about, labels, numbers in (("person", ledger.raters, ledger.rater), ("team", ledger.teams, ledger.team)):
            totals = np.bincount(numbers[reads], weight)
            for number, total in zip(totals.nonzero()[0].tolist(), totals[totals > 0].tolist(), strict=True):
                if labels.labels[number]:
                    self.unseen[Subject(about, labels.labels[number])] += total  # type: ignore[arg-type]
        self._new[pool.name].append(reads)
        counts = np.bincount(ledger.rater[reads[~ledger.is_automated[reads]]])
        for number in counts.nonzero()[0].tolist():
            self._new_counts[ledger.raters.labels[number]] += int(counts[number])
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
        """After a restart or a reload, run all of these subjects' detectors soon, but not all at once."""
        for subject, share in zip(subjects, np.linspace(0, 1, len(subjects)).tolist(), strict=True):
            self._patience[subject] = self.unseen.get(subject, 0) + share * MOST_UNSEEN[subject.about]
            self._waits.pop(subject, None)

    def hasten(self, subject: Subject) -> None:
        self.unseen[subject] = np.inf

    def hasten_everyone(self) -> None:
        self.unseen.update(dict.fromkeys(self.unseen, np.inf))

    def hasten_idle(self, now: datetime) -> None:
        """Look at a few of those who have stopped scoring, so that their last reads do not go unseen."""
        known, self._since = self._since, {}
        for subject, unseen in self.unseen.items():
            self._since[subject] = known[subject] if subject in known and known[subject][0] == unseen else (unseen, now)
        idle = (subject for subject, (_, since) in self._since.items() if now - since >= IDLE)
        for subject in islice(idle, IDLE_AT_ONCE):
            self.hasten(subject)

    def look_within(self, subject: Subject, reads: float) -> None:
        """Run all of a subject's detectors after at most so many more reads."""
        limit = self.unseen.get(subject, 0) + reads
        self._waits[subject] = {name: min(wait, limit) for name, wait in self._waits.get(subject, {}).items()}
        self._patience[subject] = min(self._patience.get(subject, 0), limit)

    def due(self) -> set[Subject]:
        self._update_odds()
        return {each for each, unseen in self.unseen.items() if unseen >= self._patience.get(each, 0)} | self.corrected

    def overdue(self) -> list[Subject]:
        """Return those with more new reads than usual: after a backlog, or with a long history."""
        return [each for each, unseen in self.unseen.items() if unseen > 1.5 * MOST_UNSEEN[each.about]]

    def due_detectors(self, subject: Subject, detectors: Sequence[EnabledDetector]) -> list[EnabledDetector]:
        """Patient detectors that are nearly due run too, so that they need no look of their own."""
        waits = {} if subject in self.corrected else self._waits.get(subject, {})
        unseen = self.unseen.get(subject, np.inf)
        return [
            each for each in detectors if waits.get(each.name, 0) <= unseen + min(unseen / 2, MOST_UNSEEN["person"])
        ]

    def looked_at(
        self,
        subject: Subject,
        reads: RaterReads,
        looks: list[Look],
        able: Sequence[EnabledDetector],
        acting: Collection[object],
    ) -> None:
        """`acting` has the identities of the alerts that have been sent."""
        seen, known, waits = self.unseen.pop(subject, 0), self._waits.get(subject, {}), dict[str, float]()
        worth = float(np.where(reads.compared, 1, SINGLE_READ).sum())
        for look in looks:
            wait = self._wait(subject, look, worth, len(reads), acting)
            waits[look.detector.name] = min(wait, waits.get(look.detector.name, np.inf))
        if len(waits) == len(able) and subject.about != "pool":
            self._odds.restart(subject, reads, looks, -self._far_short - 1)
        self._waits[subject] = {each.name: known.get(each.name, 0) - seen for each in able} | waits
        self._patience[subject] = min(self._waits[subject].values(), default=MOST_UNSEEN[subject.about])

    def _wait(self, subject: Subject, look: Look, worth: float, reads: int, acting: Collection[object]) -> float:
        """Return the new reads that a detector can wait for, given what the `reads` so far are `worth`."""
        can_rise = look.detector.common.level == "act" and look.identity not in acting
        if look.alert and can_rise and not look.alert.good_news:
            shortfall = max(-look.surplus, 1.5 * bool(look.doubt))
        else:  # evidence for a fault too small to matter can be ample, and says nothing of when to look again
            shortfall = np.inf if look.alert or look.surplus >= 0 else -look.surplus
        most = MOST_UNSEEN[subject.about]
        wait = min(max(max(shortfall, 0.5) / EVIDENCE_A_READ[subject.about], most / 2 * bool(acting)), most)
        if shortfall > self._far_short and not (look.evidence and look.evidence.has_used_draws):
            longest = max((BESIDE_AN_ALERT if acting else PATIENT_SHARE) * worth, 2 * most)
            longest = CASE_SHARE * worth if look.alert or look.surplus >= 0 else longest
            wait = max(wait, min(look.detector.declared.patience, longest))
        if_long = LONG_SHARE * (reads - LONG_HISTORY) * (1 if subject.about == "person" else SINGLE_READ)
        return max(wait, if_long * min(max(shortfall / 10, 0.1), 1))

    @property
    def _far_short(self) -> float:
        return FAR_SHORT_IF_DIRECTED if self._programme.settings.rereads else FAR_SHORT

    def _update_odds(self) -> None:
        count = sum(len(reads) for parts in self._new.values() for reads in parts)
        if max(self._new_counts.values(), default=count) < ODDS_EVERY:
            return
        pools = ((self._programme.pools[name], parts) for name, parts in self._new.items())
        new = [(pool, distinct(*parts)) for pool, parts in pools if pool.scores.is_modelled]
        self._new.clear()
        self._new_counts.clear()
        if count > BACKLOG:
            self.hasten_everyone()
        elif new := [(pool, reads) for pool, reads in new if len(reads)]:
            for subject, log_odds in self._odds.add(self._programme.tabulate(Subject("person", ""), new)).items():
                if log_odds > 0.5 - self._far_short and subject in self.unseen:
                    self.hasten(subject)
