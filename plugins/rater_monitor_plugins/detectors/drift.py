"""The rater has changed for every group alike: for good, or at one time of day."""

from math import inf

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat

from monitor.api import Alert, Detector, DetectorSettings, Evidence, Finding, Wording
from rater_monitor_plugins.detectors.words import grounds, lower_or_higher, nearer_or_farther, range_advice

LEAST_DAYS = 3


class SeverityDriftSettings(DetectorSettings):
    share: PositiveFloat = 0.27


class CentralityDriftSettings(DetectorSettings):
    share: PositiveFloat = 0.06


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
    days = evidence.reads.local_times.astype("datetime64[D]")
    if np.isnat(days).any() or np.ptp(days) < np.timedelta64(LEAST_DAYS - 1, "D"):
        return None
    gap = evidence.find_gap(evidence.severity, among=_spells(evidence.reads.local_times))
    if not gap or len(np.unique(days[gap.affected])) < LEAST_DAYS:
        return None
    message = (
        f"{evidence.name} has scored {gap.amount} {lower_or_higher(gap)} {gap.group} than at other hours "
        f"{grounds(evidence, gap)}"
    )
    return Alert(message, "Ask about breaks and working hours, and rescore the listed responses.", gap)


def _spells(times: NDArray[np.datetime64]) -> dict[str, NDArray[np.bool_]]:
    """Return the reads before and after each hour in the middle of the working day, and those of each two hours."""
    hour = times.astype("datetime64[h]").view(np.int64) % 24
    early, late = np.sort(hour)[[len(hour) // 3, 2 * len(hour) // 3]]
    spells = {
        f"between {start:02}:00 and {start + 2:02}:00": hour // 2 == start // 2 for start in np.unique(hour // 2 * 2)
    }
    for split in range(early + 1, late + 1):
        spells |= {f"before {split:02}:00": hour < split, f"after {split:02}:00": hour >= split}
    return spells


def _alert(evidence: Evidence, change: Finding, direction: str, advice: str) -> Alert:
    """A rater who was off the standard, and is now much nearer it, has improved."""
    message = f"{evidence.name} has scored {change.amount} {direction} than before {grounds(evidence, change)}"
    assert change.baseline is not None
    compared = change.series.on_compared()
    before, after = compared.contrast(change.baseline, None), compared.mean(change.affected)
    was_off = abs(before.estimate) - before.error >= evidence.detection.standing_points
    has_overshot = after * before.estimate < 0 and abs(after) > evidence.detection.standing_points
    if was_off and before.estimate * change.size.mean < 0 and not has_overshot:
        advice = "Nothing needs putting right now. If anything is to be rescored, it is the earlier work."
        return Alert(f"{message} This is a move back towards the standard.", advice, change, good_news=True)
    return Alert(message, advice, change)


SEVERITY = Wording(
    ("Has become harsher", "Has become more lenient"),
    ("Your scores have become about {points} lower.", "Your scores have become about {points} higher."),
)
CENTRALITY = Wording(
    ("Has become more central", "Has become more extreme"),
    (
        "You have been keeping nearer the middle of the scale than you used to.",
        "You have been going farther toward the ends of the scale than you used to.",
    ),
)
TIME_OF_DAY = Wording(
    ("Harsher for part of the day", "More lenient for part of the day"),
    (
        "For part of the day, you score about {points} lower than you do at other times.",
        "For part of the day, you score about {points} higher than you do at other times.",
    ),
)
DETECTORS = [
    (Detector(severity_drift, "a drift in severity", patience=inf, wording=SEVERITY), SeverityDriftSettings),
    (
        Detector(centrality_drift, "a drift in centrality", ["three_categories"], patience=inf, wording=CENTRALITY),
        CentralityDriftSettings,
    ),
    (
        Detector(time_of_day, "severity at one time of day", ["times"], patience=inf, wording=TIME_OF_DAY),
        TimeOfDaySettings,
    ),
]
