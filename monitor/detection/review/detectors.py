"""The enabled detectors, each with its share of the false-alarm budget. One that fails takes no other with it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import log
from typing import Any

import numpy as np
import structlog
from pydantic import BaseModel, ValidationError

from monitor._util.threads import TimedOut, call_with_timeout
from monitor.detection.evidence import Alert, Detector, Evidence, NoDraws
from monitor.detection.residuals.reads import RaterReads
from monitor.detection.sequential.findings import Finding
from monitor.detection.sequential.patterns import Pattern
from monitor.detection.sequential.series import Series
from monitor.loading.plugins import Plugins
from monitor.ratings.needs import Need
from monitor.records.results import Level
from monitor.settings import Settings
from monitor.settings.detection import DetectorSettings

PATIENCE_SECONDS = 20
GOOD_RUNS_TO_CLEAR = 500
WHEN_DIRECTED = {"person": 0.5, "team": 0.3, "pool": 1.0}
"""The part of the budget that is spent when the monitor chooses the second reads. They follow up every chance
suspicion, and are no longer a fair sample of a team's work, so the bound leaves less to spare."""
logger = structlog.get_logger()


Identity = tuple[str, str, str | None, str | None]
"""What tells one subject's alerts apart: the detector, the alert's own subject, and the attribute and group."""


def identity(detector: str, subject: str, pattern: Pattern | None) -> Identity:
    return (
        (detector, subject, pattern.attribute, pattern.group)
        if pattern and pattern.attribute
        else (detector, subject, None, None)
    )


@dataclass
class EnabledDetector:
    name: str
    declared: Detector
    settings: BaseModel
    common: DetectorSettings
    is_bare: bool = False
    """It was registered as a function alone, and so is shown one rubric's scores at a time."""
    budget: float = 0.0
    good_runs: int = GOOD_RUNS_TO_CLEAR - 1
    hung: bool = False


@dataclass(frozen=True, eq=False)
class Look:
    """One detector's look at some reads, with one of its alerts if it had any."""

    detector: EnabledDetector
    evidence: Evidence | None = None
    """None if the detector did not run, or failed."""
    alert: Alert | None = None
    failed: bool = False
    doubt: str = ""
    """Why an alert with enough evidence is only a `watch`."""
    after: Level | None = None
    """The highest level of the other alerts that were allowed for first."""

    @property
    def finding(self) -> Finding | None:
        return self.alert.finding if self.alert else None

    @property
    def identity(self) -> Identity:
        return identity(
            self.detector.name, self.alert.subject if self.alert else "", self.finding.pattern if self.finding else None
        )

    @property
    def tested(self) -> Series | None:
        return self.evidence.tested if self.evidence else None

    @property
    def log_evidence(self) -> float:
        return self.evidence.scan.log_evidence if self.evidence else -np.inf

    @property
    def surplus(self) -> float:
        """The log evidence beyond what an `act` needs."""
        return self.log_evidence + log(self.detector.budget)

    @property
    def level(self) -> Level | None:
        """None if there is no alert, or it rests on too few reads to be told."""
        if self.alert is None or (self.finding and not self.finding.is_measured):
            return None
        if self.doubt or self.alert.good_news or self.detector.common.level == "watch":
            return "watch"
        return self.finding.level if self.finding else self.alert.level

    def doubted(self, reason: str) -> "Look":
        return replace(self, doubt=reason) if self.level == "act" else self


Examine = Callable[[Sequence[EnabledDetector], RaterReads, float], list[Look]]
"""Runs detectors on some reads, given the size that faults already taken out may have left behind."""


class Detectors:
    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self.alarms: dict[str, str | None] = {}
        """By detector: what is wrong with it, or None now that it works."""
        self.enabled: dict[str, EnabledDetector] = {}
        self._detection = settings.detection
        for name, plugin in plugins.of("detector").items():
            try:
                own = settings.detectors.get(name) or plugin.settings()
            except ValidationError:
                self.alarms[name] = f"The detector {name} is not running: it needs a [detectors.{name}] table."
                continue
            common, given = own if isinstance(own, DetectorSettings) else DetectorSettings(), plugin.implementation
            if common.enabled:
                is_bare = not isinstance(given, Detector)
                self.enabled[name] = EnabledDetector(name, Detector(given) if is_bare else given, own, common, is_bare)
        # A detector that can only watch accuses nobody, and so spends none of the budget.
        totals: defaultdict[str, float] = defaultdict(float)
        for each in self.enabled.values():
            totals[each.declared.about] += each.common.share * (each.common.level == "act")
        for each in self.enabled.values():
            each.budget = (
                each.common.share / max(totals[each.declared.about], 1) * settings.detection.false_alarm_budget
            )
            each.budget *= WHEN_DIRECTED[each.declared.about] if settings.rereads else 1

    @property
    def terms(self) -> object:
        """All that decides what these detectors find in given reads."""
        return self._detection, [(each.name, each.settings, each.budget, each.hung) for each in self.enabled.values()]

    def able(self, about: str, facts: Iterable[set[Need]]) -> list[EnabledDetector]:
        """Return the detectors of a kind of subject whose needs are met by one of these pools' `facts`."""
        facts = list(facts)
        of_kind = (each for each in self.enabled.values() if each.declared.about == about)
        return [each for each in of_kind if any(has.issuperset(each.declared.needs) for has in facts)]

    def run(self, jobs: Sequence[tuple[EnabledDetector, Evidence]]) -> list[Look]:
        """Run detectors in one thread. If one hangs, it is switched off and the rest go on in another."""
        looks: list[list[Look]] = []
        while len(looks) < len(jobs):
            done: list[list[Look]] = []
            try:
                call_with_timeout(partial(self._run_in_turn, jobs[len(looks) :], done), PATIENCE_SECONDS)
                looks += done
            except TimedOut:
                if not (finished := done[:]):  # otherwise the time was shared, and the slow one gets its own
                    detector = jobs[len(looks)][0]
                    detector.hung = True
                    problem = (
                        f"gave no answer in {PATIENCE_SECONDS} s, and is switched off until the settings are reloaded"
                    )
                    self.alarms[detector.name] = f"The detector {detector.name} {problem}."
                done.append([])
                looks += finished
                jobs = [
                    *jobs[: len(looks)],
                    *((detector, evidence.anew()) for detector, evidence in jobs[len(looks) :]),
                ]
        return [look for each in looks for look in each]

    def _run_in_turn(self, jobs: Sequence[tuple[EnabledDetector, Evidence]], done: list[list[Look]]) -> None:
        for detector, evidence in jobs:
            if [] in done:  # the caller has given up on this thread
                return
            done.append(self._try(detector, evidence))

    def _try(self, detector: EnabledDetector, evidence: Evidence) -> list[Look]:
        if detector.hung:
            return [Look(detector, failed=True)]
        try:
            result: Any = detector.declared.function(evidence, detector.settings)
            alerts = [each for each in (result if isinstance(result, Iterable) else [result]) if each is not None]
            if not all(isinstance(alert, Alert) for alert in alerts):
                raise TypeError("a detector returns an Alert or None")
            if evidence.tested:  # try its correction here, where an error harms no other detector
                allowance = evidence.tested.allowance(evidence.detection.min_points, evidence.reads.compared)
                np.broadcast_to(allowance.correction, evidence.reads.table.scores.shape)
        except NoDraws:
            return [Look(detector, failed=True)]
        except (Exception, SystemExit) as error:
            if detector.good_runs >= GOOD_RUNS_TO_CLEAR - 1:
                logger.exception("detector failed", detector=detector.name)
                self.alarms[detector.name] = f"The detector {detector.name} raised {type(error).__name__}: {error}."
            detector.good_runs = 0
            return [Look(detector, failed=True)]
        detector.good_runs += 1
        if detector.good_runs == GOOD_RUNS_TO_CLEAR and not detector.hung:
            self.alarms[detector.name] = None
        return [Look(detector, evidence, alert) for alert in alerts] or [Look(detector, evidence)]
