"""The facets models' parameters and priors. A model is told apart by which parameters its position has."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from monitor.api.models import Floats, Position
from rater_monitor_plugins.models import facets
from rater_monitor_plugins.models.constraints import Anchor
from rater_monitor_plugins.models.facets import Facets, FacetsData


class Structure(NamedTuple):
    anchors: dict[str, Anchor]
    """One for each rater effect in the model."""
    step_basis: Floats
    prior: Floats
    """The normal priors' variance, then the gamma prior's shape and rate."""


def natural(position: Position, structure: Structure) -> Facets:
    """Return the parameters in logits. Works on NumPy draws too."""
    log_sd = position["log_ability_sd"]
    xp = log_sd.__array_namespace__()

    def after_reference(focal: Any) -> Any:
        return xp.concatenate([xp.zeros((*focal.shape[:-1], 1)), focal], axis=-1)

    def by_group(name: str) -> Any:
        effect = xp.zeros((*position["severity"].shape[:-1], log_sd.shape[-1]))
        if name in position:
            effect += structure.anchors[name].effects(position[name])
        if (drf := f"drf_{name}") in position:
            effect += after_reference(structure.anchors[drf].effects(position[drf]))
        return effect

    contrasts = position["steps"] if "steps" in position else position["rater_steps"][..., None, :]
    return Facets(
        difficulty=position["difficulty"],
        steps=(structure.step_basis @ contrasts[..., None])[..., 0],
        severity=by_group("severity"),
        centrality=by_group("centrality"),
        ability_mean=after_reference(position["ability_mean"]),
        ability_sd=xp.exp(log_sd),
    )


def log_likelihood(position: Position, data: tuple[Structure, FacetsData]) -> Array:
    return facets.log_likelihood(natural(position, data[0]), data[1])


def log_prior(position: Position, data: tuple[Structure, FacetsData]) -> Array:
    """Normal on everything but the ability SDs, whose precisions are gamma; the density is of their logs."""
    variance, shape, rate = data[0].prior
    squares = sum((values**2).sum() for name, values in position.items() if name != "log_ability_sd")
    log_precision = -2 * position["log_ability_sd"]
    return jnp.sum(shape * log_precision - rate * jnp.exp(log_precision)) - jnp.divide(squares, 2 * variance)
