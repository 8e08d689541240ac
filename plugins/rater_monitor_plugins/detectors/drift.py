"""The rater has changed for every group alike: for good, or at one time of day."""

import numpy as np
from pydantic import PositiveFloat

from monitor.api import Alert, Detector, DetectorSettings, Evidence, Finding
from rater_monitor_plugins.detectors.words import grounds, lower_or_higher, nearer_or_farther, range_advice

SPELLS = [(start, length) for length in (2, 4) for start in range(0, 24, 2)]
"""The hours of the day that are tried: where each spell starts, and how long it is."""
LEAST_DAYS = 3


class SeverityDriftSettings(DetectorSettings):
    share: PositiveFloat = 0.3


class CentralityDriftSettings(DetectorSettings):
    share: PositiveFloat = 0.07


class TimeOfDaySettings(DetectorSettings):
    share: PositiveFloat = 0.015


def severity_drift(evidence: Evidence, settings: SeverityDriftSettings) -> Alert | None:
    if not (change := evidence.find_change(evidence.severity)):
        return None
    advice = "Recalibrate the rater on anchor papers, go through the examples, and rescore the listed responses."
    return _alert(evidence, change, lower_or_higher(change), advice)


def centrality_drift(evidence: Evidence, settings: CentralityDriftSettings) -> Alert | None:
    if not (change := evidence.find_change(evidence.centrality)):
        return None
    return _alert(
        evidence, change, nearer_or_farther(change), f"{range_advice(change)}, and rescore the listed responses."
    )


def time_of_day(evidence: Evidence, settings: TimeOfDaySettings) -> Alert | None:
    """A spell must have come round on several days, or it would be a lasting change that has only just begun."""
    local, spells = evidence.reads.local_times, {}
    is_dated, days = ~np.isnat(local), local.astype("datetime64[D]")
    hour = (local.astype("datetime64[h]").view(np.int64) % 24) * is_dated
    for start, length in SPELLS:
        inside = is_dated & ((hour - start) % 24 < length)
        worked = hour[inside]
        if (
            len(worked)
            and start in worked
            and (start + length - 1) % 24 in worked
            and len(np.unique(days[inside])) >= LEAST_DAYS
        ):
            spells[f"between {start:02}:00 and {(start + length) % 24:02}:00"] = inside
    if not (gap := evidence.find_gap(evidence.severity, among=spells)):
        return None
    if len(np.unique(days[gap.affected])) < LEAST_DAYS:
        return None
    message = (
        f"{evidence.name} has scored {gap.amount} {lower_or_higher(gap)} {gap.group} than at other hours "
        f"{grounds(evidence, gap)}"
    )
    return Alert(message, "Ask about breaks and working hours, and rescore the listed responses.", gap)


def _alert(evidence: Evidence, change: Finding, direction: str, advice: str) -> Alert:
    """A rater who was off the standard, and is now much nearer it, has improved."""
    message = f"{evidence.name} has scored {change.amount} {direction} than before {grounds(evidence, change)}"
    assert change.baseline is not None
    compared = change.series.on_compared()
    before, after = compared.contrast(change.baseline, None), compared.mean(change.affected)
    was_off = abs(before.estimate) - before.error >= evidence.detection.standing_points
    if was_off and before.estimate * change.size.mean < 0 and abs(after) < abs(before.estimate):
        advice = "Nothing needs putting right now. If anything is to be rescored, it is the earlier work."
        return Alert(f"{message} This is a move back towards the standard.", advice, change, good_news=True)
    return Alert(message, advice, change)


DETECTORS = [
    (Detector(severity_drift, "a drift in severity"), SeverityDriftSettings),
    (Detector(centrality_drift, "a drift in centrality", ["three_categories"]), CentralityDriftSettings),
    (Detector(time_of_day, "severity at one time of day", ["times"]), TimeOfDaySettings),
]
