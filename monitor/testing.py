"""Helpers for plugin authors' tests."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import structlog
from pydantic import BaseModel

from monitor._util.logs import configure_logs
from monitor.api import Detector, DetectorSettings
from monitor.commands.alerts import alerts
from monitor.commands.replay import replayed
from monitor.loading.plugins import Plugins
from monitor.settings import Settings
from monitor.settings.detection import DetectionSettings
from monitor.simulation.designs import PROGRAMME, AttributeDesign, Design, Fault, PoolDesign
from monitor.simulation.scoring import Score, score_alerts
from monitor.simulation.windows import Planted, Window, simulate
from monitor.storage.alarms import all_alarms

__all__ = [
    "PROGRAMME",
    "AttributeDesign",
    "Design",
    "Fault",
    "Planted",
    "PoolDesign",
    "TrialResult",
    "Window",
    "simulate",
    "try_detector",
]


@dataclass(frozen=True)
class TrialResult:
    """How one detector did. Only `act` alerts count as false alarms or catches."""

    sound_raters: int
    false_alarms: int
    """Raters, or pools, that it accused while they had no fault."""
    delays: tuple[float, ...]
    """For each planted fault, the responses that the rater scored from its onset to the alert; infinite if missed."""
    alerts: tuple[dict[str, Any], ...]
    """All of the detector's alerts, as `replay --format json` lists them."""

    @property
    def caught(self) -> int:
        return sum(map(math.isfinite, self.delays))

    @property
    def median_delay(self) -> float:
        return statistics.median(self.delays or [math.nan])

    def __str__(self) -> str:
        words = f"False alarms: {self.false_alarms} among {self.sound_raters} sound raters."
        if self.delays:
            words += f" Faults caught: {self.caught} of {len(self.delays)}."
        if math.isfinite(self.median_delay):
            words += f" Median delay: {self.median_delay:.0f} responses."
        return words


def try_detector(
    detector: Callable[..., Any] | Detector,
    window: Window,
    *more_windows: Window,
    settings: BaseModel | None = None,
) -> TrialResult:
    """Replay windows through the service's own cycle, with `detector` beside the installed ones.

    It takes its function's name, and the place of any installed detector of that name. If it fails, so does this.
    """
    if not structlog.is_configured():
        configure_logs()
    name = (detector.function if isinstance(detector, Detector) else detector).__name__
    settings, plugins = settings or DetectorSettings(), Plugins()
    plugins.add("detector", name, detector, type(settings))
    scores, raised = [], []
    for each in (window, *more_windows):
        with replayed(
            Settings(detectors={name: settings}, detection=DetectionSettings(in_order=True)), plugins, each.rows
        ) as context:
            for key, alarm in all_alarms(context.store).items():
                if key == f"detector:{name}" or (key.startswith("fit") and alarm.is_active):
                    raise AssertionError(alarm.message)
            its_own = [alert for alert in alerts(context, as_raised=True)["alerts"] if alert["detector"] == name]
        scores.append(score_alerts(each, its_own, name))
        raised += its_own
    total = Score.total(scores)
    delays = tuple(catch.delay for catch in total.catches)
    return TrialResult(total.sound_raters, len(total.false_alarms), delays, tuple(raised))
