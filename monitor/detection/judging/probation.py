"""Judges a retrained rater on their new reads only."""

from datetime import UTC

import numpy as np

from monitor._util.arrays import Bools
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.timeline import Timeline
from monitor.detection.judging.docket import Docket
from monitor.detection.judging.panel import Trial
from monitor.detection.judging.recovery import NOT_RECOVERED, RECOVERED, log_odds_mended
from monitor.records.concerns import Probation
from monitor.settings.detection import DetectionSettings

QUIET_RESPONSES = 50
"""With no measured fault to weigh them against, this many new responses without an alert are a recovery."""


def fresh_reads(timeline: Timeline, probation: Probation) -> Bools:
    fresh = timeline.arrival > probation.after_arrival
    if probation.rated_after is not None:
        fresh &= ~(timeline.rated_at < np.datetime64(probation.rated_after.astimezone(UTC).replace(tzinfo=None)))
    return fresh


def judge_probation(
    docket: Docket,
    reads: RaterReads,
    fresh: Bools,
    on_all: dict[str, Trial],
    on_fresh: dict[str, Trial],
    detection: DetectionSettings,
) -> bool:
    """Give the verdict, from the detectors' trials on all of the reads and on the fresh ones. Return whether final."""
    odds = [
        log_odds_mended(reads, series, case, fresh, detection)
        for case in docket.history.acting
        if case.pattern and case.detector in on_all and (series := on_all[case.detector].tested)
    ]
    compared = int((fresh & reads.compared).sum())
    evidence = f"{docket.rater_id}'s {compared:,} double-scored responses since retraining"
    all_measured = odds and len(odds) == len(docket.history.acting)
    if min(odds, default=0) <= -NOT_RECOVERED or any(trial.level() == "act" for trial in on_fresh.values()):
        docket.tell_probation("not_recovered", f"{evidence} show that they are still not scoring to the standard.")
        return True
    if min(odds, default=RECOVERED) < RECOVERED or not (all_measured or compared >= QUIET_RESPONSES):
        docket.tell_probation("too_early", f"{evidence} are not yet enough to say.")
        return False
    docket.tell_probation("recovered", f"{evidence} show that the problem has gone.")
    end = reads.timeline.moment(int(fresh.argmax()))
    for case in list(docket.history.cases):
        if not case.good_news:
            docket.history.close(case, end if case.level == "act" else None)
    return True
