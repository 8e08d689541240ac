"""Judges a retrained rater on their new reads only."""

from datetime import UTC
from typing import Literal

import numpy as np

from monitor._util.arrays import Bools
from monitor.detection.residuals.reads import RaterReads
from monitor.detection.review.cases import History
from monitor.detection.review.detectors import Look
from monitor.detection.review.recovery import NOT_RECOVERED, RECOVERED, log_odds_ended
from monitor.records.concerns import Probation

QUIET_RESPONSES = 50
"""With no measured fault to weigh them against, this many new responses without an alert are a recovery."""
WORDS = {
    "recovered": "show that the problem has gone.",
    "not_recovered": "show that they are still not scoring to the standard.",
    "too_early": "are not yet enough to say.",
}


def fresh_reads(reads: RaterReads, probation: Probation) -> Bools:
    fresh = reads.table.arrival > probation.after_arrival
    if probation.rated_after is not None:
        fresh &= ~(reads.rated_at < np.datetime64(probation.rated_after.astimezone(UTC).replace(tzinfo=None)))
    return fresh & np.isin(reads.pools, probation.pools) if probation.pools else fresh


def probation_outcome(
    history: History, compared: int, fresh: Bools, on_all: list[Look], on_fresh: list[Look]
) -> Literal["recovered", "not_recovered", "too_early"]:
    """Give the verdict, from the detectors' looks at all of the reads and at the fresh ones, so many `compared`."""
    looks = ((case, case.look_in(on_all)) for case in history.acting if case.pattern)
    odds = [
        log_odds_ended(look.evidence, case, fresh) for case, look in looks if look and look.evidence and look.tested
    ]
    all_measured = odds and len(odds) == len(history.acting)
    if min(odds, default=0) <= -NOT_RECOVERED or any(look.level == "act" for look in on_fresh):
        return "not_recovered"
    is_enough = min(odds, default=RECOVERED) >= RECOVERED and (all_measured or compared >= QUIET_RESPONSES)
    return "recovered" if is_enough else "too_early"
