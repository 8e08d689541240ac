"""How a pool's residuals compare with what the model expects of them. Halo and rough fits make the two differ."""

from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.detection.evidence.residuals import Residuals
from monitor.detection.evidence.signals import NORMAL_SCORES, SD_PER_MEAN_SIZE
from monitor.live_fit.curves import PoolCurves

SHARE_BELOW = np.array([2 * NormalDist().cdf(score) - 1 for score in NORMAL_SCORES])
LEAST_BEYOND = 8
"""A quantile is taken from the data only if this many gaps lie beyond it."""
NOISIEST_SHARE = 0.15
"""These raters are left out of the quantiles, or a fault in a small pool would make itself look usual."""
TAIL_POWER = 1.3
"""Farther out, the tail is taken to be heavier than a normal one."""


class Calibration(NamedTuple):
    severity: float
    flatness: float
    gap: Floats
    """These three are ratios of the variance seen to the model's."""
    quantiles: Floats
    """As `Disagreement` takes them."""
    by_cause: Floats
    by_group: Floats
    """The flatness that any rater would show on a response: some writers are more uneven than others."""

    @classmethod
    def of(cls, residuals: Residuals, reads: Ints, rater_of: Ints, curves: PoolCurves) -> Self:
        """`residuals` are those of `reads`, and `rater_of` gives the rater of every read."""
        by_cause, by_group = _usual_flatness(residuals)
        severity = dispersion(residuals["severity"], residuals["severity_weight"])
        flatness = dispersion(own_flatness(residuals, by_cause, by_group), residuals["flatness_weight"])
        gap = ((residuals["gap"] ** 2).sum(axis=0) + 0.1) / (residuals["usual"].sum(axis=0) + 0.1)
        sizes = np.abs(residuals["gap"] + blur(reads, curves)) / np.sqrt(residuals["usual"] + 1e-300)
        own, counted = rater_of[reads], residuals["usual"] > 0
        noisiest = _noisiest(own[counted[:, 0]], sizes[counted[:, 0], 0])
        by_noisy_partner = np.isin(rater_of[residuals["partner_read"]], noisiest) & (residuals["partner_share"] > 0.3)
        counted &= ~(np.isin(own, noisiest) | by_noisy_partner)[:, None]
        quantiles = [_quantiles(size[kept], own[kept]) for size, kept in zip(sizes.T, counted.T, strict=True)]
        return cls(max(severity, 1e-3), max(flatness, severity / 2, 1e-3), gap, np.array(quantiles), by_cause, by_group)


def dispersion(values: Floats, weight: Floats) -> float:
    """Return the mean square of standardised residuals, in which weightier reads count for more."""
    return float((np.sum((weight * values) ** 2) + 1e-9) / (weight.sum() + 1e-9))


def own_flatness(residuals: Residuals, by_cause: Floats, by_group: Floats) -> Floats:
    """Return the part of each read's flatness that is down to the rater."""
    group = np.where(residuals["group"] < len(by_group) - 1, residuals["group"], -1)
    return np.asarray(residuals["flatness"] - residuals["flatness_causes"] @ by_cause - by_group[group])


def _usual_flatness(residuals: Residuals) -> tuple[Floats, Floats]:
    """Regress flatness on its other causes, then on the group. The last group is the unknown one."""
    causes, weight, group = residuals["flatness_causes"], residuals["flatness_weight"], residuals["group"]
    ridge = weight.sum() / max(np.count_nonzero(weight), 1) + 1e-9  # as much as one read
    weighted = causes.T * weight
    by_cause = np.linalg.solve(
        weighted @ causes + 1e-3 * ridge * np.eye(len(weighted)), weighted @ residuals["flatness"]
    )
    left = np.bincount(group + 1, weight * (residuals["flatness"] - causes @ by_cause), 1)
    return by_cause, np.roll(left / (np.bincount(group + 1, weight, 1) + LEAST_BEYOND * ridge), -1)


def blur(reads: Ints, curves: PoolCurves) -> Floats:
    """Return `Disagreement.blur`. A fixed, even sequence stands in for chance, so that a replay can be repeated."""
    unit = curves.points_per_category
    spacing = np.append(unit.mean() / len(unit), unit)
    chance = (reads[:, None] + 0.37 * np.arange(len(spacing))) * 0.6180339887498949 % 1
    return np.asarray((chance - 0.5) * spacing)


def _noisiest(raters: Ints, sizes: Floats) -> Ints:
    counts = np.bincount(raters)
    mean_size = np.bincount(raters, sizes) / (counts + LEAST_BEYOND)
    return np.argsort(-mean_size, kind="stable")[: round(NOISIEST_SHARE * np.count_nonzero(counts))]


def _quantiles(sizes: Floats, raters: Ints) -> Floats:
    known = int(((1 - SHARE_BELOW) * len(sizes) >= LEAST_BEYOND).sum())
    if known < 5:
        return NORMAL_SCORES**TAIL_POWER
    own_sd = SD_PER_MEAN_SIZE * np.bincount(raters, sizes) / np.maximum(np.bincount(raters), 1)
    seen = np.quantile(sizes / (own_sd[raters] + 1e-300), SHARE_BELOW[:known])
    tail = seen[-1] * (NORMAL_SCORES[known:] / NORMAL_SCORES[known - 1]) ** TAIL_POWER
    return np.asarray(np.append(seen, tail) + 1e-9 * NORMAL_SCORES)
