"""The signal detection models' parameters and priors, for one domain.

A rater perceives a response of class h at d·h plus logistic noise. With only two reads of a response, the scores say
little about d or the classes' shares, but much about how often each threshold is passed. So that those shares of scores
stay put when d or the classes' shares move, the sampler's thresholds z are standard scores of what the rater perceives:

    s = its mean + its SD × z,    c = s − a × (d / 2π) × sin(2π s / d).

The sine allows for perceptions that bunch at each class, as they do when d is large. With 0 ≤ a < 1, c rises with z.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from monitor.api.models import Floats, Position
from rater_monitor_plugins.models import signal
from rater_monitor_plugins.models.signal import SignalData, SignalParameters

KNEE = 2.0
"""Beyond about this, d is sampled on a log scale."""
HALF_BUNCHED = 5.0
"""The d at which a is half of its limit, `SignalPrior.bunching`."""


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
    bunching: Floats
    """Raters × domains: the limit of a. It changes only the sampler's view of the posterior."""


def natural(position: Position, prior: SignalPrior) -> SignalParameters:
    """Return the parameters. Works on NumPy draws too."""
    return _natural_and_slopes(position, prior)[0]


def _natural_and_slopes(position: Position, prior: SignalPrior) -> tuple[SignalParameters, Any]:
    """Return the parameters, and dc/dz. d is KNEE × sinh(x), and z is the middle one ± the softplus gaps from it."""
    xp, logits = position["middle"].__array_namespace__(), position["share_logits"]
    discrimination, gaps = KNEE * xp.sinh(position["discrimination"]), xp.logaddexp(position["gaps"], 0)
    step, gap = np.arange(gaps.shape[-1] + 1), np.arange(gaps.shape[-1])[:, None]
    outwards = (gap < step) * 1.0 - (gap < len(step) // 2)
    log_shares = xp.concatenate([xp.zeros((*logits.shape[:-1], 1)), logits], axis=-1)
    mean, sd = perception(discrimination, log_shares)
    smooth = mean + sd * (position["middle"][..., None] + gaps @ outwards)
    square = discrimination[..., None] ** 2
    bunching, radian = prior.bunching[..., None] * square**3 / (square**3 + HALF_BUNCHED**6), xp.sqrt(square + 0.01)
    angle = 2 * np.pi * smooth / radian
    thresholds = smooth - bunching * radian / (2 * np.pi) * xp.sin(angle)
    return SignalParameters(discrimination, thresholds, log_shares), sd * (1 - bunching * xp.cos(angle))


def perception(discrimination: Any, log_shares: Any) -> tuple[Any, Any]:
    """Return the mean and SD of what each rater perceives, as ... × raters × domains × 1."""
    xp, level = log_shares.__array_namespace__(), np.arange(log_shares.shape[-1])
    shares = xp.exp(log_shares - log_shares.max(axis=-1, keepdims=True))[..., None, :, :]
    shares = shares / shares.sum(axis=-1, keepdims=True)
    mean = (shares * level).sum(axis=-1, keepdims=True)
    variance = (shares * (level - mean) ** 2).sum(axis=-1, keepdims=True)
    return discrimination[..., None] * mean, xp.sqrt(discrimination[..., None] ** 2 * variance + np.pi**2 / 3)


def optimum(categories: int) -> Floats:
    """Return the relative thresholds that lie midway between evenly spaced categories."""
    return (np.arange(categories - 1) + 0.5) / (categories - 1)


def _fitted(position: Position, prior: SignalPrior) -> tuple[SignalParameters, Array]:
    """Without the barrier, XLA would compute each threshold again for every class."""
    fitted: tuple[SignalParameters, Array] = jax.lax.optimization_barrier(_natural_and_slopes(position, prior))  # type: ignore[no-untyped-call]
    return fitted


def log_likelihood(position: Position, data: tuple[SignalPrior, SignalData]) -> Array:
    return signal.log_likelihood(_fitted(position, data[0])[0], data[1], data[0].sd.dtype)


def log_prior(position: Position, data: tuple[SignalPrior, SignalData]) -> Array:
    """A density of d, the thresholds and the shares themselves."""
    (prior, scores), (discrimination, thresholds, log_shares) = data, _fitted(position, data[0])[0]
    classes = log_shares.shape[-1]
    log_probs = signal.score_log_probs(discrimination, thresholds, scores.categories, classes, prior.sd.dtype)
    offsets = thresholds - discrimination[..., None] * (classes - 1) * optimum(thresholds.shape[-1] + 1)
    wide = (discrimination**2 + (offsets**2).sum(axis=-1)) / prior.sd**2
    unread = position["discrimination"] ** 2 + position["middle"] ** 2 + (position["gaps"] ** 2).sum(axis=-1)
    density: Array = (
        jax.nn.log_softmax(log_shares).mean()
        + (prior.pseudo_scores * log_probs.mean(axis=-1)).sum(dtype=float)
        - jnp.where(prior.has_scores, wide, unread).sum() / 2
    )
    return density


def log_jacobian(position: Position, data: tuple[SignalPrior, SignalData]) -> Array:
    (discrimination, _, log_shares), slopes = _fitted(position, data[0])
    gaps = jax.nn.log_sigmoid(position["gaps"])
    by_rater = jnp.log(KNEE**2 + discrimination**2) / 2 + jnp.log(slopes).sum(axis=-1) + gaps.sum(axis=-1)
    return jnp.sum(data[0].has_scores * by_rater) + jax.nn.log_softmax(log_shares).sum()
