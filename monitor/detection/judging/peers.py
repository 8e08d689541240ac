"""Tells a rater who has changed from responses that have become harder for everyone to score."""

from dataclasses import replace

import numpy as np

from monitor._util.arrays import Ints
from monitor.detection.evidence.hardness import against_peers
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.sequential import LEAST_READS
from monitor.detection.evidence.signals import Disagreement
from monitor.detection.evidence.timeline import BEGINNING, Timeline
from monitor.detection.judging.attribution import is_rival
from monitor.detection.judging.panel import Trial
from monitor.detection.tracking.pool import Pool
from monitor.detection.tracking.state import Case
from monitor.inference.mixture import ladder

SAMPLE, MOST_ANCHORS, RECENT = 2048, 128, 64
"""About `SAMPLE` reads are taken near a rater's `RECENT` ones, and as many near the rest, whatever the pool's size."""
HARDER = "Other raters have come to disagree more too, so the responses may be harder to score."


def could_be_the_responses(trials: dict[str, Trial], acting: list[Case]) -> bool:
    """Harder responses can pass for the start of any fault, and for poor discrimination that carries on."""
    for name in trials.keys() - {case.detector for case in acting}:
        trial = trials[name]
        if trial.level() == "act" and trial.alert and (finding := trial.alert.finding):
            has_begun = is_rival(trial) and finding.pattern.onset != BEGINNING
            if has_begun or isinstance(finding.series, Disagreement):
                return True
    return any(case.series == Disagreement.name for case in acting)


def held_back(first: Trial, allowed: Trial) -> Trial:
    """Return the trial that allows for peers. What would have been an `act` without that is still watched."""
    if first.level() != "act" or allowed.level() == "act":
        return allowed
    return replace(allowed, alerts=allowed.alerts or first.alerts, doubt=HARDER)


def allow_for_peers(pool: Pool, rater: int, reads: RaterReads) -> RaterReads | None:
    """Return the reads as they look beside others' from the same times, taken without the rater; None if unchanged."""
    if not len(reads) or len(sample := _sample(pool, rater, reads.timeline.reads)) < 3 * LEAST_READS:
        return None
    peers = pool.reads_of(rater, Timeline.of(pool.ledger, sample), without=rater)  # the baseline cancels in a contrast
    return against_peers(reads, peers)


def _sample(pool: Pool, rater: int, own: Ints) -> Ints:
    """Return others' compared reads that arrived near the rater's own and, for a newcomer's sake, before them."""
    stretches = np.arange(own.min()), own[:-RECENT], own[-RECENT:]
    sample = np.unique(np.concatenate([_around(stretch) for stretch in stretches]))
    sample = sample[(sample >= 0) & (sample < len(pool.ledger))]
    compared = pool.residuals["partner_read"][sample] >= 0
    return np.asarray(sample[compared & (pool.ledger.rater[sample] != rater) & pool.is_trusted(sample)])


def _around(reads: Ints) -> Ints:
    """Powers of two keep the choice the same from look to look, or repeated looks would find a lucky sample."""
    anchors = reads[:: ladder(len(reads) // MOST_ANCHORS + 1)]
    reach = SAMPLE // ladder(len(anchors) + 1)
    return np.add.outer(anchors, np.arange(-reach, reach)).ravel()
