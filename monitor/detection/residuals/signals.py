"""What each read says of its rater's severity, centrality and use of condition codes."""

from collections.abc import Callable

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.detection.residuals.predictive import unevenness
from monitor.detection.residuals.queue import OWN_RUN
from monitor.detection.residuals.table import ReadTable
from monitor.detection.sequential.series import OUTLIER, Events

Measured = tuple[Floats, Floats]
"""Each read's value in score points, and its precision."""

RECENT = OWN_RUN
LEAST_EXPLAINED = 0.3
"""The share of the quality's variance that must be known beforehand for a single read to show discrimination."""
CODE_LEEWAY, LEAST_CODE_RATE, LEAST_CODE_EXCESS = 1.5, 0.004, 0.02
"""A sound rater may give so many times the pool's share of codes, and this much more.

The last is the least that matters.
"""


def severity(table: ReadTable) -> tuple[Measured, Measured]:
    """The rater's own slope is allowed for, or a central rater would seem to drift as the responses got better.

    Near an end of the scale a read shows less of a shift, and also varies less.
    """
    tilt, shown = table.slope - 1, table.responsiveness
    residual = table.mean - table.expected - tilt * table.expected
    gap = table.gap - tilt * np.where(table.is_first, table.prior + table.own_run, table.expected)
    return (-(residual + table.level) / shown, table.weight * shown), (
        -(gap + table.level) / shown,
        table.gap_weight * shown,
    )


def undo_severity(points: float) -> float:
    return points


def centrality(
    table: ReadTable, sd: float, widening: tuple[Floats | float, Floats | float]
) -> tuple[Measured, Measured]:
    """A slope flatter by a share f opens a root-mean-square gap of f × `sd` between the curves of expected scores."""

    def measured(score: Floats, information: Floats, counted: Bools, usual: Floats) -> Measured:
        total = (information + table.flatness_information) * counted
        return sd * (score - usual * information + table.flatness) / (total + 1e-12), total / sd**2

    values, weights = measured(*table.centrality(), table.weight > 0, table.usual_centrality)
    gaps, gap_weights = measured(
        *table.compared_centrality(), table.is_compared, table.usual_centrality * ~table.is_first
    )
    return (values - widening[0], weights), (gaps - widening[1], gap_weights)


def centrality_near(table: ReadTable, sd: float, counted: Bools, points: Floats) -> Measured:
    """One step of Fisher scoring from `points`. `centrality` steps from zero, so it is right only for small faults.

    Reads at an end of the scale count for less, since their quality may lie well beyond it.
    """
    slope = 1 / _stretch(points, sd)
    score, information = table.centrality(slope)
    score = score + (1 - slope - table.usual_centrality) * information + table.flatness
    information = information + table.flatness_information
    values = sd * score / (information + 1e-12)
    return values, information * counted * table.responsiveness.clip(max=1) ** 2 / table.variance_ratio / sd**2


def undo_centrality(table: ReadTable, sd: float) -> Callable[[float], Floats]:
    """Half of a read's variance over its domains is the rater's own error, which centrality does not shrink."""
    about_the_mean = (table.scores + table.mean[:, None]) / 2
    return lambda points: about_the_mean * (_stretch(points, sd) - 1)


def stretched_variance(sd: float) -> Callable[[float], float]:
    """Stretching a central rater's scores stretches their error too, which is half of a gap's variance."""
    return lambda points: (1 + max(float(_stretch(points, sd)), 1) ** 2) / 2


def _stretch(points: Floats | float, sd: float) -> Floats:
    return np.asarray(1 / np.maximum(1 - points / sd, 0.25))


def flatness_change(table: ReadTable, correction: Floats) -> Floats | float:
    """Return what a correction to the scores does to `flatness`."""
    if correction.shape[1] == 1:
        return 0.0
    before, after = (np.nan_to_num(unevenness(scores)) for scores in (table.scores, table.scores + correction))
    return np.asarray((before - after) * table.flatness_information / (before.mean() + 1e-12))


def predicted_singles(table: ReadTable) -> tuple[Floats, Floats] | None:
    """Return `Disagreement.singles`. A rater who stops following quality also stops following its predictors.

    With the score and its prediction each in its own SDs, their difference has the variance 2(1 − c), for a correlation
    c. It holds nearly all that a read says of a fall in c.
    """
    if not (counted := (table.weight > 0) & ~table.is_compared & (table.explained > LEAST_EXPLAINED)).any():
        return None
    explained = table.explained.clip(LEAST_EXPLAINED, 0.99)
    quality = table.prior_variance / (1 - explained)
    correlation = np.sqrt(explained * quality / (quality + table.error))
    squares = (table.mean - table.expected / correlation) ** 2 / (quality + table.error) / (2 - 2 * correlation)
    sensitivity = correlation / (1 - correlation) * table.error / quality * counted
    return (squares / (1 + (table.variance_ratio - 1) * sensitivity)).clip(max=OUTLIER**2), sensitivity


def codes(table: ReadTable, coded: Bools, rates: Floats) -> Events:
    """A code is confirmed as wrong where another rater gave a score. `rates` are each pool's `code_rates`."""

    def events(rate: Floats, counted: Bools, compared: Events | None = None) -> Events:
        values, expected = np.where(counted, coded - rate.clip(max=0.99), np.nan), CODE_LEEWAY * rate + LEAST_CODE_RATE
        return Events(values, name="codes", least=LEAST_CODE_EXCESS, compared=compared, expected=expected)

    of_all, of_compared = rates[table.pool].T
    return events(
        of_all, coded | table.is_scored, events(of_compared, (coded | table.is_scored) & (table.partner_read >= 0))
    )


def stratum_levels(values: Floats, weights: Floats, strata: Ints, variance: float) -> Floats | float:
    """Return each read's stratum's level about the mean of all, under a normal prior with this variance."""
    if not len(strata) or strata.min() == strata.max():
        return 0.0
    weight, total = np.bincount(strata, weights), np.bincount(strata, weights * values)
    return np.asarray(
        ((total - weight * total.sum() / (weight.sum() + 1e-300)) / (weight + 1 / variance + 1e-300))[strata]
    )
