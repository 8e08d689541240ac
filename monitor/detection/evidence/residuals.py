"""How far each read is from the other reads of its response.

The response's ability is estimated from its reads alone, with no population prior. Residuals therefore have mean
zero whichever responses a rater is dealt, and a response read once says nothing.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor._util.arrays import Floats
from monitor.live_fit.curves import PoolCurves
from monitor.ratings.comparisons import Comparisons

Residuals = NDArray[np.void]
LEAST_INFORMATION = 0.02
FLATNESS_CAUSES = 7


def residual_type(domains: int) -> np.dtype[np.void]:
    """One read's residuals, against its rater's own fitted severity and centrality. Units are score points."""
    return np.dtype(
        [
            ("ability", float),  # logits
            ("group", int),
            ("severity", float),  # what this read says of the rater's severity
            ("severity_weight", float),  # its precision under the model; 0 when it says nothing
            ("lean", float),  # the severity that one point of centrality looks like at this ability
            ("flatness", float),  # what the read's spread over the domains says of centrality
            ("flatness_weight", float),
            # What else moves flatness: the other reads' spread, the distance from them, and the place on the scale.
            ("flatness_causes", float, (FLATNESS_CAUSES,)),
            ("slope", float),  # what one point of severity does to this read's mean score
            ("gap", float, (domains + 1,)),  # own error less the others': the mean, then each domain
            ("usual", float, (domains + 1,)),  # a typical rater's variance of that gap; 0 when there is no gap
            ("own_share", float),  # the part of the variance of `severity` that is the rater's own
            ("partner_read", int),  # the weightiest other read, or -1
            ("partner_share", float),
            ("criterion_share", float),
            ("others_score", float),  # the other reads' mean score
        ]
    )


@dataclass(frozen=True)
class RaterValues:
    """Each rater's fitted values, over all groups."""

    severity: Floats
    centrality: Floats
    dispersion: Floats
    """The rater's error variance against a typical rater's."""


def find_residuals(comparisons: Comparisons, curves: PoolCurves, raters: RaterValues) -> Residuals:
    own, others, count = comparisons.own, comparisons.others, len(comparisons)
    rater, category = np.concatenate([own.rater, others.rater]), np.concatenate([own.category, others.category]).T
    owner = np.concatenate([np.arange(count), comparisons.owner])
    scored = category >= 0
    trust = np.concatenate([np.ones(count), 1 / raters.dispersion[others.rater]])
    severity, centrality = raters.severity[rater], raters.centrality[rater]
    adder = comparisons.adder(trust[count:])

    def over_others(values: Floats) -> Floats:
        return np.asarray(adder @ values[..., count:].T).T

    ability, _, probabilities = curves.locate(category, owner, trust, severity, centrality)
    mean, variance = curves.moments(probabilities)
    error, variance = (category - mean) * scored, variance * scored
    read_error, information = error.sum(axis=0), variance.sum(axis=0) + 1e-12
    own_information, their_information = information[:count], over_others(information) + 1e-12
    informative = np.minimum(own_information, their_information) > LEAST_INFORMATION
    logit_variance = 1 / own_information + 1 / their_information
    logit_gap = np.where(informative, read_error[:count] * logit_variance, 0)

    result = np.zeros(count, residual_type(len(category)))
    per_severity, per_centrality = curves.points_per_severity, curves.points_per_centrality
    result["ability"], result["group"] = ability, comparisons.group
    result["severity"] = -logit_gap * per_severity
    result["severity_weight"] = informative / (logit_variance * per_severity**2)

    # The score for log centrality splits into a part that moves the read's total and a remainder within the read.
    climb = curves.climb
    powers = np.stack([climb, climb * curves.category[:, None], climb**2])
    mean_climb, cross, square = np.einsum("pkj,kjn->pjn", powers, probabilities, optimize=False)
    stretch = np.exp(centrality)
    pull = -stretch * ((cross - mean_climb * mean) * scored).sum(axis=0) / information
    climbed = np.take_along_axis(climb.T, np.maximum(category, 0), axis=1)
    remainder = -stretch * ((climbed - mean_climb) * scored).sum(axis=0) - pull * read_error
    room = np.maximum(stretch**2 * ((square - mean_climb**2) * scored).sum(axis=0) - pull**2 * information, 1e-9)
    their_room = over_others(room) + 1e-9
    domains = np.maximum(scored[:, :count].sum(axis=0), 1)
    within = np.where(informative, 1 - 1 / domains, 0)  # the rest of the remainder is the read's distance, squared
    to_points = (within > 0) * per_centrality / np.maximum(within, 0.5)
    place = (mean * scored).sum(axis=0)[:count] / np.maximum((curves.categories - 1) @ scored[:, :count], 1) - 0.5
    result["lean"] = -pull[:count] * per_severity / per_centrality
    result["flatness"] = to_points * remainder[:count] / room[:count]
    result["flatness_weight"] = within * room[:count] / per_centrality**2
    result["flatness_causes"] = np.column_stack(
        [
            to_points * over_others(remainder) / their_room,
            to_points * read_error[:count] ** 2 / own_information / np.sqrt(room[:count] * domains),
            *(place**power for power in range(FLATNESS_CAUSES - 2)),
        ]
    )

    unit = curves.points_per_category[:, None]
    _, typical = curves.moments(curves.probabilities(ability, np.zeros(1)))
    # Row 0 is the read as a whole, and the other rows are its domains.
    own_scores, own_error, own_variance = (
        _with_total(values[:, :count] * scored[:, :count]) for values in (scored * 1.0, unit * error, unit**2 * typical)
    )
    their_scores, their_error, their_variance = (
        over_others(_with_total(values)) for values in (scored * 1.0, unit * error, unit**2 * variance)
    )
    both = informative & (own_scores > 0) & (their_scores > 0)
    own_scores, their_scores = own_scores + ~both, their_scores + ~both
    own_variance, their_variance = own_variance / own_scores**2, their_variance / their_scores**2
    result["gap"] = ((own_error / own_scores - their_error / their_scores) * both).T
    result["usual"] = ((own_variance + their_variance) * both).T
    result["own_share"] = their_information / (own_information + their_information)
    result["slope"] = (unit * variance[:, :count]).sum(axis=0) / domains / per_severity

    share = (trust * information)[count:] / their_information[comparisons.owner]
    ascending = np.argsort(share, kind="stable")  # a later assignment replaces an earlier one
    ascending = ascending[scored[:, comparisons.owner[ascending]].any(axis=0)]
    result["partner_read"] = -1
    result["partner_read"][comparisons.owner[ascending]] = others.read[ascending]
    result["partner_share"][comparisons.owner[ascending]] = share[ascending]
    result["criterion_share"] = np.bincount(comparisons.owner, share * others.is_criterion, count)
    points = np.where(scored, curves.lowest_scores[:, None] + unit * category, 0)
    result["others_score"] = over_others(points.sum(axis=0)) / np.maximum(over_others(scored.sum(axis=0) * 1.0), 1e-12)
    return result


def _with_total(by_domain: Floats) -> Floats:
    return np.vstack([by_domain.sum(axis=0), by_domain])
