"""The dual DRF facets model as monitoring refits it.

A rater's position is their severity in the reference group and its change in each other group, then the same for
log centrality. The priors are tighter than the paper's, so that a rater's first few reads already give a proper fit.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from monitor.api.models import Floats, Reads, find_mode, ladder
from monitor.api.tracking import OwnReads, PoolFit, ScoreCurves
from rater_monitor_plugins.models import facets

SEVERITY_SD, CENTRALITY_SD = 1.0, 0.5
SHARED_SD = 5.0
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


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
        positions = np.concatenate([np.tile(own.start, (count, 1)), own.partners]).reshape(len(owner), 2, -1)
        severity, centrality = (positions * member[owner, None]).sum(axis=2).T
        category = np.concatenate([comparisons.own.category, comparisons.others.category]).T
        trust = np.concatenate([np.ones(count), own.trust])
        curves = ScoreCurves(shared["difficulty"], shared["steps"], shared["categories"])
        ability = curves.locate(category, owner, trust, severity, centrality, mean, 1 / variance)

        nodes = ability.mode + NODES[:, None] * (ability.information + 1 / variance) ** -0.5
        chances = curves.probabilities((nodes[:, owner] - severity).ravel(), np.tile(centrality, len(NODES)))
        chances = chances.reshape(*chances.shape[:2], len(NODES), -1)
        given = np.take_along_axis(chances, category.clip(min=0)[None, :, None], axis=0)[0]
        log_chance = np.log(np.where(category[:, None] >= 0, given, 1).prod(axis=0) + 1e-300)
        log_weights = (np.log(NODE_WEIGHTS) + NODES**2 / 2)[:, None] - (nodes - mean) ** 2 / (2 * variance)
        log_weights += log_chance[:, :count] + (comparisons.adder(own.trust) @ log_chance[:, count:].T).T

        scored, given = category[:, :count] >= 0, category[:, :count].clip(min=0)
        higher = (curves.category[:, None, None] - given) * scored
        further = (curves.climb[:, :, None] - np.take_along_axis(curves.climb.T, given, axis=1)) * scored
        weights = np.exp(log_weights - log_weights.max(axis=0))
        return own.start, (member.T, higher, further, chances[..., :count], weights)

    def log_likelihood(self, position: Array, constants: Any, reads: Any) -> Array:
        """Tilt the score probabilities at the starting position, which is far cheaper than working them out afresh.

        A step in severity and centrality multiplies each category's odds against the score given by
        exp(−Δη × how much higher it is − Δexp(ϖ) × how much further its steps climb).
        """
        member, higher, further, chances, weights = reads
        (severity, centrality), (old_severity, old_centrality) = (
            (values.reshape(2, -1, 1) * member).sum(axis=1) for values in (position, constants)
        )
        tilt = jnp.exp((old_severity - severity) * higher + (jnp.exp(old_centrality) - jnp.exp(centrality)) * further)
        less_likely = (chances * tilt[:, :, None]).sum(axis=0).prod(axis=0)
        return jnp.log((weights / less_likely).sum(axis=0))

    def parameters(self, fit: PoolFit, positions: Floats) -> dict[str, Floats]:
        severity, centrality = np.split(positions, 2, axis=-1)
        return {
            "severity": severity[..., 0],
            "centrality": centrality[..., 0],
            "drf_severity": severity[..., 1:],
            "drf_centrality": centrality[..., 1:],
        }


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
