"""The signal detection models' parameters and priors, for one domain."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from monitor.api.models import Floats, Position
from rater_monitor_plugins.models import signal
from rater_monitor_plugins.models.signal import SignalData, SignalParameters

KNEE = 2.0
"""Beyond about this, d is sampled on a log scale."""


class SignalPrior(NamedTuple):
    """Pseudo-data, as with Latent GOLD's Bayes constants, and a wide normal.

    There is one extra response, spread evenly over the classes' shares. Each rater has one extra score, spread evenly
    over the classes and in proportion to their use of the categories. That says nothing of a category that the rater
    never used, so d, and each threshold's distance from its optimum, are also normal.
    """

    pseudo_scores: Floats
    """Raters × domains × categories."""
    has_scores: Floats
    """Raters × domains. Where it is 0, the parameters are standard normals that nothing reads."""
    sd: Floats


def natural(position: Position) -> SignalParameters:
    """Return the parameters. Works on NumPy draws too.

    With only two reads of a response, d has a long upper tail, and the thresholds spread out as d grows. So for a
    sampled number x, d = KNEE × sinh(x), and each threshold is

        c[k] = the middle threshold's optimum + cosh(x) × (middle ± the softplus gaps between it and the middle one).
    """
    xp = position["middle"].__array_namespace__()
    discrimination, unit = KNEE * xp.sinh(position["discrimination"]), xp.cosh(position["discrimination"])[..., None]
    gaps = xp.logaddexp(position["gaps"], 0)
    step, gap = np.arange(gaps.shape[-1] + 1), np.arange(gaps.shape[-1])[:, None]
    outwards = (gap < step) * 1.0 - (gap < len(step) // 2)
    logits = position["share_logits"]
    best = discrimination[..., None] * logits.shape[-1] * optimum(len(step) + 1)[len(step) // 2]
    return SignalParameters(
        discrimination=discrimination,
        thresholds=best + unit * (position["middle"][..., None] + gaps @ outwards),
        log_shares=xp.concatenate([xp.zeros((*logits.shape[:-1], 1)), logits], axis=-1),
    )


def optimum(categories: int) -> Floats:
    """Return the relative thresholds that lie midway between evenly spaced categories."""
    return (np.arange(categories - 1) + 0.5) / (categories - 1)


def log_likelihood(position: Position, data: tuple[SignalPrior, SignalData]) -> Array:
    return signal.log_likelihood(natural(position), data[1])


def log_prior(position: Position, data: tuple[SignalPrior, SignalData]) -> Array:
    """A density of d, the thresholds and the shares themselves."""
    (prior, scores), (discrimination, thresholds, log_shares) = data, natural(position)
    classes = log_shares.shape[-1]
    log_probs = signal.score_log_probs(discrimination, thresholds, scores.categories, classes)
    offsets = thresholds - discrimination[..., None] * (classes - 1) * optimum(thresholds.shape[-1] + 1)
    wide = (discrimination**2 + (offsets**2).sum(axis=-1)) / prior.sd**2
    unread = position["discrimination"] ** 2 + position["middle"] ** 2 + (position["gaps"] ** 2).sum(axis=-1)
    density: Array = (
        jax.nn.log_softmax(log_shares).mean()
        + (prior.pseudo_scores * log_probs.mean(axis=-1)).sum()
        - jnp.where(prior.has_scores, wide, unread).sum() / 2
    )
    return density


def log_jacobian(position: Position, data: tuple[SignalPrior, SignalData]) -> Array:
    gaps, unit = position["gaps"], jnp.cosh(position["discrimination"])
    by_rater = (gaps.shape[-1] + 2) * jnp.log(unit) + jax.nn.log_sigmoid(gaps).sum(axis=-1)
    return jnp.sum(data[0].has_scores * by_rater) + jax.nn.log_softmax(natural(position).log_shares).sum()
