"""The facets models' parameters and priors. A model is told apart by which parameters its position has.

Attributes add up. Where m[f] is 1 if the writer is in focal group f, of any attribute, a rater's severity is

    η + Σ m[f] Δη[f],

and likewise for log centrality, and for the mean and log SD of ability. With one attribute this is the paper's model.

The scores fix each product exp(ϖ) τ. But the ϖ sum to zero, so whenever a rater with few scores moves, all the others
move the opposite way, and the steps must stretch to match. To straighten that ridge, the sampler's steps are

    τ′ = exp(ϖ̄) τ,    where ϖ̄ is the mean of ϖ over all the scores.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from monitor.api.models import Floats, Position
from rater_monitor_plugins.models import facets
from rater_monitor_plugins.models.constraints import Anchor
from rater_monitor_plugins.models.facets import Facets, FacetsData
from rater_monitor_plugins.models.shear import Shear


class Structure(NamedTuple):
    anchors: dict[str, Anchor]
    """One for each rater effect in the model."""
    membership: Floats
    """m: the reads' groups × the focal groups. A writer whose attribute is unknown has its groups' shares."""
    step_basis: Floats
    prior: Floats
    """The normal priors' variance, then the gamma prior's shape and rate."""
    score_shares: dict[str, Floats]
    """For each centrality effect in the model, the share of all scores that each of its entries applies to."""
    shear: Shear | None = None


def _steps(position: Position, structure: Structure) -> Any:
    contrasts = position["steps"] if "steps" in position else position["rater_steps"][..., None, :]
    return (structure.step_basis @ contrasts[..., None])[..., 0]


def _mean_centrality(position: Position, structure: Structure) -> Any:
    """Return ϖ̄, with two last axes of length 1."""
    shares, anchors = structure.score_shares, structure.anchors
    return sum((anchors[name].effects(position[name]) * shares[name]).sum((-2, -1), keepdims=True) for name in shares)


def _plain(position: Position, structure: Structure) -> Position:
    """Return the position with the paper's own steps and severities, in place of the sampler's."""
    if not structure.score_shares:
        return position
    stretch = position["steps"].__array_namespace__().exp(_mean_centrality(position, structure))
    position, shear = position | {"steps": position["steps"] / stretch}, structure.shear
    return shear.undo(position, structure.anchors, _steps(position, structure), stretch) if shear else position


def constrained(position: Position, structure: Structure) -> Position:
    """Return the position with its rater effects anchored, and steps for its contrasts. Works on NumPy draws too."""
    position = _plain(position, structure)
    effects = {name: anchor.effects(position[name]) for name, anchor in structure.anchors.items()}
    return position | effects | {"steps": _steps(position, structure)}


def by_group(values: Position, membership: Floats) -> Facets:
    """Return the parameters for each row of `membership`, from one draw of what `constrained` gives."""
    log_sd = values["log_ability_sd"]
    xp = log_sd.__array_namespace__()

    def effect(name: str) -> Any:
        total = xp.zeros((len(values["severity"]), len(membership))) + values.get(name, 0)
        return total + values[f"drf_{name}"] @ membership.T if f"drf_{name}" in values else total

    return Facets(
        difficulty=values["difficulty"],
        steps=values["steps"],
        severity=effect("severity"),
        centrality=effect("centrality"),
        ability_mean=membership @ values["ability_mean"],
        ability_sd=xp.exp(log_sd[0] + membership @ (log_sd[1:] - log_sd[0])),
    )


def natural(position: Position, structure: Structure) -> Facets:
    """Return the parameters in logits, for each of the reads' groups."""
    return by_group(constrained(position, structure), structure.membership)


def mean_position(structure: Structure, draws: Position) -> Position:
    """Return the position at the means of the paper's own parameters, so that DIC does not depend on the sampler's."""
    position = mean = {name: values.mean(axis=0) for name, values in _plain(draws, structure).items()}
    if structure.score_shares:
        position = mean | {"steps": mean["steps"] * np.exp(_mean_centrality(mean, structure))}
    return {name: position[name] + mean[name] - values for name, values in _plain(position, structure).items()}


def log_likelihood(position: Position, data: tuple[Structure, FacetsData]) -> Array:
    return facets.log_likelihood(natural(position, data[0]), data[1])


def log_prior(position: Position, data: tuple[Structure, FacetsData]) -> Array:
    """Normal on everything but the ability SDs, whose precisions are gamma; the density is of their logs."""
    (variance, shape, rate), position = data[0].prior, _plain(position, data[0])
    squares = sum((values**2).sum() for name, values in position.items() if name != "log_ability_sd")
    log_precision = -2 * position["log_ability_sd"]
    return jnp.sum(shape * log_precision - rate * jnp.exp(log_precision)) - jnp.divide(squares, 2 * variance)


def log_jacobian(position: Position, data: tuple[Structure, FacetsData]) -> Array:
    return -jnp.sum(position["steps"].size * _mean_centrality(position, data[0]))
