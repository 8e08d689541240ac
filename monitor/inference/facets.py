"""The facets model's score probabilities, for `fit` and for monitoring alike.

log(P[k] / P[k−1]) = θ − η − δ − exp(ϖ) τ[k], for ability θ, severity η, difficulty δ, log centrality ϖ and step τ, all
in logits (Jin and Eckes, 2022). Summing over the steps up to category k gives

    P[k] ∝ exp(k (θ − η − δ) − exp(ϖ) T[k]),    where T[k] = τ[1] + ... + τ[k].

These functions take NumPy or JAX arrays. With NumPy's, nothing is compiled. Reads are the last axis, which is quickest.
"""

from typing import Any

import numpy as np

IMPOSSIBLE = -1e30
"""The log of a chance of zero. Unlike minus infinity, it leaves gradients finite."""


def step_sums(steps: Any) -> Any:
    """Return T, as categories × domains, from steps that are domains × steps. A last axis of reads is kept."""
    category = np.arange(steps.shape[1] + 1)
    return steps.__array_namespace__().einsum("ks,js...->kj...", 1.0 * (category[:, None] > category[:-1]), steps)


def score_log_weights(location: Any, centrality: Any, difficulty: Any, steps: Any, categories: Any) -> Any:
    """Return the log of each category's unnormalised probability, as categories × domains × reads.

    `location` is θ − η and `centrality` is ϖ, for each read or one for all. `steps` is domains × steps, with a last
    axis of reads if raters have their own. A category past its domain's number of `categories` is `IMPOSSIBLE`.
    """
    xp, sums = centrality.__array_namespace__(), step_sums(steps)
    category = np.arange(len(sums))[:, None, None]
    intercept = xp.where(category < categories[:, None], -category * difficulty[:, None], IMPOSSIBLE)
    return category * location + intercept - xp.exp(centrality) * sums.reshape(*sums.shape[:2], -1)


def score_probabilities(location: Any, centrality: Any, difficulty: Any, steps: Any, categories: Any) -> Any:
    """Return P, as categories × domains × reads. The arguments are those of `score_log_weights`."""
    weights = score_log_weights(location, centrality, difficulty, steps, categories)
    weights = weights.__array_namespace__().exp(weights - weights.max(axis=0))
    return weights / weights.sum(axis=0)
