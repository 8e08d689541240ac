"""The dual DRF facets model as monitoring refits it.

A rater's position is their severity in the reference group and its change in each other group, then the same for
log centrality. The priors are tighter than the paper's, so that a rater's first few reads already give a proper fit.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from monitor.api.models import Bools, Floats, Ints, Reads, find_mode, ladder, score_log_weights, score_probabilities
from monitor.api.tracking import OwnReads, PoolFit
from rater_monitor_plugins.models import facets

SEVERITY_SD, CENTRALITY_SD = 1.0, 0.5
SHARED_SD = 5.0
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
NEWTON_STEPS, NEAR_ENOUGH = 30, 0.3
"""The search for an ability ends with a step of less than so many SDs."""
MOST_TILT = 30.0
"""This keeps a refit finite in single precision. A node that is tilted further has no weight to speak of."""


@dataclass(frozen=True)
class FacetsTracker:
    def fit_pool(self, reads: Reads, cut_score: float | None, previous: PoolFit | None) -> PoolFit:
        groups, raters = max(len(reads.groups), 1), len(reads.rater_ids)
        domains, steps = len(reads.domains), max(2, *map(len, reads.scales)) - 1
        real = np.arange(steps) < np.array([len(scale) - 1 for scale in reads.scales])[:, None]
        room = ladder(raters, ratio=4, least=64)
        scores = np.bincount(reads.rater, (reads.category >= 0).sum(axis=1), room)
        prior_sd = np.repeat([SEVERITY_SD, CENTRALITY_SD], groups)

        start = {
            "difficulty": np.zeros(domains),
            "steps": np.tile(np.linspace(-2.0, 2.0, steps), (domains, 1)),
            "ability_mean": np.zeros(groups),
            "log_sd": np.full(groups, 0.5),
            "raters": np.zeros((room, 2 * groups)),
        }
        near = None
        if previous is not None:
            start |= {name: previous.shared[name] for name in ("difficulty", "steps", "ability_mean")}
            start["log_sd"] = np.log(previous.shared["ability_sd"])
            start["raters"][: len(previous.positions)] = previous.positions
            near = _facets(start, scores / scores.sum(), real, np)
        data = facets.facets_data(reads, near=near, padded=True)

        responses = np.count_nonzero(np.bincount(reads.response)) * data.group_share + 1
        information = scores[:, None] * np.tile(np.append(1, data.group_share[1:]), 2) * np.repeat([0.2, 0.6], groups)
        scale = {
            "difficulty": (0.2 * scores.sum() / domains + 1) ** -0.5,
            "steps": (0.1 * scores.sum() / domains / steps + 1) ** -0.5,
            "ability_mean": 2 * responses**-0.5,
            "log_sd": responses**-0.5,
            "raters": (information + prior_sd**-2) ** -0.5,
        }
        given = data, scores / scores.sum(), real, prior_sd
        mode = find_mode(_pool_log_density, start, given, scale, tolerance=0.01)
        found = _facets(mode.position, scores / scores.sum(), real, np)
        shared = {
            "difficulty": found.difficulty,
            "steps": found.steps,
            "ability_mean": found.ability_mean,
            "ability_sd": found.ability_sd,
            "group_share": data.group_share,
            "categories": data.categories,
        }
        effects = np.stack([found.severity, found.centrality], axis=1)[:raters]
        effects[..., 1:] -= effects[..., :1]
        return PoolFit(shared, effects.reshape(raters, -1), np.zeros(2 * groups), prior_sd, mode.converged)

    def rater_data(self, fit: PoolFit, own: OwnReads) -> tuple[Any, Any]:
        """Place a few quadrature nodes on each response's ability, and weigh them by its other reads."""
        shared, comparisons = fit.shared, own.comparisons
        share, count = shared["group_share"], len(comparisons)
        member = np.where(own.group[:, None] < 0, share, own.group[:, None] == np.arange(len(share)))
        mean = member @ shared["ability_mean"]
        variance = member @ (shared["ability_sd"] ** 2 + shared["ability_mean"] ** 2) - mean**2
        member[:, 0] = 1

        owner = np.concatenate([np.arange(count), comparisons.owner])
        positions = np.concatenate([own.start, own.partners]).reshape(len(owner), 2, -1)
        severity, centrality = (positions * member[owner, None]).sum(axis=2).T
        category = np.concatenate([comparisons.own.category, comparisons.others.category]).T
        trust = np.concatenate([np.ones(count), own.trust])
        scale = shared["difficulty"], shared["steps"], shared["categories"]
        ability, precision = _locate(scale, category, owner, trust, severity, centrality, mean, variance)

        offsets = NODES[:, None] * precision**-0.5
        given, tilt = _tilted(category, offsets[:, owner], shared["steps"].shape[1] + 1)
        theirs = (ability[owner] - severity)[count:], centrality[count:]
        by_others = _log_chances(score_log_weights(*theirs, *scale), given[..., count:], tilt[..., count:])
        log_weights = (np.log(NODE_WEIGHTS) + NODES**2 / 2)[:, None] - (ability + offsets - mean) ** 2 / (2 * variance)
        log_weights += (comparisons.adder(own.trust) @ by_others.T).T
        return scale, (member.T, ability, given[..., :count], tilt[..., :count], log_weights - log_weights.max(axis=0))

    def log_likelihood(self, position: Array, constants: Any, reads: Any) -> Array:
        member, ability, given, tilt, log_weights = reads
        severity, centrality = (position.reshape(2, -1, 1) * member).sum(axis=1)
        own = _log_chances(score_log_weights(ability - severity, centrality, *constants), given, tilt)
        return jax.nn.logsumexp(log_weights + own, axis=0)

    def parameters(self, fit: PoolFit, positions: Floats) -> dict[str, Floats]:
        severity, centrality = np.split(positions, 2, axis=-1)
        return {
            "severity": severity[..., 0],
            "centrality": centrality[..., 0],
            "drf_severity": severity[..., 1:],
            "drf_centrality": centrality[..., 1:],
        }


def _locate(
    scale: tuple[Floats, Floats, Ints],
    category: Ints,
    owner: Ints,
    trust: Floats,
    severity: Floats,
    centrality: Floats,
    prior_mean: Floats,
    prior_variance: Floats,
) -> tuple[Floats, Floats]:
    """Return about the likeliest ability of each response, and its precision, from reads that each name their `owner`.

    Newton's method starts where a typical rater would give the same mean score, and bisects if a step goes too far.
    """
    difficulty, steps, _ = scale
    scored, powers = category >= 0, np.arange(steps.shape[1] + 1) ** np.array([[1.0], [2.0]])

    def moments(location: Floats, centrality: Floats) -> tuple[Floats, Floats]:
        mean, square = np.tensordot(powers, score_probabilities(location, centrality, *scale), 1)
        return mean, square - mean**2

    def total(values: Floats | Ints | Bools) -> Floats:
        return np.bincount(owner, trust * (values * scored).sum(axis=0), len(prior_mean)).astype(float)

    grid = difficulty.mean() + np.linspace(-1, 1, 41) * (2 * np.abs(steps).max() + 8)
    typical, observed = moments(grid, np.zeros(1))[0].mean(axis=0), total(category)
    drawn_in = (observed + 0.3 * np.median(typical)) / (total(scored) + 0.3)  # as the prior draws it in from the ends
    ability = np.interp(drawn_in, typical, grid)
    lower, upper = np.full_like(ability, grid[0] - 1), np.full_like(ability, grid[-1] + 1)
    mean, variance = moments(ability[owner] - severity, centrality)
    for _ in range(NEWTON_STEPS):
        slope = observed - total(mean) - (ability - prior_mean) / prior_variance
        precision = total(variance) + 1 / prior_variance
        lower, upper = np.where(slope > 0, ability, lower), np.where(slope < 0, ability, upper)
        step, unsettled = ability + slope / precision, slope**2 > NEAR_ENOUGH**2 * precision
        if not unsettled.any():
            return step, precision
        ability = np.where(unsettled, np.where((step > lower) & (step < upper), step, (lower + upper) / 2), ability)
        moved = np.flatnonzero(unsettled[owner])
        mean[:, moved], variance[:, moved] = moments(ability[owner[moved]] - severity[moved], centrality[moved])
    return ability, precision


def _tilted(category: Ints, offsets: Floats, categories: int) -> tuple[Bools, Floats]:
    """Return which scores were given (categories × domains × reads), and how each node's offset in ability multiplies
    each category's weight (categories × nodes × reads), against the weight of the read's mean category.
    """
    each = np.arange(categories)[:, None, None]
    mean = category.clip(min=0).sum(axis=0) / (category >= 0).sum(axis=0)
    return category == each, np.exp(((each - mean) * offsets).clip(-MOST_TILT, MOST_TILT))


def _log_chances(log_weights: Any, given: Any, tilt: Any) -> Any:
    """Return the log chance of each read's scores at each node, from `score_log_weights` at the middle node.

    Tilting the weights is far cheaper than working them out at every node. This works in NumPy and in JAX.
    """
    xp = log_weights.__array_namespace__()
    log_weights = log_weights - (log_weights if xp is np else jax.lax.stop_gradient(log_weights)).max(axis=0)
    totals = sum(weights[:, None] * factor for weights, factor in zip(xp.exp(log_weights), tilt, strict=True))
    return (log_weights * given).sum(axis=(0, 1)) - (xp.log(totals) * given.any(axis=0)[:, None]).sum(axis=0)


def _facets(position: dict[str, Any], rater_share: Any, real: Any, xp: Any) -> facets.Facets:
    """Pin what the scores leave free: the reference group's mean ability, and the means of steps and of raters."""
    groups = len(position["log_sd"])
    pinned = np.arange(2 * groups) <= groups  # a pool-wide gap in centrality is not free, so it is left alone
    effects = (position["raters"] - pinned * (rater_share @ position["raters"])).reshape(-1, 2, groups)
    by_group = effects[..., :1] + effects * (np.arange(groups) > 0)
    steps = position["steps"] * real
    return facets.Facets(
        difficulty=position["difficulty"],
        steps=steps - real * steps.sum(axis=1, keepdims=True) / xp.maximum(real.sum(axis=1, keepdims=True), 1),
        severity=by_group[:, 0],
        centrality=by_group[:, 1],
        ability_mean=position["ability_mean"] * (np.arange(groups) > 0),
        ability_sd=xp.exp(position["log_sd"]),
    )


def _pool_log_density(position: dict[str, Array], given: Any) -> Array:
    data, rater_share, real, prior_sd = given
    log_sd = position["log_sd"]
    standardised = (
        position["raters"] / prior_sd,
        position["difficulty"] / SHARED_SD,
        position["steps"] / SHARED_SD,
        position["ability_mean"] / 2,
        log_sd - 0.5,
        (log_sd - data.group_share @ log_sd) / 0.3,
    )
    log_prior = -sum((values**2).sum() for values in standardised) / 2
    return facets.log_likelihood(_facets(position, rater_share, real, jnp), data) + log_prior
