"""What is known of each response's quality, leaving out its writer's groups.

Monitoring expects different scores of different groups, so that a real difference is not taken for bias. That would be
indefensible in judging one writer's result. Here the prior is fitted again, on predictors and the queue's level alone,
and a group counts only where a rater is biased against it.
"""

from typing import NamedTuple

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.detection.misclassification.levels import levels, residuals
from monitor.detection.residuals.fitting import OFFSET_SD, ridge
from monitor.detection.residuals.pool import PoolScores

CORRECTION_ERROR = 0.2
"""The SD of a fault's estimated size, as a share of that size."""
PRIOR_READS = 5
"""The weight, in reads, of what is assumed about a regression or a variance before any is seen."""


class Quality(NamedTuple):
    """One entry for each response, in score points about the pool's mean."""

    prior: Floats
    prior_variance: Floats
    suggested: Floats
    precision: Floats
    """What its reads suggest once their raters are allowed for, and how precisely; 0 if it has none."""


def quality(scores: PoolScores) -> Quality:
    ledger, model, raters = scores.pool.ledger, scores.model, scores.model.raters
    count, everything = len(ledger.responses), slice(len(ledger))
    response, rater = ledger.response[everything], ledger.rater[everything]
    correction = scores.correction[everything].sum(axis=1)
    added = (scores.variance_ratio[everything] - 1).clip(min=0) * 2 * model.error
    is_usable = ~np.isnan(scores.mean[everything])
    is_set_aside = scores.pool.is_set_aside[everything]
    is_usable &= ~(is_set_aside & ledger.is_criterion[everything])  # a key that seems wrong
    for each in np.unique(rater[is_usable & is_set_aside]):
        theirs = np.flatnonzero(is_usable & is_set_aside & (rater == each))
        correction[theirs], added[theirs] = _past_fault(scores, theirs)

    is_by_a_rater = ~ledger.is_criterion[everything] & ~ledger.is_automated[everything]
    level, level_variance = levels(scores, np.flatnonzero(is_usable & is_by_a_rater & ~is_set_aside))
    bias = np.einsum("rf,rf->r", scores.features[response], raters.offsets[rater])
    corrected = np.nan_to_num(scores.mean[everything] + correction - level[rater] - bias)
    variance = raters.error[rater] + level_variance[rater] + added + (CORRECTION_ERROR * correction) ** 2
    weight = is_usable * raters.slope[rater] ** 2 / variance
    precision = np.bincount(response, weight, count) + 0.0
    suggested = np.bincount(response, weight * corrected / raters.slope[rater], count) / precision.clip(min=1e-12)
    first = scores.queue.reads[is_usable[scores.queue.reads]]
    return Quality(*_prior(scores, response[first], corrected[first]), suggested, precision)


def _prior(scores: PoolScores, responses: Ints, first_scores: Floats) -> tuple[Floats, Floats]:
    model, everything = scores.model, np.arange(len(scores.pool.ledger.responses))
    features = scores.features[everything]
    queue = scores.prior[everything] - features @ model.coefficients
    known = np.column_stack([np.ones(len(everything)), queue, features[:, model.features.of_groups :]])
    prior = known @ ridge(known[responses], first_scores, np.ones(len(responses)), PRIOR_READS)
    kind = scores.is_predicted(everything) * 1
    squares = np.bincount(kind[responses], (first_scores - prior[responses]) ** 2, 2)
    unexplained = (squares + PRIOR_READS * model.variance) / (np.bincount(kind[responses], None, 2) + PRIOR_READS)
    return prior, np.maximum(unexplained - model.error, 0.1 * model.variance)[kind]


def _past_fault(scores: PoolScores, reads: Ints) -> tuple[Floats, float]:
    """Return the correction and the added variance for a rater's reads under a fault that is over.

    Monitoring has set these reads aside and forgotten the fault's size, but their scores stand.
    """
    model, found = scores.model, scores.compare(reads, scores.others(reads))
    gap, weight = residuals(scores, reads)
    groups = scores.features[scores.pool.ledger.response[reads], : model.features.of_groups]
    # The first column is larger, so that a shift of all scores has a wider prior than a bias.
    causes = np.column_stack([np.full(len(reads), 3.0), groups])
    shift = causes @ ridge(causes, gap, weight, (OFFSET_SD * model.unit) ** -2)
    weight = found.gap_weight
    excess = np.sum(weight**2 * (found.gap - shift) ** 2 - weight) / (np.sum(weight**2) + model.error**-2)
    return -shift, max(float(excess), 0.0)
