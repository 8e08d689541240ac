"""The criterion latent-class signal detection model as monitoring refits it.

In each domain a rater's position is d, the offset of their thresholds from the middle of the classes, and the gaps
between thresholds before a softplus. Raters are drawn around the pool's typical rater, which keeps d finite.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import log_softmax

from monitor.api.models import Floats, Reads, find_mode, ladder
from monitor.api.tracking import OwnReads, PoolFit
from rater_monitor_plugins.models import signal

RATER_SD = 1.5
TYPICAL_SD = 3.0
SHARE_SD = 2.0
USUAL_DISCRIMINATION = 3.0
LEAST_CHANCE = 1e-12
"""No score counts as less likely than this, which keeps a refit finite in single precision."""


@dataclass(frozen=True)
class SignalTracker:
    def fit_pool(self, reads: Reads, cut_score: float | None, previous: PoolFit | None) -> PoolFit:
        restriction = signal.Within(1) if cut_score is None else signal.Blocks.from_cut(cut_score, reads.scales)
        data = signal.signal_data(reads, restriction, padded=True)
        raters, (domains, _, classes) = len(reads.rater_ids), data.allowed.shape
        room = ladder(raters, ratio=4, least=64)
        counts = np.bincount(reads.rater, (reads.category >= 0).any(axis=1) & ~reads.is_criterion, room)
        usage = np.array([np.bincount(column[column >= 0], minlength=classes) + 1.0 for column in reads.category.T])

        usual = np.tile(np.where(np.arange(classes) == 1, 0, USUAL_DISCRIMINATION), (domains, 1))
        start = {"log_shares": log_softmax(np.log(usage), axis=1), "typical": usual}
        if previous is not None:
            start = {"log_shares": previous.shared["log_shares"], "typical": previous.prior_mean.reshape(usual.shape)}
        start["raters"] = np.tile(start["typical"], (room, 1, 1))
        if previous is not None:
            start["raters"][: len(previous.positions)] = previous.positions.reshape(-1, *usual.shape)
        start["raters"] -= start["typical"]

        information = np.where(np.arange(classes) < 2, 0.08, 0.05 / classes)
        scale = {
            "log_shares": (usage / 3 + SHARE_SD**-2) ** -0.5,
            "typical": (counts.sum() * information / 2 + TYPICAL_SD**-2) ** -0.5,
            "raters": (counts[:, None, None] * information + RATER_SD**-2) ** -0.5,
        }
        mode = find_mode(_pool_log_density, start, (data, usual, counts / max(counts.sum(), 1)), scale, tolerance=0.01)
        typical, positions = mode.position["typical"], _positions(mode.position, counts / max(counts.sum(), 1))
        shared = {"log_shares": mode.position["log_shares"], "allowed": data.allowed, "categories": data.categories}
        prior_sd = np.full(typical.size, RATER_SD)
        return PoolFit(shared, positions[:raters].reshape(raters, -1), typical.ravel(), prior_sd, mode.converged)

    def rater_data(self, fit: PoolFit, own: OwnReads) -> tuple[Any, Any]:
        """Weigh each response's classes by their shares, the other raters' scores and the expert's restriction."""
        comparisons, allowed, categories = own.comparisons, fit.shared["allowed"], fit.shared["categories"]
        others, (domains, _, classes) = comparisons.others, allowed.shape
        _, first, partner = np.unique(others.rater, return_index=True, return_inverse=True)
        parameters = _parameters(own.partners[first].reshape(-1, domains, classes), categories)
        tables = np.maximum(signal.score_log_probs(*parameters, categories, classes), np.log(LEAST_CHANCE))
        modelled = (others.category >= 0) & ~others.is_criterion[:, None]
        log_probs = tables[partner[:, None], np.arange(domains), others.category] * modelled[:, :, None]

        by_expert = others.is_criterion
        criterion = signal.mean_categories(others.category[by_expert], comparisons.owner[by_expert], len(comparisons))
        by_others = comparisons.adder(own.trust) @ log_probs.reshape(-1, domains * classes)
        log_weights = by_others.reshape(-1, domains, classes) + fit.shared["log_shares"]
        log_weights[~allowed[np.arange(domains), criterion]] = -np.inf
        weights = np.exp(log_weights - log_weights.max(axis=2, keepdims=True)).transpose(1, 2, 0)
        category = comparisons.own.category.T
        given = category[:, None] == np.arange(classes)[:, None]
        return categories, (given, weights, (category < 0) + LEAST_CHANCE)

    def log_likelihood(self, position: Array, constants: Any, reads: Any) -> Array:
        given, weights, unscored = reads
        domains, classes, _ = weights.shape
        parameters = _parameters(position.reshape(domains, -1), constants)
        probabilities = jnp.exp(signal.score_log_probs(*parameters, constants, classes))
        chance = jnp.einsum("dch,dchr->dr", probabilities, given[:, :, None] * weights[:, None])
        return jnp.log(chance + unscored).sum(axis=0)

    def parameters(self, fit: PoolFit, positions: Floats) -> dict[str, Floats]:
        categories = fit.shared["categories"]
        discrimination, thresholds = _parameters(
            positions.reshape(*positions.shape[:-1], len(categories), -1), categories
        )
        return {"discrimination": discrimination, "threshold": thresholds}


def _parameters(position: Any, categories: Any) -> tuple[Any, Any]:
    """Return d and the thresholds, from positions laid out as ... × domains × classes."""
    xp, discrimination, offset = position.__array_namespace__(), position[..., 0], position[..., 1]
    gap, step = np.arange(position.shape[-1] - 2)[:, None], np.arange(position.shape[-1] - 1)
    steps = xp.maximum(categories - 1, 1)[:, None, None]
    about_their_mean = (gap < step) - xp.maximum(steps - 1 - gap, 0) / steps
    spread = (xp.logaddexp(0, position[..., 2:])[..., None] * about_their_mean).sum(axis=-2)
    return discrimination, (offset + discrimination * (categories - 1) / 2)[..., None] + spread


def _positions(position: dict[str, Any], rater_share: Any) -> Any:
    """Raters' departures from the typical rater average zero, which leaves the search no ridge to crawl along."""
    return position["typical"] + position["raters"] - (rater_share[:, None, None] * position["raters"]).sum(axis=0)


def _pool_log_density(position: dict[str, Array], given: Any) -> Array:
    data, usual, rater_share = given
    discrimination, thresholds = _parameters(_positions(position, rater_share), data.categories)
    standardised = (
        position["raters"] / RATER_SD,
        (position["typical"] - usual) / TYPICAL_SD,
        (position["log_shares"] - jax.nn.logsumexp(position["log_shares"], axis=1, keepdims=True) + 2) / SHARE_SD,
    )
    log_prior = -sum((values**2).sum() for values in standardised) / 2
    return (
        signal.log_likelihood(signal.SignalParameters(discrimination, thresholds, position["log_shares"]), data)
        + log_prior
    )
