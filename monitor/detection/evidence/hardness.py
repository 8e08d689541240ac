"""Finds when other raters came to disagree more, and measures a rater's reads against that."""

from itertools import repeat
from math import log
from typing import NamedTuple

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.sequential import LEAST_READS
from monitor.detection.evidence.signals import Disagreement
from monitor.detection.evidence.timeline import Timeline

SMOOTHED_OVER = 400
LEAST_RISE, TOGETHER_Z, ALONE_Z = log(1.1), 2.5, 3.2
"""The log of the variance of the peers' gaps must rise by this, and so many standard errors more."""
LEAST_BEFORE = 200
"""A rise is measured from so many gaps, or a third of them. A lucky few at the start would excuse all that followed."""
NOISY_Z, NOISY_SHARE = 2.0, 1 / 3
"""A peer this far above the rest has a fault of their own. No more than this share of them are set aside."""


class _Rise(NamedTuple):
    before: Ints
    after: Ints
    """The peers' reads on each side of it."""
    error: float


def against_peers(reads: RaterReads, peers: RaterReads) -> RaterReads | None:
    """Return the reads, each measured against how much the peers disagreed at the time; None unless that has risen.

    Noisier scores also spread more widely, which is taken out too.
    """
    if (rise := _find_rise(peers)) is None:
        return None
    before, after = (_running_variance(peers.disagreement, side) for side in (rise.before, rise.after))
    benefit_of_the_doubt = np.exp(rise.error)
    variances = np.concatenate([before, after * benefit_of_the_doubt]) / before.mean(axis=0)
    latest = _latest_before_each(reads, peers.timeline.reads[np.concatenate([rise.before, rise.after])])
    widening = peers.centrality.contrast(*(np.isin(np.arange(len(peers)), side) for side in (rise.after, rise.before)))
    return reads.steadied(variances[latest]).shifted("centrality", widening.estimate * (latest >= len(before)))


def _find_rise(peers: RaterReads) -> _Rise | None:
    """Take the clearest rise in the domains together, or failing that in one series."""
    sizes, usable = peers.disagreement.sizes, peers.disagreement.usual.T > 0
    together = sizes.sum(axis=0) / usable.sum(axis=0).clip(min=1)
    pairs = np.stack([peers.ledger.rater[peers.timeline.reads], peers.partners])
    for size, counts, least_z in [(together, usable[0], TOGETHER_Z), *zip(sizes, usable, repeat(ALONE_Z))]:
        which = np.flatnonzero(counts)
        if len(which) < 3 * LEAST_READS:
            continue
        clear = _z_at_each_split(size[which])
        clear[: min(LEAST_BEFORE, len(which) // 3)] = -np.inf
        if clear.max() < least_z:
            continue
        before, after = (_without_noisy(side, size, pairs) for side in np.split(which, [clear.argmax()]))
        kept = size[np.concatenate([before, after])]
        if _z_at_each_split(kept)[len(before)] >= least_z:
            return _Rise(before, after, float(_error(kept, len(before), len(after))))
    return None


def _z_at_each_split(sizes: Floats) -> Floats:
    """Return by how many standard errors the variance from each gap on passes `LEAST_RISE` above that before it."""
    earlier = np.arange(LEAST_READS, len(sizes) - LEAST_READS + 1)
    later, sums = len(sizes) - earlier, sizes.cumsum()[earlier - 1]
    rise = 2 * np.log((sizes.sum() - sums) / later / (sums / earlier))
    return np.pad((rise - LEAST_RISE) / _error(sizes, earlier, later), LEAST_READS, constant_values=-np.inf)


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


def _latest_before_each(reads: RaterReads, theirs: Ints) -> Ints:
    """Return, for each of a rater's reads, the place in `theirs` of the last one made before it, or else 0."""
    is_theirs = np.isin(Timeline.of(reads.ledger, np.concatenate([theirs, reads.timeline.reads])).reads, theirs)
    return np.asarray((is_theirs.cumsum()[~is_theirs] - 1).clip(min=0))


def _running_variance(disagreement: Disagreement, which: Ints) -> Floats:
    from scipy.ndimage import uniform_filter1d  # slow to import, and seldom needed

    columns = disagreement.sizes.T[which], disagreement.usual[which] > 0
    total, count = (uniform_filter1d(each * 1.0, SMOOTHED_OVER, axis=0) for each in columns)
    return np.asarray(((total + 1e-6) / (count + 1e-6)) ** 2)
