"""What a model hands over to be fitted, and what it says about the draws."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from jax import Array

from monitor._util.arrays import Bools, Floats, Ints
from monitor.ratings.reads import Reads

Position = dict[str, Any]
"""Unconstrained parameters by name. As draws, each has a first axis of draws."""

Flags = Mapping[tuple[str, str | None], Bools]
"""Which entries of each quantity were flagged, by its name and attribute."""

Axis = Literal["rater_id", "domain", "group", "focal_group", "step", "latent_class"]


@dataclass(frozen=True)
class Quantity:
    """A named result. `draws` has a first axis of draws, and then one for each of `axes`."""

    name: str
    draws: Floats
    axes: Mapping[Axis, Sequence[str] | Sequence[int]] = field(default_factory=dict)
    where: Bools | bool = True
    """Which entries exist."""
    flagged_if_nonzero: bool = False
    optimum: Floats | None = None
    attribute: str | None = None
    """Whose groups these are."""
    sample_size: Ints | None = None
    """How many responses each entry rests on. The robust flag needs it, and raters as the first of `axes`."""


class Prediction(NamedTuple):
    """For each modelled score: its chances given one draw of everything, the response's ability or class included."""

    rater: Ints
    domain: Ints
    observed: Ints
    chances: Floats
    """Scores × categories."""


@dataclass(frozen=True)
class ResponseResult:
    """What a fit says of one response. Fields that the model lacks are None."""

    pool: str | None
    response_id: str
    group: str | None
    """With several attributes, the writer's group in each, joined by commas."""
    domain: str | None = None
    ability: float | None = None
    ability_sd: float | None = None
    observed_score: float | None = None
    fair_score: float | None = None
    """The mean score over the domains that a rater of zero severity and centrality is expected to give."""
    class_probabilities: tuple[float, ...] | None = None


@dataclass(frozen=True)
class ScoreCurve:
    """The mean score over the domains that a rater is expected to give one group, at each ability."""

    pool: str | None
    rater_id: str
    group: str | None
    abilities: tuple[float, ...]
    scores: tuple[float, ...]
    area: float | None
    """Between this curve and the reference group's, in score points × logits."""
    attribute: str | None = None


@dataclass(frozen=True, kw_only=True)
class Target:
    """A posterior to be sampled. The three log functions are pure JAX, of a position and `data`.

    Define them at module level: compiled code is kept by their identity.
    """

    log_likelihood: Callable[[Position, Any], Array]
    log_prior: Callable[[Position, Any], Array]
    data: Any
    start: Position
    results: Callable[[Position], Iterable[Quantity]]
    """Turns NumPy draws into named results."""

    log_jacobian: Callable[[Position, Any], Array] | None = None
    """Of the map to constrained parameters. When given, the mode is found without it."""
    reports_modes: bool = True
    """With a `log_jacobian`, whether each result also gets its value at the mode and a standard error."""
    other_starts: Sequence[Position] = ()
    """For a posterior that may have several modes. The draws cover every mode that is found from these or `start`."""
    scale: Position | None = None
    """A rough posterior SD for each parameter, which speeds the search for the mode."""
    by_rater: tuple[str, ...] = ()
    """The parameters whose first axis is raters. Naming them keeps large pools quick."""
    single_precision: bool = False
    """Lets the sampler pass `data` as `float32`, so that the model can do its heaviest work in that precision. The
    position stays `float64`, and so must the final sums. The sampler first checks that rounding does no harm."""
    free_parameters: int | None = None
    """For AIC and BIC, if not the size of `start`."""
    responses: int | None = None
    """For BIC, if not all the pool's responses."""
    outcomes: str = "all scores"
    """What the likelihood is of. `compare` lets information criteria choose only between models that agree on it."""
    domain: str | None = None
    """Which domain this is, when a model fits each on its own."""
    warnings: Sequence[str] = ()
    refine: Callable[[Position], "Target | None"] | None = None
    """Given the mode, returns a more exact target if one is needed."""
    mean_position: Callable[[Position], Position] | None = None
    """Given the draws, returns the position at which DIC takes its deviance, if that is not their plain mean."""
    predict: Callable[[Position, np.random.Generator], Prediction] | None = None
    """Given one draw. Infit, outfit and the posterior predictive p-value need it."""
    reweighted: Callable[[Floats], Any] | None = None
    """Given a weight for each response, returns `data` in which it counts for that much. The robust flag needs it."""
    describe_responses: Callable[[Position, Flags], Iterable[ResponseResult]] | None = None
    curves: Callable[[Position], Iterable[ScoreCurve]] | None = None


@dataclass(frozen=True)
class Model:
    """What `register_models` registers."""

    build: Callable[[Reads, Any], Target | Sequence[Target]]
    """Given one pool's reads and the model's options. Several targets are fitted independently."""
    tracker: Any = None
    """The model's side of live monitoring, if it has one."""
