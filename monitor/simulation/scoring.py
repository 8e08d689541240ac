"""Replays simulated windows, and scores the `act` alerts against what was planted."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from monitor.commands.alerts import alerts
from monitor.commands.replay import replayed
from monitor.loading.plugins import Plugins
from monitor.settings import Settings
from monitor.simulation.windows import Fault, Window


@dataclass(frozen=True)
class Catch:
    fault: Fault
    delay: float
    """The responses that the rater scored between the onset and the alert; infinite if there was none."""
    first_alert_right: bool | None
    """Whether the first alert after the onset named this fault and no other; None if there was none."""


@dataclass(frozen=True)
class Score:
    sound_raters: int
    false_alarms: tuple[str, ...]
    """The detector that first accused each rater, or pool, that had no fault at the time."""
    catches: tuple[Catch, ...]

    @classmethod
    def total(cls, scores: Iterable["Score"]) -> Self:
        scores = list(scores)
        false_alarms = tuple(detector for score in scores for detector in score.false_alarms)
        catches = tuple(catch for score in scores for catch in score.catches)
        return cls(sum(score.sound_raters for score in scores), false_alarms, catches)

    def by_fault(self) -> dict[Fault, tuple[float, float]]:
        """Return the share of each fault that was caught, and its median delay."""
        delays: dict[Fault, list[float]] = {}
        for catch in self.catches:
            delays.setdefault(catch.fault, []).append(catch.delay)
        return {fault: (statistics.mean(map(math.isfinite, d)), statistics.median(d)) for fault, d in delays.items()}


def replayed_alerts(window: Window, settings: Settings, plugins: Plugins) -> list[dict[str, Any]]:
    with replayed(settings, plugins, window.rows) as context:
        raised: list[dict[str, Any]] = alerts(context, as_raised=True)["alerts"]
    return raised


def score_alerts(window: Window, raised: list[dict[str, Any]], detector: str | None = None) -> Score:
    """A fault is caught by the detector of its own name, or by `detector`, in which case no other is counted."""
    rows, by_rater = window.rows, dict[str | None, list[dict[str, Any]]]()
    for alert in raised:
        if alert["level"] == "act" and detector in (None, alert["detector"]):
            by_rater.setdefault(alert["rater_id"], []).append(alert)
    onsets: dict[str | None, float] = {planted.rater_id: planted.onset_row for planted in window.faults}
    false_alarms = tuple(
        a[0]["detector"] for r, a in by_rater.items() if a[0]["ratings_seen"] <= onsets.get(r, math.inf)
    )

    catches = []
    for planted in window.faults:
        wanted = detector or planted.fault.kind
        after = [alert for alert in by_rater.get(planted.rater_id, []) if alert["ratings_seen"] > planted.onset_row]
        seen = next((alert["ratings_seen"] for alert in after if alert["detector"] == wanted), None)
        between = rows[planted.onset_row : seen]
        delay = math.inf if seen is None else len(set(between.response_id[between.rater_id == planted.rater_id]))
        first = {alert["detector"] for alert in after if alert["ratings_seen"] == after[0]["ratings_seen"]}
        catches.append(Catch(planted.fault, delay, first == {wanted} if first else None))
    raters = len(np.unique(rows.rater_id[~rows.is_criterion]))
    return Score(raters - len(onsets), false_alarms, tuple(catches))
