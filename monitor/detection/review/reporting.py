"""Opens, updates and closes one subject's cases, and says so in the pass's conclusions."""

from dataclasses import dataclass
from math import log
from typing import Literal

import numpy as np

from monitor._util.phrases import counted
from monitor.detection.programme import Subject
from monitor.detection.rescoring import examples
from monitor.detection.residuals.reads import RaterReads
from monitor.detection.review.cases import Case, History
from monitor.detection.review.detectors import Look
from monitor.detection.review.recovery import find_end
from monitor.detection.sequential.tester import WATCH_SHORTFALL
from monitor.ratings.timeline import Moment
from monitor.records.concerns import Concern, ConcernKey, Conclusions, Verdict

FADED = -WATCH_SHORTFALL - log(3)
"""A `watch` ends well below where it began, so that it does not come and go."""
UPDATE_GROWTH = 1.1
"""An alert's words and size are brought up to date when its responses have grown so many times."""
QUANTILES = (np.arange(7) + 0.5) / 7


def concern_key(subject: Subject, case: Case) -> ConcernKey:
    detector, about_what, attribute, group = case.identity
    about = "check_paper" if case.wrong_key else subject.about
    return ConcernKey(
        about=about, name=subject.name, detector=detector, subject=about_what, attribute=attribute, group=group
    )


@dataclass(frozen=True)
class Reporter:
    subject: Subject
    history: History
    conclusions: Conclusions
    fit_id: str
    rereads: int
    """How many second reads have been asked for to settle a suspicion of this subject."""

    def is_worth_reporting(self, look: Look, *, in_full: bool) -> bool:
        """News always is. An alert that has been sent is updated only by a finding of the same fault."""
        case, finding = self.history.case(look), look.finding
        if case is None or look.level is None or self.history.is_news(look):
            return self.history.is_news(look)
        if not in_full or look.level != case.level:
            return False
        if finding is None or case.pattern is None:
            return True
        # A fault that has ended looks like a change the other way.
        is_same = finding.size.mean * case.points > 0 or case.level == "watch"
        has_grown = not 1 / UPDATE_GROWTH < finding.responses / max(case.responses, 1) < UPDATE_GROWTH
        return is_same and (
            has_grown
            or (case.level == "watch" and case.rereads != self.rereads)
            or finding.pattern.scope != case.pattern.scope
        )

    def report(self, look: Look, reads: RaterReads) -> None:
        """Open or update the case of a look's alert."""
        alert, finding, level = look.alert, look.finding, look.level
        if alert is None or level is None:
            return
        if (case := self.history.case(look)) is None or case.level == "watch":
            if case:
                self.history.close(case)
            case = Case(
                detector=look.detector.name, subject=alert.subject, level=level, raised=int(reads.table.arrival.max())
            )
            self.history.cases.append(case)
        case.good_news, case.wrong_key = alert.good_news, alert.wrong_key
        if finding is not None:
            case.pattern, case.domain, case.responses = finding.pattern, finding.domain, finding.responses
            case.is_sign = finding.pattern.shape == "change" and not finding.series.explains_scores
            case.points, case.effects = finding.size.mean, np.quantile(finding.draws, QUANTILES).tolist()
        last, is_person = reads.only(np.arange(len(reads)) == len(reads) - 1), self.subject.about == "person"
        case.rereads, words = self.rereads, [alert.message, look.doubt or (finding.doubt if finding else "")]
        if level == "watch" and self.rereads and finding and finding.series.explains_scores and not alert.good_news:
            words.append(
                f"To settle it, {counted(self.rereads, 'second read')} "
                f"{'has' if self.rereads == 1 else 'have'} been asked for."
            )
        self.conclusions.concerns.append(
            Concern(
                key=concern_key(self.subject, case),
                pools=tuple(sorted((finding and finding.pools) or reads.sets.pools)),
                team=None if self.subject.about == "pool" else last.teams[0] or None,
                is_automated=is_person and reads.is_automated,
                level=level,
                message=" ".join(filter(None, words)),
                advice=alert.advice
                if level == "act" or alert.good_news or look.detector.common.level == "watch"
                else "Nothing yet: the evidence is not firm.",
                size=finding.size if finding else None,
                since=finding.since if finding else None,
                responses=finding.responses if finding else 0,
                domains=alert.domains,
                examples=examples(reads, finding) if is_person else (),
                about_fairness=alert.about_fairness,
                good_news=alert.good_news,
                fit_id=self.fit_id,
            )
        )

    def resolve(self, looks: list[Look]) -> bool:
        """Close the `act` cases that reads made since show to be over. Return whether there were any."""
        before = len(self.history.cases)
        for case in self.history.acting:
            if (
                (look := case.look_in(looks))
                and look.evidence
                and look.tested
                and (end := find_end(look.evidence, case))
            ):
                fresh = (look.evidence.sets.timeline.since(end) & look.tested.informative).sum()
                self._end(case, "resolved", f"The latest {fresh:,} responses show that the problem has gone.", end)
        return len(self.history.cases) < before

    def withdraw(self, looks: list[Look], reads: RaterReads, *, corrected: bool, in_full: bool) -> bool:
        """Close the cases whose evidence no longer stands. Return whether any was an `act`."""
        before = len(self.history.acting)
        for case in list(self.history.cases):
            look = case.look_in(looks)
            if look is None:
                reason = "The detector is no longer running."
            elif look.failed or (look.alert and look.identity == case.identity):
                continue
            elif corrected and look.surplus < FADED:
                reason = "After corrections to the ratings, the evidence no longer stands."
            elif not in_full:
                continue
            elif case.pattern is None:
                if (reads.table.arrival > case.raised).any():
                    self._end(case, "resolved", "With fresh reads, the detector no longer finds it.")
                continue
            elif case.level == "watch" and (look.surplus < FADED or look.alert):
                reason = "The evidence has faded."
            elif look.log_evidence < 0 and look.after != "watch":
                reason = "Another cause explains it better." if look.after else "The evidence no longer stands."
            else:
                continue
            self._end(case, "withdrawn", reason)
        return len(self.history.acting) < before

    def _end(
        self, case: Case, outcome: Literal["resolved", "withdrawn"], message: str, end: Moment | None = None
    ) -> None:
        self.history.close(case, end)
        verdict = Verdict(key=concern_key(self.subject, case), outcome=outcome, message=message, fit_id=self.fit_id)
        self.conclusions.verdicts.append(verdict)
