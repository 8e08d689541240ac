"""Opens, updates and closes the cases against one rater or pool, and words what is reported of them."""

from dataclasses import dataclass
from math import log
from typing import Literal

from monitor.detection.evidence.findings import WATCH_SHORTFALL, Finding
from monitor.detection.evidence.rater import Alert
from monitor.detection.evidence.reads import Judged, RaterReads
from monitor.detection.judging.attribution import is_rival
from monitor.detection.judging.panel import Trial
from monitor.detection.judging.recovery import find_end
from monitor.detection.judging.rescore import examples
from monitor.detection.tracking.state import Case, History
from monitor.records.concerns import Concern, ConcernKey, Conclusions, ProbationVerdict, Verdict
from monitor.settings.detection import DetectionSettings

FADED = -WATCH_SHORTFALL - log(3)
"""A `watch` ends well below where it began, so that it does not come and go."""


def key_of(case: Case, pool: str, rater_id: str | None) -> ConcernKey:
    group = case.pattern.group if case.pattern else None
    return ConcernKey(
        about="person" if rater_id is not None else "check_paper" if case.detector == "suspect_check_paper" else "pool",
        name=pool if rater_id is None else rater_id,
        detector=case.detector,
        subject=case.subject,
        attribute=None if group is None else "group",
        group=group,
    )


@dataclass(frozen=True)
class Docket:
    history: History
    outcome: Conclusions
    pool: str
    rater_id: str | None
    team: str | None
    fit_id: str

    def is_news(self, trial: Trial, alert: Alert) -> bool:
        case = self.history.case(trial.detector.name, alert.subject)
        return case is None or (case.level, trial.level(alert)) == ("watch", "act")

    def report(self, trial: Trial, alert: Alert, reads: Judged) -> None:
        """Open or update the alert's case, unless the finding is now of something else than what was sent."""
        finding, level = alert.finding, trial.level(alert)
        if level is None:
            return
        case = self.history.case(trial.detector.name, alert.subject)
        if case is not None and case.level == "act":
            if level != "act" or not _is_same_fault(case, finding):
                return
        else:
            if case is not None:
                self.history.close(case)
                if case.pattern and finding and case.pattern.group != finding.group:
                    self.tell("withdrawn", "The evidence now points to another group.", case)
            raised = int(reads.timeline.arrival.max(initial=-1))
            case = Case(detector=trial.detector.name, subject=alert.subject, level=level, raised=raised)
            self.history.cases.append(case)
        case.good_news, case.distrusts = alert.good_news, is_rival(trial)
        if finding is not None:
            case.pattern, case.domain, case.series = finding.pattern, finding.domain, finding.series.name
            case.points, case.effect = finding.size.mean, finding.effect.estimate
        self.outcome.concerns.append(
            Concern(
                key=key_of(case, self.pool, self.rater_id),
                pools=(self.pool,),
                team=self.team,
                level=level,
                message=f"{alert.message} {trial.doubt}".rstrip(),
                advice=alert.advice if level == "act" or alert.good_news else "Nothing yet: the evidence is not firm.",
                size=finding.size if finding else None,
                since=finding.since if finding else None,
                responses=finding.responses if finding else 0,
                domains=alert.domains,
                examples=examples(reads, finding) if isinstance(reads, RaterReads) else (),
                about_fairness=alert.about_fairness,
                good_news=alert.good_news,
                fit_id=self.fit_id,
            )
        )

    def resolve(self, trials: dict[str, Trial], reads: Judged, detection: DetectionSettings) -> bool:
        """Close the `act` cases that reads made since show to be over. Return whether there were any."""
        before = len(self.history.cases)
        for case in self.history.acting:
            trial = trials.get(case.detector)
            if trial and trial.tested and (end := find_end(reads, trial.tested, case, detection)):
                fresh = reads.count(trial.tested, reads.timeline.since(end))
                self.history.close(case, end)
                self.tell("resolved", f"The latest {fresh:,} responses show that the problem has gone.", case)
        return len(self.history.cases) < before

    def withdraw(self, trials: dict[str, Trial], reads: Judged, *, corrected: bool, refitted: bool) -> None:
        """Close the cases whose evidence no longer stands."""
        for case in list(self.history.cases):
            trial = trials.get(case.detector)
            if trial is None:
                reason = "The detector is no longer running."
            elif trial.failed or any(alert.subject == case.subject for alert in trial.alerts):
                continue
            elif corrected and trial.surplus < FADED:
                reason = "After corrections to the ratings, the evidence no longer stands."
            elif not refitted:
                continue
            elif case.pattern is None:
                if (reads.timeline.arrival > case.raised).any():
                    self.history.close(case)
                    self.tell("resolved", "With fresh reads, the detector no longer finds it.", case)
                continue
            elif case.level == "watch" and trial.surplus < FADED:
                reason = "The evidence has faded."
            elif trial.log_evidence < 0 and trial.after != "watch":
                reason = "Another cause explains it better." if trial.after else "The evidence no longer stands."
            else:
                continue
            self.history.close(case)
            self.tell("withdrawn", reason, case)

    def tell(self, outcome: Literal["resolved", "withdrawn"], message: str, case: Case) -> None:
        key = key_of(case, self.pool, self.rater_id)
        self.outcome.verdicts.append(Verdict(key=key, outcome=outcome, message=message, fit_id=self.fit_id))

    def tell_probation(self, outcome: Literal["recovered", "not_recovered", "too_early"], message: str) -> None:
        verdict = ProbationVerdict(rater_id=self.rater_id or "", outcome=outcome, message=message, fit_id=self.fit_id)
        self.outcome.probation_verdicts.append(verdict)


def _is_same_fault(case: Case, finding: Finding | None) -> bool:
    """A fault that has ended looks like a change the other way, which must not be reported as the fault itself."""
    if finding is None or case.pattern is None:
        return True
    return finding.pattern.group == case.pattern.group and finding.size.mean * case.points > 0
