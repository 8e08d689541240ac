"""The enabled detectors, each with its share of the false-alarm budget. One that fails takes no other with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import structlog
from pydantic import BaseModel, ValidationError

from monitor._util.threads import in_thread
from monitor.detection.evidence.findings import Tester
from monitor.detection.evidence.pool import CheckedReads, PoolDetector, PoolEvidence
from monitor.detection.evidence.rater import Alert, Evidence, RaterModels
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.sequential import LEAST_READS
from monitor.detection.evidence.signals import Series
from monitor.loading.plugins import Plugin, Plugins
from monitor.records.results import Level
from monitor.settings import Settings
from monitor.settings.detection import DetectorSettings

PATIENCE_SECONDS = 20
GOOD_RUNS_TO_CLEAR = 500
log = structlog.get_logger()


@dataclass
class Detector:
    plugin: Plugin
    settings: BaseModel
    common: DetectorSettings
    budget: float = 0.0
    good_runs: int = GOOD_RUNS_TO_CLEAR - 1
    hung: bool = False

    @property
    def name(self) -> str:
        return self.plugin.name


@dataclass(frozen=True)
class Trial:
    """One detector's look at some reads."""

    detector: Detector
    alerts: tuple[Alert, ...] = ()
    tested: Series | None = None
    log_evidence: float = -np.inf
    failed: bool = False
    doubt: str = ""
    """Why an alert with enough evidence is only a `watch`."""
    after: Level | None = None
    """The highest level of the other detectors' alerts that were allowed for first."""

    @property
    def alert(self) -> Alert | None:
        return self.alerts[0] if self.alerts else None

    @property
    def surplus(self) -> float:
        """The log evidence beyond what an `act` needs."""
        return float(self.log_evidence + np.log(self.detector.budget))

    def level(self, alert: Alert | None = None) -> Level | None:
        """Return the level of an alert, by default the first; None if it rests on too few reads to be told."""
        if (alert := alert or self.alert) is None:
            return None
        if alert.finding and (alert.finding.affected & alert.finding.series.informative).sum() < LEAST_READS:
            return None
        if self.doubt or alert.good_news or self.detector.common.level == "watch":
            return "watch"
        return alert.finding.level if alert.finding else alert.level

    def doubted(self, reason: str) -> "Trial":
        return replace(self, doubt=reason) if self.level() == "act" else self


class Panel:
    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self.detection = settings.detection
        self.troubles: dict[str, str | None] = {}
        """By detector: what is wrong with it, or None now that it works."""
        enabled = []
        for name, plugin in plugins.of("detector").items():
            try:
                own = settings.detectors.get(name) or plugin.settings()
            except ValidationError:
                self.troubles[name] = f"The detector {name} is not running: it needs a [detectors.{name}] table."
                continue
            common = own if isinstance(own, DetectorSettings) else DetectorSettings()
            if common.enabled:
                enabled.append(Detector(plugin, own, common))
        for detector in enabled:
            share = detector.common.share / max(sum(other.common.share for other in enabled), 1)
            detector.budget = share * self.detection.false_alarm_budget
        self.for_pools = {d.name: d for d in enabled if isinstance(d.plugin.implementation, PoolDetector)}
        self.for_raters = {d.name: d for d in enabled if d.name not in self.for_pools}

    def examine(
        self, detector: Detector, rater: int, reads: RaterReads, models: RaterModels, leftover: float = 0.0
    ) -> Trial:
        evidence = Evidence(rater, reads, models, self.detection, detector.budget, leftover)
        return self._try(detector, evidence, lambda: [detector.plugin.implementation(evidence, detector.settings)])

    def examine_pool(self, detector: Detector, reads: CheckedReads) -> Trial:
        evidence = PoolEvidence(reads, self.detection, detector.budget)
        return self._try(
            detector, evidence, lambda: list(detector.plugin.implementation.function(evidence, detector.settings))
        )

    def _try(self, detector: Detector, evidence: Tester, call: Callable[[], list[Any]]) -> Trial:
        if detector.hung:
            return Trial(detector, failed=True)
        try:
            built_in = detector.plugin.origin.name == "rater-monitor"
            alerts = tuple(alert for alert in (call() if built_in else _with_deadline(call)) if alert is not None)
            if not all(isinstance(alert, Alert) for alert in alerts):
                raise TypeError("a detector returns an Alert or None")
        except _Hung:
            detector.hung = True
            problem = f"gave no answer in {PATIENCE_SECONDS} s, and is switched off until the settings are reloaded"
        except (Exception, SystemExit) as error:
            problem = f"raised {type(error).__name__}: {error}"
            if detector.good_runs >= GOOD_RUNS_TO_CLEAR - 1:
                log.exception("detector failed", detector=detector.name)
        else:
            detector.good_runs += 1
            if detector.good_runs == GOOD_RUNS_TO_CLEAR:
                self.troubles[detector.name] = None
            return Trial(detector, alerts, evidence.tested, evidence.log_evidence)
        if detector.good_runs >= GOOD_RUNS_TO_CLEAR - 1 or detector.hung:
            self.troubles[detector.name] = f"The detector {detector.name} {problem}."
        detector.good_runs = 0
        return Trial(detector, failed=True)


class _Hung(Exception):
    pass


def _with_deadline(call: Callable[[], list[Any]]) -> list[Any]:
    outcome = in_thread(call)
    try:
        outcome.exception(PATIENCE_SECONDS)
    except TimeoutError:
        raise _Hung from None
    return outcome.result()
