"""Tells a rater who has changed from responses that have become harder for everyone to score."""

from dataclasses import replace
from math import log

import numpy as np
from scipy.ndimage import uniform_filter1d

from monitor.arrays import Bools, Floats, Ints
from monitor.evidence.findings import Finding
from monitor.evidence.reads import RaterReads
from monitor.evidence.sequential import LEAST_READS
from monitor.evidence.signals import Disagreement, Effect
from monitor.evidence.timeline import BEGINNING, Timeline
from monitor.judging.attribution import Examine, is_rival
from monitor.judging.panel import Trial
from monitor.tracking.pool import Pool

SAMPLE, MOST_ANCHORS = 2048, 128
"""About this many reads are taken from each side of the onset, so that the cost does not grow with the pool."""
SMOOTHED_OVER = 400
LEAST_RISE = log(1.1)


def beside_peers(examine: Examine, trial: Trial, pool: Pool, rater: int, reads: RaterReads, is_new: bool) -> Trial:
    """Return a trial as it stands once any rise in everyone else's disagreement is allowed for.

    Such a rise can pass for the start of any fault. Once an alert is out, it distorts only a size in disagreement.
    """
    if trial.level() != "act" or not (finding := trial.alert and trial.alert.finding):
        return trial
    has_begun = is_new and is_rival(trial) and finding.pattern.onset != BEGINNING
    if not (has_begun or isinstance(finding.series, Disagreement)):
        return trial
    if (allowed := _allowing_for_peers(pool, rater, reads, finding)) is None:
        return trial
    again = examine(trial.detector, allowed, 0.0)
    trial = replace(trial, log_evidence=again.log_evidence)
    if again.level() == "act":
        return replace(trial, alerts=again.alerts)
    return trial.doubted("Other raters have come to disagree more too, so the responses may be harder to score.")


def _allowing_for_peers(pool: Pool, rater: int, reads: RaterReads, finding: Finding) -> RaterReads | None:
    """Return the reads, each measured against how much others disagreed at the time; None unless that has risen.

    The rater has the benefit of one standard error. Noisier scores also spread more widely, which is taken out too.
    """
    later = reads.timeline.since(finding.pattern.onset)
    if len(sample := _peers_reads(pool, rater, reads.timeline.reads, later)) < 2 * LEAST_READS:
        return None
    peers = pool.reads_of(rater, Timeline.of(pool.ledger, sample), without=rater)
    after = peers.timeline.since(reads.timeline.moment(int(later.argmax())))
    sizes, usable = peers.disagreement.sizes.T, peers.disagreement.usual > 0
    series = 0 if finding.domain is None else finding.domain + 1
    rise = _log_variance_ratio(*(sizes[side & usable[:, series], series] for side in (~after, after)))
    if rise.estimate < LEAST_RISE + 2 * rise.error:
        return None

    old, new = (_running_mean(sizes[side], usable[side]) for side in (~after, after))
    variances = (np.concatenate([old, new * np.exp(rise.error / 2)]) / old.mean(axis=0)) ** 2
    everyone = Timeline.of(pool.ledger, np.concatenate([peers.timeline.reads, reads.timeline.reads]))
    is_peer = pool.ledger.rater[everyone.reads] != rater
    latest_peer = np.maximum(is_peer.cumsum()[~is_peer] - 1, later * len(old))
    widening = peers.centrality.contrast(after, ~after).estimate
    return reads.steadied(variances[latest_peer]).shifted("centrality", widening * later)


def _peers_reads(pool: Pool, rater: int, own: Ints, later: Bools) -> Ints:
    """Return others' compared reads from around the time of the rater's own."""
    earlier = np.arange(own.min()) if later.all() else own[~later]  # a newcomer has none of their own
    sample = np.union1d(_around(earlier), _around(own[later]))
    sample = sample[(sample >= 0) & (sample < len(pool.ledger))]
    compared = pool.residuals["partner_read"][sample] >= 0
    return np.asarray(sample[compared & (pool.ledger.rater[sample] != rater) & pool.is_trusted(sample)])


def _around(reads: Ints) -> Ints:
    """Return reads that arrived near these. They seldom change, or repeated looks would find a lucky sample."""
    anchors = reads[:: 2 ** (len(reads) // MOST_ANCHORS).bit_length()]
    reach = SAMPLE // 2 ** len(anchors).bit_length()
    return np.add.outer(anchors, np.arange(-reach, reach)).ravel()


def _log_variance_ratio(before: Floats, after: Floats) -> Effect:
    """Take it from the sizes of gaps, each of which may be there twice, once for each of its readers."""
    if min(len(before), len(after)) < LEAST_READS:
        return Effect(0.0, np.inf)
    error = np.sqrt(sum(2 * sizes.var() / sizes.mean() ** 2 / len(sizes) for sizes in (before, after)))
    return Effect(2 * float(np.log(after.mean() / before.mean())), 2 * float(error))


def _running_mean(values: Floats, usable: Bools) -> Floats:
    total, count = (uniform_filter1d(each * 1.0, SMOOTHED_OVER, axis=0) for each in (values, usable))
    return np.asarray((total + 1e-6) / (count + 1e-6))
