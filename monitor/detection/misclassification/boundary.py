"""The quality at which a flawless rater's score reaches the cut.

It is not simply half a step below. With a cut of 3.5 on two domains, a response passes once its better domain is
rounded up to 4, so the boundary depends on how far a response's domains tend to differ.
"""

import numpy as np

from monitor._util.arrays import Bools, Floats
from monitor.detection.residuals.pool import PoolScores

DRAWS, GRID = 500, 400
PRIOR_PAIRS = 10
"""Until so many pairs of reads say otherwise, half of the variance between a read's domains is taken to be real."""
TOLERANCE = 1e-9


def boundaries(scores: PoolScores, has_domain: Bools, cut: float) -> Floats:
    """Return the boundary's mean and variance for each response, given the domains that it is scored in."""
    patterns, which = np.unique(has_domain, axis=0, return_inverse=True)
    profiles = np.random.default_rng(0).normal(0, _profile_sd(scores), (DRAWS, has_domain.shape[1]))
    profiles = np.vstack([profiles, -profiles]) + scores.model.domain_means
    found = []
    for domains in map(np.flatnonzero, patterns):
        scales = [scores.model.scales[each] for each in domains]
        lowest, highest, step = np.array([(each.points[0], each.points[-1], each.step) for each in scales]).T
        profile = profiles[:, domains] - profiles[:, domains].mean(axis=1, keepdims=True)
        reach = step.max() + np.abs(profile).max()
        quality, width = np.linspace(cut - reach, cut + reach, GRID, retstep=True)
        given = (lowest + step * np.rint((quality[:, None, None] + profile - lowest) / step)).clip(lowest, highest)
        boundary = quality[0] + width * ((given.mean(axis=2) < cut - TOLERANCE).sum(axis=0) - 0.5)
        found.append((boundary.mean(), boundary.var()))
    return np.array(found).reshape(-1, 2)[which].T


def _profile_sd(scores: PoolScores) -> float:
    """Return the SD of a response's quality over its domains: the part that two readers both see."""
    size, domains = len(scores.pool.ledger), len(scores.domains)
    profile = np.nan_to_num(scores.scores[:size] - scores.mean[:size, None]) / np.sqrt(max(domains - 1, 1))
    reads = np.flatnonzero(~np.isnan(scores.mean[:size]))
    other, owner = scores.others(reads)
    shared, seen = (profile[reads[owner]] * profile[other]).sum(), (profile[reads] ** 2).sum(axis=1).mean()
    return float(np.sqrt(max((shared + PRIOR_PAIRS * seen / 2) / (len(other) + PRIOR_PAIRS), 0)))
