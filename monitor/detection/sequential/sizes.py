"""Refits a rater before and after a fault's onset with BlackJAX, for the fault's size.

A read's value is normal, with variance inversely proportional to its weight. The affected reads have a mean of
their own, and the onset is summed out. The fault is the difference of the means. For disagreement they also have a
variance of their own, and the fault is the log ratio of the variances. A shift is given no such variance, or one wild
read would set the onset.

An alert is raised when the estimate happens to be high, which a proper prior on the
fault offsets. The reads enter through their sums since each onset, so the cost does not depend on their number.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from monitor._util.arrays import Floats
from monitor.detection.sequential.bayes_factors import LEAST_RIVAL_READS, MOST_ONSETS
from monitor.detection.sequential.patterns import FROM_THE_START, Pattern, ReadSets
from monitor.detection.sequential.series import Disagreement, Series
from monitor.inference.hmc import sample_whitened
from monitor.inference.traces import kept_jit
from monitor.ratings.timeline import BEGINNING
from monitor.records.results import Interval, posterior_interval

CHAINS, DRAWS, DISCARDED, STEPS, TRAJECTORY = 4, 110, 10, 6, 1.8
SHIFT_SCALE, RATIO_SCALE, FREEDOM = 2.2, 0.8, 4
"""The prior is Student's t. Its scale is so many times the least shift that matters, or this log ratio of variances."""
FIXED = 1e-3
"""The SD of a parameter that the pattern pins down."""


class _Problem(NamedTuple):
    sums: Floats
    """Of 1, w, wy and wy², for the other reads and the affected ones: 4 × 2 × onsets."""
    log_prior: Floats
    """Of each onset."""
    power: float
    """Below 1 where reads share errors or one side's vary more, and so say less than their number suggests."""
    own_variance: float
    """1 if the other reads have a variance of their own, and 0 if they have that of the affected ones."""
    fault_scales: Floats
    """Of the prior on the shift and on the log ratio of variances."""
    baseline_sd: Floats
    """Of the prior, centred on zero, on the other reads' mean and log variance."""
    centre: Floats
    spread: Floats
    """Roughly the posterior's: (mean, log variance) × (other, affected)."""


def sample_size(series: Series, sets: ReadSets, pattern: Pattern, least: float) -> tuple[Interval, Floats]:
    """Return a fault's size in score points, and draws of it in the series' own units."""
    is_spread, (affected, baseline) = isinstance(series, Disagreement), sets.split(pattern)
    values, weights = series.observations(baseline)
    terms = np.stack([weights > 0, weights, weights * values, weights * values**2])
    members, others = sets.split(pattern.scope)
    inside = sets.onsets.sums(terms, members[None])[:, 0]
    outside = np.zeros_like(inside) if others is None else (terms @ (members | others))[:, None] - inside

    log_prior = sets.onsets.log_prior.copy()
    log_prior[0] = np.log(FROM_THE_START / (1 - FROM_THE_START)) if pattern.shape == "gap" else -np.inf
    log_prior[np.minimum(inside[0], outside[0]) < LEAST_RIVAL_READS] = -np.inf
    if baseline is None or not np.isfinite(log_prior).any():
        inside = (terms @ affected)[:, None]
        outside, log_prior = 0 * inside if baseline is None else (terms @ baseline)[:, None], np.zeros(1)

    count, weight, score, squares = np.stack(
        [terms @ (0 * affected if baseline is None else baseline), terms @ affected], 1
    )
    mean, is_alone = score / (weight + 1e-12), baseline is None
    scatter = squares - mean * score + 1e-9
    variance, power = (scatter + scatter.sum() / count.sum()) / (count + 1), 1 / series.redundancy(affected, baseline)
    if not is_spread:
        variance, count = np.full(2, scatter.sum() / count.sum()), np.full(2, count.sum())
        power = min(
            float(variance[0] * (1 / weight[int(is_alone) :]).sum()) / series.contrast(affected, baseline).error ** 2, 1
        )
    spread = np.sqrt([variance / (weight + 1e-12), 2 / (count + 2)])
    spread *= (1.0 if pattern.onset == BEGINNING else 1.25) / np.sqrt(power)
    centre, baseline_sd = np.array([mean, np.log(variance)]), np.array([1e3, 1e3])
    if not is_spread:
        spread[1, 0] = RATIO_SCALE  # no read bears on it
    if is_alone:  # it is measured from the typical rater, whose mean is 0, and whose variance is 1 for disagreement
        pinned = slice(1 + is_spread)
        centre[pinned, 0], spread[pinned, 0], baseline_sd[pinned] = 0, FIXED, FIXED
    scales = np.array([least if is_spread else SHIFT_SCALE * least, RATIO_SCALE])

    room = MOST_ONSETS + 1 - len(log_prior)
    sums = np.pad(np.stack([outside, inside], axis=1), ((0, 0), (0, 0), (0, room)))
    problem = _Problem(
        sums,
        np.pad(log_prior, (0, room), constant_values=-np.inf),
        power,
        float(is_spread),
        scales,
        baseline_sd,
        centre,
        spread,
    )
    start = 0.5 * np.random.default_rng(len(values)).standard_normal((CHAINS, 4))
    whitened = np.asarray(_sample(problem, start, len(values)))[:, DISCARDED:].reshape(-1, 2, 2)
    draws = np.diff(centre + spread * whitened)[:, int(is_spread), 0]
    return posterior_interval(series.points(draws, baseline)), draws


@kept_jit()
def _sample(problem: _Problem, start: Any, seed: Any) -> Array:
    def log_density(whitened: Array) -> Array:
        position = problem.centre + problem.spread * whitened.reshape(2, 2)
        (mean, log_variance), (count, weight, score, squares) = position[:, :, None], problem.sums
        log_variance = log_variance[1] + problem.own_variance * (log_variance - log_variance[1])
        scatter = squares - 2 * mean * score + mean**2 * weight
        by_onset = -(count * log_variance + scatter * jnp.exp(-log_variance)).sum(axis=0) / 2
        faults = (position[:, 1] - position[:, 0]) / problem.fault_scales
        log_prior = (
            -(FREEDOM + 1) / 2 * jnp.log1p(faults**2 / FREEDOM) - (position[:, 0] / problem.baseline_sd) ** 2 / 2
        )
        return jax.nn.logsumexp(problem.power * by_onset + problem.log_prior) + log_prior.sum()

    return sample_whitened(log_density, jax.random.key(seed), start, TRAJECTORY / STEPS, STEPS, DRAWS).draws
