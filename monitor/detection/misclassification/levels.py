"""Each rater's level, drawn towards the rest as far as the pool's raters really resemble one another.

Monitoring gives levels a wide prior, so that a harsh rater stands out soon. Taken at face value here, their noise would
fill the head of the queue with the work of whoever happened to look harsh. The prior is therefore learnt from the pool,
as a mixture of normals, which leaves a plain outlier where they are (Stephens, 2017, Biostatistics 18, 275–294).
"""

import numpy as np
from scipy.special import softmax

from monitor._util.arrays import Floats, Ints
from monitor.detection.residuals.pool import PoolScores

SPREADS = 0.02 * 2.0 ** np.arange(6)
"""The SDs in the mixture, as shares of the scale's unit."""
ROUNDS, PRIOR_RATERS = 50, 2


def residuals(scores: PoolScores, reads: Ints) -> tuple[Floats, Floats]:
    """Return how far each read is above what its rater's level foretells, and the precision of that."""
    found = scores.compare(reads, scores.others(reads))
    if scores.model.is_dealt_evenly:
        return found.mean - found.expected, found.weight
    return found.gap, found.gap_weight


def levels(scores: PoolScores, reads: Ints) -> tuple[Floats, Floats]:
    """Return each rater's level and its variance. Those with none of `reads` keep what monitoring gave them."""
    raters, rater = scores.model.raters, scores.pool.ledger.rater[reads]
    level, variance = raters.level.copy(), raters.level_variance.copy()
    residual, weight = residuals(scores, reads)
    weight = weight / scores.variance_ratio[reads].clip(min=1)
    precision = np.bincount(rater, weight, len(level))
    if len(known := np.flatnonzero(precision > 0)):
        total = np.bincount(rater, weight * (residual + scores.correction[reads].sum(axis=1)), len(level))
        seen = level[known] + total[known] / precision[known]
        standard = np.median(seen[precision[known] >= precision.max() / 10])
        level[known], variance[known] = _shrunk(seen - standard, 1 / precision[known], SPREADS * scores.model.unit)
    return level, variance


def _shrunk(seen: Floats, noise: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """Return the posterior means and variances, with the mixture's shares fitted by expectation-maximization."""
    total = noise[:, None] + spreads**2
    log_likelihood, counts = -(seen[:, None] ** 2 / total + np.log(total)) / 2, np.ones(len(spreads))
    for _ in range(ROUNDS):
        membership = softmax(log_likelihood + np.log(counts), axis=1)
        counts = membership.sum(axis=0) + PRIOR_RATERS / len(spreads)
    kept = spreads**2 / total
    mean = (membership * kept).sum(axis=1) * seen
    square = (membership * ((kept * seen[:, None]) ** 2 + kept * noise[:, None])).sum(axis=1)
    return mean, square - mean**2
