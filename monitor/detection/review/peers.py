"""Tells a rater who has changed from responses that have become harder for everyone to score."""

from dataclasses import replace

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.detection.programme import Programme, Subject
from monitor.detection.residuals.reads import RaterReads
from monitor.detection.review.detectors import Look
from monitor.detection.sequential.bayes_factors import LEAST_READS
from monitor.detection.sequential.series import SD_PER_MEAN_SIZE, Allowance
from monitor.ratings.timeline import BEGINNING, Moment

SAMPLE = 2048
"""About so many of the peers' reads are taken from before an onset, and as many from after it."""
SMOOTHED_OVER = 300
NOISY_Z, NOISY_SHARE = 2.0, 1 / 3
"""A peer this far above the rest has a fault of their own. No more than this share of them are set aside."""
CLEAR_RISE = 1.2
"""A smaller rise in the peers' disagreement accuses nobody. Its square is allowed for in full."""
HARDER = "Other raters have come to disagree more too, so the responses may be harder to score."


def peer_reads(programme: Programme, subject: Subject, points_of: str, onset: Moment = BEGINNING) -> RaterReads | None:
    """Return a sample of other people's compared reads in a subject's pools, taken without the subject's."""
    parts, pools = [], programme.pools_of(subject)
    for pool in pools:
        ledger, reads = pool.pool.ledger, np.arange(len(pool.pool.ledger))
        reads = reads[
            pool.pool.is_compared(reads) & ~(ledger.is_criterion | ledger.is_automated | pool.pool.is_set_aside)[reads]
        ]
        reads = np.setdiff1d(
            reads[pool.scores.variance_ratio[reads] <= 1], programme.own_reads(subject, pool), assume_unique=True
        )
        later = ledger.time[reads] >= onset.microseconds
        # Powers of two keep the choice the same from look to look, or repeated looks would find a lucky sample.
        sides = [
            side[:: 2 ** (len(side) * len(pools) // SAMPLE).bit_length()] for side in (reads[~later], reads[later])
        ]
        if len(sample := np.concatenate(sides)):
            parts.append((pool, sample))
    return programme.tabulate(Subject("person", subject.name), parts, points_of, subject) if parts else None


def against_peers(reads: RaterReads, peers: RaterReads, onset: Moment) -> RaterReads | None:
    """Measure the reads since an onset against the peers' disagreement at the time, where that is more than before.

    Return None unless theirs has clearly risen. With the onset at the beginning, it is measured against what is usual.
    Noisier scores also spread more widely, which is taken out too.
    """
    from scipy.ndimage import uniform_filter1d  # slow to import, and seldom needed

    gaps, later = peers.disagreement, peers.sets.timeline.since(onset)
    sizes = SD_PER_MEAN_SIZE * gaps.sizes
    pairs = np.unique([peers.rater_ids, peers.partners], return_inverse=True)[1].reshape(2, -1)
    before, after = (_without_noisy(np.flatnonzero(side & gaps.informative), sizes, pairs) for side in (~later, later))
    if len(after) < 3 * LEAST_READS or (onset != BEGINNING and len(before) < 3 * LEAST_READS):
        return None
    level = sizes[before].mean() if len(before) else 1.0
    # A rater's own onset may be put too early, so a sure rise among the peers' latest reads counts too.
    latest = after[-SMOOTHED_OVER:]
    at_least = sizes[latest].mean() / np.exp(_error(sizes[after], len(latest), max(len(before), len(after))))
    rise = max(sizes[after].mean(), at_least) / level
    if (allowed := min(2 * np.log(rise) / np.log(CLEAR_RISE) - 1, 1)) <= 0:
        return None
    doubt = _error(sizes[after], min(len(after), SMOOTHED_OVER), max(len(before), len(after)))
    running = ((uniform_filter1d(sizes[after], SMOOTHED_OVER) / level).clip(min=1) ** 2 * np.exp(doubt)) ** allowed
    affected = reads.sets.timeline.since(onset)
    ratio = np.where(affected, np.interp(reads.table.time, peers.table.time[after], running), 1)
    if len(before):
        series = peers.centrality, peers.centrality.on_compared()
        everything, compared = (each.contrast(later, ~later).estimate for each in series)
        reads = reads.widened(affected, (allowed * everything, allowed * compared))
    return reads.allowing(Allowance(np.zeros((len(reads), 1)), ratio))


def held_back(first: list[Look], allowed: list[Look]) -> list[Look]:
    """Return the looks that allow for peers. What would have been an `act` without that is still watched.

    Someone who has merely not got worse with their peers has not improved, so the allowance brings no good news.
    """
    allowed = [replace(each, alert=None) if each.alert and each.alert.good_news else each for each in allowed]
    still = {each.identity for each in allowed if each.level == "act"}
    lost = [replace(each, doubt=HARDER) for each in first if each.level == "act" and each.identity not in still]
    lost += [each for each in first if each.alert and each.alert.good_news]
    return lost + [each for each in allowed if not each.alert or all(each.identity != it.identity for it in lost)]


def _without_noisy(which: Ints, sizes: Floats, pairs: Ints) -> Ints:
    """Drop the reads by, or compared with, peers who stand out. Otherwise two faulty raters would excuse each other."""
    for _ in range(int(NOISY_SHARE * len(np.unique(pairs[:, which])))):
        counts, sums = (np.bincount(pairs[:, which].ravel(), each) for each in (None, np.tile(sizes[which], 2)))
        others = len(which) - counts
        with np.errstate(divide="ignore", invalid="ignore"):
            excess = 2 * np.log(sums / counts / ((sizes[which].sum() - sums) / others))
            z = np.where(np.minimum(counts, others) < LEAST_READS, 0, excess / _error(sizes[which], counts, others))
        if z.max() < NOISY_Z:
            break
        which = which[(pairs[:, which] != z.argmax()).all(axis=0)]
    return which


def _error(sizes: Floats, one: int | Ints, other: int | Ints) -> Floats:
    """Return the standard error of a log ratio of variances between so many gaps. Each may be seen from both sides."""
    return np.asarray(2 * sizes.std() / sizes.mean() * np.sqrt(2 / one + 2 / other))
