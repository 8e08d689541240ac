"""Weighs whether a fault has gone, on fresh reads only."""

from math import log

import numpy as np

from monitor._util.arrays import Bools
from monitor.detection.evidence import Evidence
from monitor.detection.review.cases import Case
from monitor.detection.sequential.bayes_factors import LEAST_READS
from monitor.detection.sequential.series import Disagreement, has_enough
from monitor.ratings.timeline import Moment

RECOVERED, NOT_RECOVERED = log(20), log(50)
"""Log odds that end a probation. At 20 to 1, a rater who has not changed is passed at most one time in 20."""
RESOLVED = log(300)
"""Higher, because with no retraining to date it, the fault's end has to be searched for."""
LOOKBACKS = (15, 25, 40, 60, 100, 160, 250, 400)


def log_odds_ended(evidence: Evidence, case: Case, fresh: Bools) -> float:
    """Return the log Bayes factor, from the `fresh` reads, that the fault has gone and not carried on.

    An alert is raised when the estimate happens to be high, so the fault is taken to be a standard error smaller.
    """
    if case.pattern is None or evidence.tested is None:
        return 0.0
    # Compared reads alone, or a rater could be cleared by being dealt better papers.
    series, detection = evidence.tested.part(case.domain).on_compared(), evidence.detection
    affected, baseline = evidence.sets.split(case.pattern)
    old_baseline = None if baseline is None else baseline & ~fresh
    new_baseline = baseline & fresh if baseline is not None and case.pattern.shape == "gap" else old_baseline
    if not has_enough(series, affected & fresh, new_baseline):
        return 0.0

    before, now = series.contrast(affected & ~fresh, old_baseline), series.contrast(affected & fresh, new_baseline)
    least = series.effect(
        series.least or (detection.standing_points if baseline is None else detection.min_points), old_baseline
    )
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


def find_end(evidence: Evidence, case: Case) -> Moment | None:
    """Return about when a fault ended, if the reads made since its alert show that it has."""
    timeline = evidence.sets.timeline
    since_alert = np.flatnonzero((timeline.arrival > case.raised) & evidence.reads.compared)
    starts = [
        since_alert[-count] for count in (*LOOKBACKS, len(since_alert)) if LEAST_READS <= count <= len(since_alert)
    ]
    odds = [
        log_odds_ended(evidence, case, (np.arange(len(timeline)) >= start) & (timeline.arrival > case.raised))
        for start in starts
    ]
    return timeline.moment(starts[int(np.argmax(odds))]) if max(odds, default=0) >= RESOLVED else None


def _log_density(distance: float, sd: float) -> float:
    return float(-((distance / sd) ** 2) / 2 - np.log(sd))
