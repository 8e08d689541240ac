"""Looks at each subject who is due, and confirms an accusation before it is made."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from monitor.detection.evidence import Evidence
from monitor.detection.programme import Programme, Subject
from monitor.detection.residuals.reads import RaterReads
from monitor.detection.review.attribution import is_own_fault, main_partner, weigh
from monitor.detection.review.cases import History
from monitor.detection.review.detectors import Detectors, EnabledDetector, Look
from monitor.detection.review.peers import against_peers, held_back, peer_reads
from monitor.detection.review.probation import WORDS, fresh_reads, probation_outcome
from monitor.detection.review.reporting import Reporter
from monitor.detection.review.schedule import Schedule
from monitor.detection.review.suspicions import Suspicions
from monitor.detection.sequential.bayes_factors import LEAST_READS
from monitor.detection.sequential.series import Allowance, Disagreement, allowance_for
from monitor.detection.sequential.tester import Terms
from monitor.live_fit.pool import LiveFit
from monitor.ratings.timeline import BEGINNING, Moment, Timeline
from monitor.records.concerns import Conclusions, Probation, ProbationVerdict

WIDEST_FIRST = {"pool": 0, "team": 1, "person": 2}
"""A fault that a pool or a team shares is found first, and held against no member."""
MANY_NEW_READS = 0.05
UNCLEAR_PARTNER = "It is not yet clear whether their usual partner is the cause."


class Reviewer:
    def __init__(self, programme: Programme, fits: Mapping[str, LiveFit], detectors: Detectors) -> None:
        self.programme, self.fits, self.detectors = programme, fits, detectors
        self.schedule = Schedule(programme)
        self.suspicions = Suspicions(self.schedule)
        self.histories: defaultdict[Subject, History] = defaultdict(History)
        self.looked_at: set[Subject] = set()
        """Those whose history may have changed since it was last saved."""
        self._probations: dict[Subject, Probation] = {}
        self._reviewed: dict[Subject, int] = {}
        self._allowed_until: dict[Subject, int] = {}
        """An arrival shortly before the last read that was allowed for, so that a detector has enough after it."""
        self._conclusions = Conclusions()

    def review(self, probations: Sequence[Probation]) -> Conclusions:
        """Look at whoever is due."""
        self._conclusions, known = Conclusions(), self._probations
        self._probations = {Subject("person", each.rater_id): each for each in probations}
        for subject, probation in self._probations.items():
            if subject in self.schedule.unseen or known.get(subject) != probation:
                self.schedule.hasten(subject)
        self._allow_for_new_reads([each for each in self.schedule.overdue() if self.histories[each].acting])
        due = self.schedule.due()
        for about in WIDEST_FIRST:
            self._look_at([each for each in due if each.about == about])
        self.schedule.corrected.clear()
        return self._conclusions

    def look_again(self, subjects: Sequence[Subject]) -> None:
        for subject in subjects:
            self.schedule.hasten(subject)
            self._reviewed.pop(subject, None)

    def reconfigure(self, detectors: Detectors) -> None:
        """If the terms have changed, look again at whoever has a case, and soon at the rest."""
        old, self.detectors = self.detectors, detectors
        if old.terms == detectors.terms:
            return
        self.schedule.spread_out([subject for subject, history in self.histories.items() if not history.cases])
        self.look_again([subject for subject, history in self.histories.items() if history.cases])

    def allow_for_unseen(self) -> None:
        """Allow for every `act` alert in the reads since its subject's last look, however few those are."""
        self._allow_for_new_reads([each for each in self.schedule.unseen if self.histories[each].acting], least=1)

    def recall(self) -> None:
        """After a restart, allow for the faults that stand before anyone is judged beside them."""
        for subject in self.histories:
            self._set_aside(subject)
            if any(case.detector not in self.detectors.enabled for case in self.histories[subject].cases):
                self.schedule.hasten(subject)
        self._allow_for_new_reads([subject for subject, history in self.histories.items() if history.cases])

    def reads_of(self, subject: Subject, after: int | None = None) -> RaterReads | None:
        return self.programme.reads_of(subject, self.histories[subject].points_of, after=after)

    def looks_for_cases(self, subject: Subject, reads: RaterReads) -> list[Look]:
        names = {case.detector for case in self.histories[subject].cases}
        return self._examine(subject, [each for each in self._able(subject) if each.name in names], reads, 0.0)

    def _allow_for_new_reads(self, subjects: list[Subject], least: int = LEAST_READS) -> None:
        """A fault carries on in reads that have not been looked at yet, and must not show in their partners."""
        for subject in sorted(subjects, key=lambda each: (WIDEST_FIRST[each.about], each.name)):
            until = self._allowed_until.get(subject)
            if (reads := self.reads_of(subject, until)) and len(reads) >= LEAST_READS + least * (until is not None):
                # If the pool has been refitted on many of them, the rater's values have taken up part of the fault.
                in_all = sum(len(self.programme.own_reads(subject, each)) for each in self.programme.pools_of(subject))
                are_many = len(reads) - LEAST_READS > MANY_NEW_READS * in_all
                self._allow_for(subject, reads, self.looks_for_cases(subject, reads), has_changed=are_many)

    def _look_at(self, subjects: list[Subject]) -> None:
        accused = []
        for subject in sorted(subjects):
            if (reads := self._begin_look(subject)) is None:
                continue
            if subject in self._probations:
                self._look_in_probation(subject, reads)
                continue
            looks, _ = self._weigh(subject, reads, with_peers=False)
            if accusing := self._accusing(subject, looks):
                accused.append((-max(each.surplus for each in accusing), subject))
            else:
                self._conclude(subject, reads, looks, in_full=False)
        # The clearest case comes first, since its reads may be all that speaks against the next.
        for _, subject in sorted(accused):
            self._confirm(subject)

    def _begin_look(self, subject: Subject) -> RaterReads | None:
        if subject.about == "person":
            for pool in self.programme.pools_of(subject):
                pool.refit_rater(min(self.programme.members[subject][pool.name]), if_outgrown=True)
        self.looked_at.add(subject)
        if (reads := self.reads_of(subject)) is None:
            self.schedule.unseen.pop(subject, None)
        return reads

    def _confirm(self, subject: Subject) -> None:
        """Look at the subject's pools and team first. Then look again, and rule out the responses and the partner."""
        if subject.about == "person" and (reads := self.reads_of(subject)):
            wider = [Subject("pool", name) for name in reads.sets.pools], [Subject("team", reads.teams[-1])]
            for subjects in wider:
                for each in (changed := [each for each in subjects if each in self.schedule.unseen]):
                    self.schedule.hasten(each)
                self._look_at(changed)
            for pool, places in zip(reads.pool_scores, reads.places, strict=True):
                partners = reads.table.partner_read[places]
                for partner in np.unique(pool.pool.ledger.rater[partners[partners >= 0]]).tolist():
                    self.programme.pools[pool.pool.name].refit_rater(partner, if_outgrown=True)
        if (reads := self._begin_look(subject)) is not None:
            looks, _ = self._weigh(subject, reads, with_peers=True)
            accusing = self._accusing(subject, looks)
            looks = [
                each.doubted(UNCLEAR_PARTNER) if each in accusing and not self._is_own_fault(subject, each) else each
                for each in looks
            ]
            self._conclude(subject, reads, looks, in_full=True)

    def _weigh(self, subject: Subject, reads: RaterReads, *, with_peers: bool) -> tuple[list[Look], RaterReads]:
        """Return the looks and the reads that they are of, allowing for harder responses where that could matter."""
        history, examine = self.histories[subject], partial(self._examine, subject)
        acting = {case.identity for case in history.acting}
        able = self._able(subject)
        wanted = {each.name for each in (able if with_peers else self.schedule.due_detectors(subject, able))}
        due = [each for each in able if each.name in wanted or any(each.name == it.detector for it in history.cases)]
        looks = weigh(examine, due, reads, acting)
        if len(due) < len(able) and any(
            each.alert and (history.is_news(each) or not history.case(each)) for each in looks
        ):
            looks = weigh(examine, able, reads, acting)
        news = None
        if (onset := self._onset_at_stake(subject, looks, with_peers)) is not None:
            peers = peer_reads(self.programme, subject, reads.pool, onset)
            if peers and (allowed := against_peers(reads, peers, onset)):
                reads, news = allowed, [each for each in looks if each.identity not in acting]
                looks = weigh(examine, able, reads, acting)
        self.schedule.looked_at(subject, reads, looks, able, acting)
        if self.programme.settings.rereads:
            self.suspicions.note(subject, reads, looks, acting)
        return held_back(news, looks) if news else looks, reads

    def _onset_at_stake(self, subject: Subject, looks: list[Look], is_confirming: bool) -> Moment | None:
        """Harder responses can pass for the start of any fault, and for poor discrimination that carries on."""
        history, onsets = self.histories[subject], []
        for look in self._accusing(subject, looks) if is_confirming and subject.about == "person" else ():
            if (found := look.finding) and found.series.explains_scores:
                onsets += [found.pattern.onset] * (
                    found.pattern.onset != BEGINNING or isinstance(found.series, Disagreement)
                )
        for case in history.acting if is_confirming or self._is_review_due(subject, looks) else ():
            if case.pattern and (its := case.look_in(looks)) and isinstance(its.tested, Disagreement):
                onsets.append(case.pattern.onset)
        return min(onsets, default=None)

    def _is_review_due(self, subject: Subject, looks: list[Look]) -> bool:
        """Open cases are reviewed as often as a rater is refitted."""
        reads = next((len(each.evidence.reads) for each in looks if each.evidence), 0)
        return abs(reads - self._reviewed.get(subject, -(10**9))) >= self.programme.settings.schedule.refit_every

    def _conclude(self, subject: Subject, reads: RaterReads, looks: list[Look], *, in_full: bool) -> None:
        history, asked = self.histories[subject], self.suspicions.asked[subject]
        reporter = Reporter(subject, history, self._conclusions, self._fit_id(subject, reads), asked)
        before, corrected = self._outline(history), subject in self.schedule.corrected
        if in_full := in_full or self._is_review_due(subject, looks):
            self._reviewed[subject] = len(reads)
        if in_full and reporter.resolve(looks):
            self._set_aside(subject)
            self.look_again([subject])
        elif reporter.withdraw(looks, reads, corrected=corrected, in_full=in_full) and corrected:
            self.look_again([subject])  # these looks allowed for a fault that was never there
        else:
            for look in looks:
                if look.evidence and reporter.is_worth_reporting(look, in_full=in_full):
                    reporter.report(self._with_sampled_size(look), reads)
        history.points_of = reads.pool if history.cases else None
        if history.cases or before:
            self._allow_for(subject, reads, looks, has_changed=self._outline(history) != before)

    def _with_sampled_size(self, look: Look) -> Look:
        """A sampled size may take a finding back to `watch`, but never up to `act`: that must first be confirmed."""
        if look.finding and look.evidence:
            for each in self.detectors.run([(look.detector, look.evidence.anew(is_for_report=True))]):
                if each.alert and each.finding and each.identity == look.identity:
                    finding = each.finding if look.finding.level == "act" else replace(each.finding, level="watch")
                    return replace(look, alert=replace(each.alert, finding=finding))
        return look

    def _allow_for(self, subject: Subject, reads: RaterReads, looks: list[Look], has_changed: bool = True) -> None:
        """A standing difference is in a rater's fitted values already.

        A person's other faults count once they are `act`.
        """
        history, total = self.histories[subject], Allowance(np.zeros((len(reads), 1)), np.ones(len(reads)))
        for case in [
            each for each in history.cases if each.level == "act" or each.good_news or subject.about != "person"
        ]:
            look = case.look_in(looks)
            if case.pattern and case.pattern.shape != "offset" and look and look.evidence and look.tested:
                sides, effect = look.evidence.sets.split(case.pattern), float(np.mean(case.effects))
                allowance = allowance_for(look.tested, case.domain, effect, *sides).over(len(reads.domains))
                total = Allowance(
                    total.correction + allowance.correction, total.variance_ratio * allowance.variance_ratio
                )
        self.programme.allow_for(subject, reads, total)
        self._allowed_until[subject] = int(np.sort(reads.table.arrival)[-LEAST_READS:][0]) - 1
        for pool in self.programme.pools_of(subject):
            if subject.about == "pool":
                pool.suspect([case.subject for case in history.cases if case.wrong_key])
                raters = set(pool.pool.ledger.rater[reads.table.partner_read].tolist())
            else:
                raters = self.programme.members[subject][pool.name]
            for rater in sorted(raters) if has_changed else ():
                pool.refit_rater(rater)

    def _set_aside(self, subject: Subject) -> None:
        for pool in self.programme.pools_of(subject) if self.histories[subject].ended_faults else ():
            reads, ledger = self.programme.own_reads(subject, pool), pool.pool.ledger
            is_over = Timeline(ledger.time[reads], ledger.arrival[reads]).within(self.histories[subject].ended_faults)
            pool.pool.is_set_aside[reads[is_over]] = True

    def _look_in_probation(self, subject: Subject, reads: RaterReads) -> None:
        history, probation = self.histories[subject], self._probations[subject]
        on_probation = History(cases=[each for each in history.cases if each.is_in(probation.pools)])
        for case in on_probation.cases:
            case.retrained = probation.after_arrival if case.retrained is None else case.retrained
        self._reviewed.pop(subject, None)
        on_all, allowed = self._weigh(subject, reads, with_peers=True)
        fresh = fresh_reads(reads, probation)
        on_fresh = weigh(partial(self._examine, subject), self._able(subject), allowed.only(fresh), ())
        compared = int((fresh & reads.compared).sum())
        outcome = probation_outcome(on_probation, compared, fresh, on_all, on_fresh)
        message = f"{subject.name}'s {compared:,} double-scored responses since retraining {WORDS[outcome]}"
        verdict = ProbationVerdict(
            rater_id=subject.name, outcome=outcome, message=message, fit_id=self._fit_id(subject, reads)
        )
        self._conclusions.probation_verdicts.append(verdict)
        if outcome == "too_early":
            self.suspicions.note_probation(subject, reads, fresh)
        for case in [each for each in on_probation.cases if not each.good_news]:
            if outcome == "recovered":
                history.close(case, reads.sets.timeline.moment(int(fresh.argmax())) if case.level == "act" else None)
            elif outcome == "not_recovered":
                case.retrained = None
        self._set_aside(subject)
        self._allow_for(subject, reads, on_all, has_changed=outcome == "recovered")

    def _able(self, subject: Subject) -> list[EnabledDetector]:
        return self.detectors.able(subject.about, (pool.has for pool in self.programme.pools_of(subject)))

    def _examine(
        self, subject: Subject, detectors: Sequence[EnabledDetector], reads: RaterReads, leftover: float
    ) -> list[Look]:
        if len(reads) < LEAST_READS:
            return [Look(each) for each in detectors]
        peers, history = partial(peer_reads, self.programme, subject, reads.pool), self.histories[subject]

        def evidence(detector: EnabledDetector) -> list[Evidence]:
            known = [
                case.pattern.scope
                for case in history.cases
                if case.pattern and case.detector == detector.name and case.level == "act"
            ]
            views = reads.by_rubric() if detector.is_bare else [reads]
            terms = Terms(reads.detection, detector.budget / len(views), leftover, known, history.signs)
            return [Evidence(subject.name, view, self.fits, peers, terms) for view in views]

        looks = self.detectors.run([(each, its) for each in detectors for its in evidence(each)])
        clearest = {each.identity: each for each in sorted(looks, key=lambda it: (bool(it.alert), it.log_evidence))}
        return [each for each in looks if clearest[each.identity] is each]

    def _accusing(self, subject: Subject, looks: list[Look]) -> list[Look]:
        return [each for each in looks if each.level == "act" and self.histories[subject].is_news(each)]

    def _is_own_fault(self, subject: Subject, look: Look) -> bool:
        if subject.about == "pool" or not (look.finding and look.evidence and look.finding.series.explains_scores):
            return True
        if (name := main_partner(look.evidence.reads, look.finding)) is None:
            return True

        points_of = look.evidence.pool

        def apart(one: Subject, other: Subject) -> Look:
            alone = self.programme.reads_of(one, points_of, without=other)
            return self._examine(one, [look.detector], alone, 0.0)[0] if alone else Look(look.detector)

        partner = Subject(subject.about, name)
        return is_own_fault(look.finding, apart(subject, partner), apart(partner, subject))

    def _fit_id(self, subject: Subject, reads: RaterReads) -> str:
        fit = self.fits[reads.pool]
        return fit.fit_id(fit.pool.ledger.raters.numbers[subject.name] if subject.about == "person" else None)

    @staticmethod
    def _outline(history: History) -> list[tuple[object, ...]]:
        return [(case.identity, case.level) for case in history.cases]
