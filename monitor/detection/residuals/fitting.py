"""Fits a pool's score model by damped Fisher scoring. Raters are measured on compared reads alone."""

from dataclasses import replace

import numpy as np

from monitor._util.arrays import Floats, Ints, distinct
from monitor.detection.residuals.pool import PoolScores
from monitor.detection.residuals.predictive import mean_over_domains
from monitor.detection.residuals.score_model import Features, Raters, ScoreModel
from monitor.ratings.automated import useless_scorers
from monitor.ratings.scales import Scale

FIRST_ROUNDS, LATER_ROUNDS, DAMPING = 10, 3, 0.6
USUAL_ERROR = 0.2
"""The share of the scores' variance that is taken to be error until compared reads say otherwise."""
ERROR_PRIOR_READS = 20
SLOPE_SD, AUTOMATED_SLOPE_SD, OFFSET_SD = 0.1, 0.5, 0.15
"""Of the priors. The last is a share of the scale's unit."""
COMMON_PARTNER = 3
"""A rater with so many times the usual compared reads has offsets for groups, or their bias would show in all."""
UNEVEN_SHARE, LEAST_IN_RUNS = 0.04, 400
"""Dealing is uneven when runs in a rater's own responses explain this share of the variance, over so many reads."""


def fit_scores(scores: PoolScores, scales: tuple[Scale, ...]) -> None:
    """Install a new model, which starts from the last one's raters."""
    pool, ledger = scores.pool, scores.pool.ledger
    everything = np.arange(len(ledger))
    drawn = scores.queue.reads if len(scores.queue.reads) >= 10 else everything
    given = np.where(ledger.categories(drawn, scales) >= 0, ledger.scores[drawn], np.nan)
    domain_means = np.nan_to_num(mean_over_domains(given.T))
    variance = max(float(np.nanvar(np.append(mean_over_domains(given - domain_means), 0))), 1e-3)

    features, old = Features.of(pool), scores.model if scores.is_modelled else None
    columns = features.of_groups + len(features.predictors)
    raters = replace(old.raters if old else Raters(), offsets=np.zeros((0, columns)))
    error = min(old.error, 0.9 * variance) if old else USUAL_ERROR * variance
    scores.install(ScoreModel(scales, domain_means, variance, error, features, raters, np.zeros(columns)))

    of_reads = ledger.response[everything], ledger.rater[everything], ledger.is_automated[everything]
    scores.model.useless_scorers = list(useless_scorers(scores.scores[everything], *of_reads))
    _fit_expectations(scores)
    compared = everything[pool.is_compared(everything) & ~pool.is_set_aside[everything]]
    others = scores.others(compared)
    for _ in range(LATER_ROUNDS if old else FIRST_ROUNDS):
        _fit_standard(scores, compared, fit_raters(scores, compared, others, DAMPING))
    _fit_expectations(scores)
    scores.model.is_dealt_evenly = _is_dealt_evenly(scores)


def fit_raters(scores: PoolScores, reads: Ints, others: tuple[Ints, Ints], damping: float = 1.0) -> Floats:
    """Move the values of the raters of `reads` towards what those show.

    Return each rater's number of compared reads.
    """
    ledger, model, raters = scores.pool.ledger, scores.model, scores.model.raters
    rater, size = ledger.rater[reads], len(raters.level)
    found = scores.compare(reads, others)
    added = (scores.variance_ratio[reads] - 1).clip(min=0) * 2 * model.error
    found = replace(
        found, scores=found.scores + scores.correction[reads].sum(axis=1)[:, None], error=raters.error[rater] + added
    )
    weight, slope, as_later = found.gap_weight, raters.slope[rater], found.gap_weight * ~found.is_first

    def total(values: Floats) -> Floats:
        return np.bincount(rater, values, size) + 0.0

    counts, precision = total(found.is_compared * 1.0), total(weight)
    step = damping * (counts > 0)
    gap = found.gap - (slope - 1) * found.expected * ~found.is_first

    level_variance = 1 / (precision + 1 / model.level_prior)
    level = (raters.level * precision + total(weight * gap)) * level_variance
    raters.level += step * (level - raters.level)
    raters.level_variance[counts > 0] = level_variance[counts > 0]

    # Only later reads show a slope, since a first score may have been what set off the second.
    is_automated = total(ledger.is_automated[reads] * 1.0) > 0
    prior = np.where(is_automated, AUTOMATED_SLOPE_SD, SLOPE_SD) ** -2
    slopes = (total(as_later * found.expected * found.mean) + prior) / (total(as_later * found.expected**2) + prior)
    raters.slope += step * (slopes.clip(0.05, 2) - raters.slope)

    error = raters.error + total(weight**2 * gap**2 - weight) / (total(weight**2) + 1e-12)
    error = (counts * error + ERROR_PRIOR_READS * model.error) / (counts + ERROR_PRIOR_READS)
    raters.error += step * (error.clip(min=0.01 * model.variance) - raters.error)

    usual = 2 * scores.pool.compared / len(ledger.raters)
    is_common = is_automated | (total(ledger.is_criterion[reads] * 1.0) > 0) | (counts > COMMON_PARTNER * usual)
    for each in np.flatnonzero(is_common & (counts > 0)):
        theirs = rater == each
        features = scores.features[ledger.response[reads[theirs]]]
        raters.offsets[each] = ridge(features, gap[theirs], weight[theirs], (OFFSET_SD * model.unit) ** -2)
    return counts


def ridge(features: Floats, values: Floats, weight: Floats, penalty: float) -> Floats:
    """Return the coefficients of a weighted regression, under a normal prior whose precision is `penalty`."""
    weighted = features.T * weight
    return np.linalg.solve(weighted @ features + penalty * np.eye(features.shape[1]), weighted @ values)


def _fit_standard(scores: PoolScores, reads: Ints, counts: Floats) -> None:
    """The standard is the median person, so that one rater's fault is not spread over the rest."""
    ledger, model, raters = scores.pool.ledger, scores.model, scores.model.raters
    people = distinct(ledger.rater[reads[~ledger.is_criterion[reads] & ~ledger.is_automated[reads]]])
    people = people[counts[people] >= max(1, min(10, counts[people].max(initial=0) / 2))]
    if len(people):
        raters.level[counts > 0] -= np.median(raters.level[people])
        raters.slope[counts > 0] /= np.median(raters.slope[people])
        model.error = min(float(np.median(raters.error[people])), 0.9 * model.variance)
    raters.error[counts == 0] = model.error


def _fit_expectations(scores: PoolScores) -> None:
    """Regress first reads on what was known beforehand."""
    ledger, model, reads = scores.pool.ledger, scores.model, scores.queue.reads
    response, usable = ledger.response[reads], ~np.isnan(scores.mean[reads]) & ~scores.pool.is_set_aside[reads]
    values = np.nan_to_num(
        scores.mean[reads] + scores.correction[reads].sum(axis=1) - model.raters.level[ledger.rater[reads]]
    )
    model.coefficients = ridge(scores.features[response], values, usable * 1.0, 5.0)
    model.nearness = 0.0
    scores.expect()
    long, short, _ = scores.queue_levels()
    model.nearness = float(
        ridge((short - long)[:, None], values - scores.prior[response], usable * 1.0, model.variance).clip(0, 1)[0]
    )
    scores.prior[response] += model.nearness * (short - long)
    kind, squares = scores.is_predicted(response)[usable] * 1, (values - scores.prior[response])[usable] ** 2
    model.unexplained = (np.bincount(kind, squares, 2) + 5 * model.variance) / (np.bincount(kind, None, 2) + 5)


def _is_dealt_evenly(scores: PoolScores) -> bool | None:
    """Look for runs: whether a rater's latest responses foretell their next, beyond what the queue does."""
    ledger, model, reads = scores.pool.ledger, scores.model, scores.queue.reads
    response, rater = ledger.response[reads], ledger.rater[reads]
    queue = scores.prior[response] - scores.features[response] @ model.coefficients
    values = np.zeros(len(ledger.responses))
    values[response] = np.nan_to_num(
        scores.mean[reads] + scores.correction[reads].sum(axis=1) - model.raters.level[rater] - queue
    )
    total, count = scores.queue.own_run(response, values)
    usable = (count >= 8) & (scores.in_order | ~np.isnat(ledger.rated_at[reads]))
    counts = np.bincount(rater[usable])
    if counts[counts >= 10].sum() < LEAST_IN_RUNS:
        return None
    products = np.bincount(rater[usable], (values[response] * total)[usable] / count[usable])
    return bool(np.median(products[counts >= 10] / counts[counts >= 10]) < UNEVEN_SHARE * model.variance)
