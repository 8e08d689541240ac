"""Watches one pool: refits the raters who are due, and looks at those with new evidence."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from monitor.detection.evidence.findings import Finding
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.sequential import LEAST_READS
from monitor.detection.judging.attribution import is_correction, is_own_fault, main_partner, weigh
from monitor.detection.judging.docket import Docket
from monitor.detection.judging.panel import Detector, Panel, Trial
from monitor.detection.judging.peers import allow_for_peers, could_be_the_responses, held_back
from monitor.detection.judging.probation import fresh_reads, judge_probation
from monitor.detection.judging.summaries import trend_points
from monitor.detection.tracking.pool import Pool
from monitor.detection.tracking.posteriors import Posteriors, Refit
from monitor.live_fit.pool_fit import PoolModel
from monitor.ratings.rows import Rows
from monitor.records.concerns import Conclusions, Probation
from monitor.records.results import RaterSummary, TrendPoint
from monitor.settings import Settings

EVIDENCE_A_READ = 0.7
MOST_UNSEEN = 10
"""A rater is looked at again once new reads could have closed the way to an alert at that rate, or are this many."""
FREQUENT_PARTNER, NEWCOMER_READS = 3, 300
POOL_GROWTH = 0.02
"""The pool is looked at again once its expert-scored reads have grown by this share."""


@dataclass
class Unsaved:
    """What has changed since the store was last written."""

    model: bool = False
    raters: set[int] = field(default_factory=set)
    counts: set[int] = field(default_factory=set)
    """Raters with new reads, whose standing can wait until they are next looked at."""
    latest: dict[int, Refit] = field(default_factory=dict)
    refits: list[tuple[int, str, float, list[TrendPoint]]] = field(default_factory=list)
    """The rater, the fit's id, its least ESS, and where the rater then stood."""


class Judge:
    def __init__(self, pool: Pool, panel: Panel) -> None:
        self.pool, self.panel, self.posteriors = pool, panel, Posteriors(pool)
        self.unsaved = Unsaved()
        self.summaries: dict[int, RaterSummary] = {}
        """As last saved."""
        self.due: set[int] = set()
        self._unseen: Counter[int] = Counter()
        self._patience: dict[int, float] = {}
        self._corrected: set[int] = set()
        self._checked_unseen, self._checked_patience, self._keys_corrected = 0, 0.0, False

    def absorb(self, rows: Rows, known_arrival: int = -1) -> None:
        pool, ledger = self.pool, self.pool.ledger
        touched, corrected = pool.absorb(rows, known_arrival)
        raters, response = set(ledger.rater[touched].tolist()), ledger.response[touched]
        self.unsaved.counts |= raters
        self.due |= {rater for rater in raters if self.is_due(rater)} | set(ledger.rater[corrected].tolist())
        self._unseen.update(ledger.rater[touched[pool.references.slots[response, 1] >= 0]].tolist())
        self._corrected |= set(ledger.rater[pool.references.beside(ledger, corrected)].tolist())
        self._checked_unseen += int((pool.references.key[response] >= 0).sum())
        self._keys_corrected |= bool((pool.references.key[ledger.response[corrected]] >= 0).any())

    def is_due(self, rater: int) -> bool:
        every = self.pool.settings.schedule.refit_every
        return len(self.pool.own_reads[rater]) // every > self.pool.raters[rater].fitted_reads // every

    def install(self, model: PoolModel) -> None:
        old = self.pool.model
        if old and (old.domains, old.groups, old.scales) != (model.domains, model.groups, model.scales):
            self.posteriors.forget_draws()
            self.unsaved.latest.clear()
            self.due |= {rater for rater, state in enumerate(self.pool.raters) if state.refits}
        self.due |= {rater for rater, state in enumerate(self.pool.raters) if state.problem}
        self.pool.install(model)
        self.unsaved.model = True

    def reconfigure(self, settings: Settings, panel: Panel) -> None:
        """Adopt new settings, and look again at whoever has a case from a detector that they switch off."""
        self.pool.reconsider(settings)
        self.panel, self._checked_patience = panel, 0
        for rater, state in enumerate(self.pool.raters):
            if any(case.detector not in panel.for_raters for case in state.cases):
                self._unseen[rater] += MOST_UNSEEN

    def fail(self, problem: str) -> None:
        """Note that the pool could not be fitted. Any earlier fit stays in use."""
        self.pool.problem, self.unsaved.model = problem.rstrip("."), True

    def review(self, probations: Mapping[str, Probation], now: datetime, deadline: float, outcome: Conclusions) -> None:
        """Do what is due. Refits that `deadline`, on the monotonic clock, leaves no time for stay due."""
        pool, numbers = self.pool, self.pool.ledger.raters.numbers
        if pool.model is None:
            return
        if self._checked_unseen >= self._checked_patience or self._keys_corrected:
            self._look_at_pool(outcome)
        on_probation = {numbers[rater_id]: each for rater_id, each in probations.items() if rater_id in numbers}
        refitted = set()
        for rater in sorted(
            self.due, key=lambda rater: (pool.raters[rater].fitted_reads - len(pool.own_reads[rater]), rater)
        ):
            if time.monotonic() < deadline:
                self._refit(rater, now)
                refitted.add(rater)

        ready = {r for r, unseen in self._unseen.items() if unseen >= self._patience.get(r, 0)}
        accused = []
        for rater in sorted(refitted | ready | self._corrected | (on_probation.keys() & self._unseen.keys())):
            if pool.is_expert(rater):
                self._unseen.pop(rater, None)
            elif rater in on_probation:
                self._look_in_probation(rater, on_probation[rater], outcome)
            elif (strength := self._look(rater, outcome, refitted=rater in refitted)) is not None:
                accused.append((-strength, rater))
        # The clearest case comes first, since its reads may be all that speaks against the next.
        for _, rater in sorted(accused):
            self._confirm(rater, now, outcome, refitted)
        self._corrected.clear()

    def begin_probation(self, probation: Probation) -> None:
        if (rater := self.pool.ledger.raters.numbers.get(probation.rater_id)) is not None:
            self._unseen[rater] += 1

    def fit_id(self, rater: int | None = None) -> str:
        """The pool fit's number, then the rater's refit's."""
        return f"{self.pool.roster.model.number}.{0 if rater is None else self.pool.raters[rater].refits}"

    def _refit(self, rater: int, now: datetime) -> None:
        self.due.discard(rater)
        self.unsaved.raters.add(rater)
        new_reads = len(self.pool.own_reads[rater]) - self.pool.raters[rater].fitted_reads
        if refit := self.posteriors.refit(rater):
            trend = trend_points(self.pool, rater, new_reads, now)
            self.unsaved.refits.append((rater, self.fit_id(rater), refit.min_ess, trend))
            if refit.problem is None:
                self.unsaved.latest[rater] = refit

    def _look(self, rater: int, outcome: Conclusions, *, refitted: bool) -> float | None:
        """Return the strength of the evidence if it calls for a new `act` alert, which has to be confirmed."""
        reads, trials = self._weigh(rater)
        docket = self._docket(rater, outcome)
        if accusing := self._accusing(trials, docket):
            return max(trial.surplus for trial in accusing)
        self._conclude(rater, docket, reads, trials, refitted)
        return None

    def _confirm(self, rater: int, now: datetime, outcome: Conclusions, refitted: set[int]) -> None:
        """Look again after a fresh refit, and make sure that the fault is not the rater's partner's."""
        state, docket = self.pool.raters[rater], self._docket(rater, outcome)
        # A rater whose alert is held back by doubt is not refitted at every look.
        if rater not in refitted and (
            len(state.cases) == 0 or len(self.pool.own_reads[rater]) - state.fitted_reads > 5
        ):
            self._refit(rater, now)
            docket = self._docket(rater, outcome)
        for partner in self._unknown_partners(rater):
            self._refit(partner, now)
        self.pool.refresh(self.pool.current(rater).reads)
        reads, trials = self._weigh(rater)
        for trial in self._accusing(trials, docket):
            if trial.alert and trial.alert.finding and not self._is_own_fault(rater, reads, trial, trial.alert.finding):
                trials[trial.detector.name] = trial.doubted(
                    "It is not yet clear whether their usual partner is the cause."
                )
        self._conclude(rater, docket, reads, trials, refitted=True)

    def _unknown_partners(self, rater: int) -> list[int]:
        """Return the rater's frequent partners whose fit rests on under a third of their reads: newcomers, mostly."""
        pool, reads = self.pool, self.pool.reads_of(rater)
        frequent = np.flatnonzero(np.bincount(reads.partners[reads.compared]) >= FREQUENT_PARTNER).tolist()
        fitted = {each: max(pool.roster.fitted_reads[each], pool.raters[each].fitted_reads) for each in frequent}
        return [each for each in frequent if 3 * fitted[each] < len(pool.own_reads[each]) < NEWCOMER_READS]

    def _conclude(
        self, rater: int, docket: Docket, reads: RaterReads, trials: dict[str, Trial], refitted: bool
    ) -> None:
        state = self.pool.raters[rater]
        before = [case.model_copy() for case in state.cases]
        if refitted and docket.resolve(trials, reads, self.panel.detection):
            reads, trials = self._weigh(rater)
            for trial in self._accusing(trials, docket):
                trials[trial.detector.name] = trial.doubted("An earlier fault has only just ended.")
        docket.withdraw(trials, reads, corrected=rater in self._corrected, refitted=refitted)
        for trial in trials.values() if state.refits and state.problem is None else ():
            for alert in trial.alerts:
                if refitted or docket.is_news(trial, alert):
                    docket.report(trial, alert, reads)
        if state.cases != before:
            self.pool.review_trust(rater)

    def _weigh(self, rater: int, *, in_probation: bool = False) -> tuple[RaterReads, dict[str, Trial]]:
        """Return the rater's reads and trials, allowing for harder responses wherever they could change a decision."""
        reads, cases = self.pool.reads_of(rater), self.pool.raters[rater].acting
        trials, acting = self._trials(rater, reads), {case.detector for case in cases}
        at_stake = in_probation or could_be_the_responses(trials, cases)
        if at_stake and (allowed := allow_for_peers(self.pool, rater, reads)):
            reads, first, trials = allowed, trials, self._trials(rater, allowed)
            trials |= {name: held_back(first[name], trials[name]) for name in trials.keys() - acting}
        # Evidence for a fault too small to matter can be ample, and says nothing of when to look again.
        shortfalls = (-t.surplus for name, t in trials.items() if name not in acting and (t.alert or t.surplus < 0))
        self._patience[rater] = min(min(shortfalls, default=np.inf) / EVIDENCE_A_READ, MOST_UNSEEN)
        self._patience[rater] = max(self._patience[rater], LEAST_READS - len(reads))
        self._unseen.pop(rater, None)
        self.unsaved.raters.add(rater)
        return reads, trials

    def _trials(self, rater: int, reads: RaterReads) -> dict[str, Trial]:
        def examine(detector: Detector, reads: RaterReads, leftover: float) -> Trial:
            if len(reads) < LEAST_READS:
                return Trial(detector)
            return self.panel.examine(detector, rater, reads, self.posteriors, leftover)

        cases = self.pool.raters[rater].acting
        acting = {case.detector for case in cases}
        trials = weigh(examine, self.panel.for_raters.values(), reads, acting)
        for name, trial in trials.items():
            if name not in acting and is_correction(trial, cases):
                trials[name] = trial.doubted("This is a move back towards the standard.")
        return trials

    def _accusing(self, trials: dict[str, Trial], docket: Docket) -> list[Trial]:
        return [t for t in trials.values() if t.alert and t.level() == "act" and docket.is_news(t, t.alert)]

    def _is_own_fault(self, rater: int, reads: RaterReads, trial: Trial, finding: Finding) -> bool:
        if (partner := main_partner(reads, finding)) is None:
            return True

        def apart(one: int, other: int) -> tuple[RaterReads, Trial]:
            alone = self.pool.reads_of(one, without=other)
            if len(alone) < LEAST_READS:
                return alone, Trial(trial.detector)
            return alone, self.panel.examine(trial.detector, one, alone, self.posteriors)

        return is_own_fault(finding, apart(rater, partner), apart(partner, rater))

    def _look_in_probation(self, rater: int, probation: Probation, outcome: Conclusions) -> None:
        pool = self.pool
        reads, on_all = self._weigh(rater, in_probation=True)
        fresh = fresh_reads(reads.timeline, probation)
        on_fresh = self._trials(rater, reads.only(fresh))
        if pool.raters[rater].problem is None:
            docket = self._docket(rater, outcome)
            if judge_probation(docket, reads, fresh, on_all, on_fresh, self.panel.detection):
                pool.review_trust(rater)
                self.due.add(rater)

    def _look_at_pool(self, outcome: Conclusions) -> None:
        pool = self.pool
        reads, docket = pool.checked_reads(), self._docket(None, outcome)
        pool.suspect([key.response_id for key in reads.suspect_keys])
        trials = {
            name: self.panel.examine_pool(detector, reads) if len(reads) >= LEAST_READS else Trial(detector)
            for name, detector in self.panel.for_pools.items()
        }
        if not docket.resolve(trials, reads, self.panel.detection):
            docket.withdraw(trials, reads, corrected=self._keys_corrected, refitted=True)
            pool.expert_shift = None
            for trial in trials.values():
                for alert in trial.alerts:
                    docket.report(trial, alert, reads)
                    if (drift := alert.finding) and drift.series is reads.severity:
                        pool.expert_shift = drift.pattern.onset, drift.size.mean, float(drift.affected.mean())
        self._checked_unseen, self._keys_corrected = 0, False
        self._checked_patience = max(LEAST_READS, POOL_GROWTH * len(reads))

    def _docket(self, rater: int | None, outcome: Conclusions) -> Docket:
        pool = self.pool
        if rater is None:
            return Docket(pool.history, outcome, pool.name, None, None, self.fit_id())
        rater_id = pool.ledger.raters.labels[rater]
        return Docket(
            pool.raters[rater],
            outcome,
            pool.name,
            rater_id,
            pool.ledger.teams.labels[pool.ledger.team[pool.own_reads[rater][-1]]] or None,
            self.fit_id(rater),
        )
