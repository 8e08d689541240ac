"""Weighs whether a fault has gone, on fresh reads only."""

from math import log

import numpy as np

from monitor._util.arrays import Bools
from monitor.detection.evidence.reads import Judged
from monitor.detection.evidence.sequential import LEAST_READS
from monitor.detection.evidence.signals import Disagreement, Series
from monitor.detection.evidence.timeline import Moment
from monitor.detection.tracking.state import Case
from monitor.settings.detection import DetectionSettings

RECOVERED, NOT_RECOVERED = log(20), log(50)
"""Log odds that end a probation. At 20 to 1, a rater who has not changed is passed at most one time in 20."""
RESOLVED = log(300)
"""Higher, because with no retraining to date it, the fault's end has to be searched for."""
LOOKBACKS = (15, 25, 40, 60, 100, 160, 250, 400)


def log_odds_mended(reads: Judged, series: Series, case: Case, fresh: Bools, detection: DetectionSettings) -> float:
    """Return the log Bayes factor, from the `fresh` reads, that the fault has gone and not carried on.

    An alert is raised when the estimate happens to be high, so the fault is taken to be a standard error smaller.
    """
    if case.pattern is None:
        return 0.0
    series = series.part(case.domain)
    affected, baseline = reads.split(case.pattern)
    old_baseline = None if baseline is None else baseline & ~fresh
    new_baseline = baseline & fresh if baseline is not None and case.pattern.shape == "gap" else old_baseline
    sides = [affected & fresh] if new_baseline is None else [affected & fresh, new_baseline]
    if min((side & series.informative).sum() for side in sides) < LEAST_READS:
        return 0.0

    before, now = series.contrast(affected & ~fresh, old_baseline), series.contrast(affected & fresh, new_baseline)
    least = series.effect(detection.standing_points if baseline is None else detection.min_points, old_baseline)
    doubt = before.error if np.isfinite(before.error) else 0.0
    sign = np.sign(case.points)
    size, remaining = max(sign * before.estimate - doubt, least), sign * now.estimate
    if remaining < 0 and isinstance(series, Disagreement):
        remaining = 0.0  # steadier than before is no fault
    if remaining < -least - 3 * now.error:
        return -np.inf  # overcorrected
    log_odds = _log_density(remaining, np.hypot(now.error, least / 2)) - _log_density(
        remaining - size, np.hypot(now.error, doubt)
    )
    return log_odds if abs(remaining) < max(least, size / 2) else min(log_odds, 0.0)


def find_end(reads: Judged, series: Series, case: Case, detection: DetectionSettings) -> Moment | None:
    """Return about when a fault ended, if the reads made since its alert show that it has."""
    since_alert = np.flatnonzero(reads.timeline.arrival > case.raised)
    counts = [count for count in (*LOOKBACKS, len(since_alert)) if LEAST_READS <= count <= len(since_alert)]
    fresh = (np.isin(np.arange(len(reads)), since_alert[-count:]) for count in counts)
    odds = [log_odds_mended(reads, series, case, each, detection) for each in fresh]
    if max(odds, default=0) < RESOLVED:
        return None
    return reads.timeline.moment(since_alert[-counts[int(np.argmax(odds))]])


def _log_density(distance: float, sd: float) -> float:
    return float(-((distance / sd) ** 2) / 2 - np.log(sd))
