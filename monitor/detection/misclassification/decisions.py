"""Each pass or fail, on one response or on a candidate's total, and the chance that it is wrong.

A response's quality is q = m + a u + e, where m is its prior mean, u ~ N(0, 1) is shared by the responses in one total,
and e is its own. Its reads suggest o with precision P. With W = Var(e), they have the weight w = WP / (1 + WP), and

    E[q | u] = m + w (o − m) + (1 − w) a u,    Var[q | u] = (1 − w) W.

A flawless rater gives that quality, rounded in each domain. The chance is the normal tail on the far side of the cut.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from monitor._util.arrays import Bools, Floats, Ints
from monitor.detection.misclassification.boundary import TOLERANCE
from monitor.detection.misclassification.responses import ScoredResponses
from monitor.ratings.ledger import Numbering
from monitor.settings.detection import RescoringSettings

EXACT = 1e9
"""The precision of a resolution, which is taken to be right."""


@dataclass(frozen=True)
class Decisions:
    """One entry for each result."""

    score: Floats
    passes: Bools
    chance: Floats


def decision_numbers(responses: ScoredResponses, rule: RescoringSettings) -> Ints:
    """Return the result that each response is part of; -1 if it has no cut, or its candidate's total is not whole."""
    if rule.total_cut_score is None:
        key, has_result = np.arange(len(responses)), ~np.isnan(responses.cut)
    else:
        key = Numbering[str]().add(responses.candidate_id)
        has_result = (responses.candidate_id != "") & (np.bincount(key)[key] == rule.responses_per_candidate)
    number = np.full(len(responses), -1)
    number[has_result] = np.unique(key[has_result], return_inverse=True)[1]
    return number


def with_resolutions(responses: ScoredResponses) -> ScoredResponses:
    """Return the responses as they stand now that some have been rescored."""
    return replace(
        responses,
        score=responses.final_score,
        suggested=np.where(responses.is_resolved, responses.final_score, responses.suggested),
        precision=np.where(responses.is_resolved, EXACT, responses.precision),
        rounding=responses.rounding * ~responses.is_resolved,
    )


def decide(responses: ScoredResponses, number: Ints, rule: RescoringSettings) -> Decisions:
    """`number` is from `decision_numbers`."""

    def total(values: Floats) -> Floats:
        return np.bincount(number + 1, values)[1:] + 0.0

    correlation = _correlation(responses, number)
    shared, own = np.sqrt(correlation * responses.prior_variance), (1 - correlation) * responses.prior_variance
    weight, surprise = 1 - 1 / (1 + own * responses.precision), responses.suggested - responses.prior
    loading, shared_precision = total((1 - weight) * shared), 1 + total(shared**2 * weight / own)
    shared_mean = total(shared * weight / own * surprise) / shared_precision
    mean = total(responses.prior + weight * surprise) + loading * shared_mean
    variance = total((1 - weight) * own) + loading**2 / shared_precision

    score, cut = total(responses.score), rule.total_cut_score
    if cut is None:
        passes, boundary = score >= total(responses.cut) - TOLERANCE, total(responses.boundary)
        variance += total(responses.boundary_variance)
    else:
        # The roundings in a total are nearly independent. A boundary half a spacing below the cut allows for one.
        spacing, lowest = responses.spacing.min(), total(responses.lowest)
        passes = score >= cut - TOLERANCE
        boundary = lowest + spacing * (np.ceil((cut - lowest) / spacing - TOLERANCE) - 0.5)
        variance += (total(responses.rounding) - spacing**2 / 12).clip(min=0)
    return Decisions(score, passes, ndtr(np.where(passes, -1, 1) * (mean - boundary) / np.sqrt(variance)))


def _correlation(responses: ScoredResponses, number: Ints) -> float:
    """Estimate that of the qualities of two responses in one total, beyond what their priors explain."""
    surprise = (responses.suggested - responses.prior) / np.sqrt(responses.prior_variance)
    sizes, totals, squares = (np.bincount(number + 1, each)[1:] for each in (None, surprise, surprise**2))
    return float(np.clip((totals**2 - squares).sum() / max((sizes * (sizes - 1)).sum(), 1), 0, 0.9))
