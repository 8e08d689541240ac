"""The likelihood of every facets model, with abilities summed out over a grid.

Write a score's probability as exp(w[k] + k·u) / Z(u), where u is the ability less the pool's mean, w is what
`score_log_weights` gives at that mean, and Z normalises. The likelihood of a response whose categories sum to S is

    exp(Σ w[k]) × Σ_u prior(u) × exp(S·u) × Π 1 / Z(u),    with the first sum and the product over its scores.

Z depends only on the kind of read: who read, in which group, and which domains. So the mixture's table needs one row
for each kind of read, and one for each pair of a group and a sum S.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from monitor.api.models import (
    CollapsedResponses,
    Floats,
    Ints,
    Patterns,
    Reads,
    collapse,
    distinct_rows,
    ladder,
    mixture_log_likelihood,
    score_log_weights,
    score_probabilities,
    weighted_counts,
)
from rater_monitor_plugins.models.grid import Grid, Spread, spread_in_scores

HIGHEST_CENTRALITY = 10.0
"""In single precision. Scores are as good as certain by then, and further out rounding would make false peaks."""


class Facets(NamedTuple):
    """The parameters, as NumPy or JAX arrays. There is one group when the ratings have none."""

    difficulty: Any
    """Domains."""
    steps: Any
    """Domains × (most categories − 1), or one such array for each rater. Steps past a domain's top are ignored."""
    severity: Any
    """Raters × groups. There may be more raters than the reads have."""
    centrality: Any
    """Raters × groups, as logs."""
    ability_mean: Any
    """Groups."""
    ability_sd: Any
    """Groups."""


class FacetsData(NamedTuple):
    """Reads as the likelihood needs them. Group -1 is unknown, and stands for the groups' average."""

    categories: Ints
    """How many each domain has."""
    group_share: Floats
    rater: Ints
    group: Ints
    scored: Floats
    """Kinds of read × domains: 1 where there is a score."""
    counts: Floats
    """Kinds of read × domains × categories."""
    sum_group: Ints
    score_sum: Floats
    """With `sum_group`, the pairs of a group and a sum of categories that responses have."""
    points: Floats
    """The grid, in SDs of ability from its mean."""
    patterns: tuple[Patterns, ...]


class Incidence(NamedTuple):
    """The rows of the table that each response sums."""

    response: Ints
    row: Ints


class FacetsDesign(NamedTuple):
    """The data, with what it takes to go back from patterns to responses."""

    data: FacetsData
    incidence: Incidence
    grid: Grid
    scores: Ints
    """How many each response has."""
    collapsed: CollapsedResponses
    score_response: Ints
    score_cell: Ints
    """Each score's response, and its place in the flattened `counts`."""

    def weighted(self, weights: Floats) -> FacetsData:
        """Return the data in which each response counts for its weight."""
        counts = weighted_counts(self.score_cell, weights[self.score_response], self.data.counts)
        return self.data._replace(counts=counts, patterns=self.collapsed.weighted(weights))


def facets_data(reads: Reads, *, near: Facets | None = None, padded: bool = False) -> FacetsData:
    """Return the data for `log_likelihood`.

    The grid is made fine enough for the parameters `near`, or else for what the raw scores suggest. `padded` rounds
    every shape up, so that a growing pool seldom needs compiling again.
    """
    return facets_design(reads, near=near, padded=padded).data


def facets_design(reads: Reads, *, near: Facets | None = None, padded: bool = False) -> FacetsDesign:
    categories = np.array([max(len(scale), 1) for scale in reads.scales])
    used = (reads.category >= 0).any(axis=1)
    category, response = reads.category[used], reads.response[used]
    scored = category >= 0
    kinds, kind = distinct_rows(np.column_stack([reads.rater[used], reads.response_group[response] + 1, scored]))
    kind_room = ladder(len(kinds), least=32) if padded else -(-len(kinds) // 16) * 16
    shape = kind_room, len(categories), max(2, categories.max())
    cells = (kind[:, None] * shape[1] + np.arange(shape[1])) * shape[2] + category
    counts = np.bincount(cells[scored], minlength=np.prod(shape)).reshape(shape)

    scores = np.bincount(response, scored.sum(axis=1), len(reads.response_group)).astype(np.int64)
    present = np.flatnonzero(scores)
    totals = np.bincount(response, category.clip(min=0).sum(axis=1))[present].astype(np.int64)
    sums, which_sum = distinct_rows(np.column_stack([reads.response_group[present] + 1, totals]))
    sum_room = ladder(len(sums), ratio=4, least=128) if padded else -(-len(sums) // 128) * 128
    incidence = Incidence(np.concatenate([response, present]), 1 + np.concatenate([kind, kind_room + which_sum]))

    sizes = np.bincount(reads.response_group[present] + 1, minlength=1 + max(1, len(reads.groups)))[1:]
    share = (sizes + 1e-9) / (sizes + 1e-9).sum()
    spread = spread_in_scores(reads)
    if near is not None:
        fitted = spread_at(near, categories, share, len(present))
        spread = fitted._replace(reach=max(fitted.reach, spread.reach))
    grid = Grid(spread, scores[present], padded)
    kinds, sums = (
        np.pad(kinds, ((0, kind_room - len(kinds)), (0, 0))),
        np.pad(sums, ((0, sum_room - len(sums)), (0, 0))),
    )
    collapsed = collapse(*incidence, len(grid.points), padded=padded, refine=lambda its: grid.refine(scores[its].max()))
    data = FacetsData(
        categories=categories,
        group_share=share,
        rater=kinds[:, 0],
        group=kinds[:, 1] - 1,
        scored=kinds[:, 2:].astype(float),
        counts=counts.astype(float),
        sum_group=sums[:, 0] - 1,
        score_sum=sums[:, 1].astype(float),
        points=grid.points,
        patterns=collapsed.tiers,
    )
    return FacetsDesign(data, incidence, grid, scores, collapsed, response[np.nonzero(scored)[0]], cells[scored])


def log_likelihood(parameters: Facets, data: FacetsData) -> Float[Array, ""]:
    """Return the log likelihood of all the scores, with abilities summed out."""
    table, _, constant = log_joint_table(parameters, data)
    return constant + mixture_log_likelihood(table, data.patterns)


def log_joint_table(parameters: Facets, data: FacetsData) -> tuple[Array, Array, Array]:
    """Return the mixture's table, the abilities that its columns stand for, and the terms free of ability.

    The grid moves with the parameters: it is centred on the pool's mean ability, and scaled by about its SD. After the
    row of zeros come −Σ log Z(u) for each kind of read, then log(prior(u) × the grid's step) + S·u for each group and
    S. The table has the data's precision.
    """
    mean, log_sd, share = parameters.ability_mean, jnp.log(parameters.ability_sd), data.group_share
    centre = (share * mean).sum()
    spread = jnp.sqrt(jnp.exp(2 * (share * log_sd).sum()) + (share * (mean - centre) ** 2).sum())
    precision = data.scored.dtype
    # The sum hardly depends on the grid's width, so single precision leaves out that part of the gradient. Only the
    # sampler uses single precision, and its draws are exact whatever the gradient, since it accepts moves by the value.
    offset = (spread if precision == np.float64 else jax.lax.stop_gradient(spread)) * data.points
    mean, log_sd = jnp.append(mean - centre, 0), jnp.append(log_sd, jnp.log(spread))
    log_width = jnp.log(offset[1] - offset[0]) - np.log(2 * np.pi) / 2
    log_prior = (log_width - log_sd)[:, None] - ((offset - mean[:, None]) * jnp.exp(-log_sd)[:, None]) ** 2 / 2

    severity, centrality, steps = for_reads(jax.tree.map(jnp.asarray, parameters), data.rater, data.group, share)
    centrality = centrality if precision == np.float64 else centrality.clip(max=HIGHEST_CENTRALITY)
    weights = score_log_weights(centre - severity, centrality, parameters.difficulty, steps, data.categories)
    normalisers = (_log_normalisers(weights, offset, precision) * data.scored.T[..., None]).sum(axis=0)
    sums = log_prior.astype(precision)[data.sum_group] + data.score_sum[:, None] * offset.astype(precision)
    table = jnp.concatenate([jnp.zeros((1, len(offset)), precision), -normalisers, sums])
    return table, centre + offset, (data.counts.T * weights).sum()


def for_reads(parameters: Facets, rater: Ints, group: Ints, share: Floats) -> tuple[Any, Any, Any]:
    """Return each read's severity, centrality and steps. Group -1 gets the groups' average."""
    xp, steps = parameters.severity.__array_namespace__(), parameters.steps
    effects = xp.stack([parameters.severity, parameters.centrality], axis=-1)
    severity, centrality = xp.concatenate([effects, (share @ effects)[:, None]], axis=1)[rater, group].T
    return severity, centrality, steps if steps.ndim == 2 else steps[rater].transpose(1, 2, 0)


def _log_normalisers(weights: Array, offset: Array, precision: Any) -> Array:
    """Return log Z[..., q] = log Σ_k exp(weights[k, ...]) × exp(k × offset[q]).

    The sum is one matrix product, with each factor scaled to at most 1. It needs the range of double precision.
    """
    tilt = np.arange(len(weights))[:, None] * offset
    top, top_tilt = jax.lax.stop_gradient((weights.max(axis=0), tilt[-1].clip(min=0)))
    scaled = jnp.exp(weights - top).transpose(1, 2, 0) @ jnp.exp(tilt - top_tilt) + 1e-300
    logs: Array = _log(scaled, precision) + top[..., None].astype(precision) + top_tilt.astype(precision)
    return logs


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _log(values: Array, precision: Any) -> Array:
    """log(m × 2^e) = log m + e log 2. The values may be far too small for single precision, but m never is.

    m and e are read from the bits: a double has 52 of mantissa, and above them its exponent plus 1023.
    """
    bits = jax.lax.bitcast_convert_type(values, np.int64)
    mantissa = jax.lax.bitcast_convert_type(bits & (2**52 - 1) | 1023 << 52, np.float64)
    exponent = (bits >> 52).astype(np.int32) - 1023
    return jnp.log(mantissa.astype(precision)) + exponent.astype(precision) * math.log(2)


_log.defjvp(
    lambda precision, values, tangents: (_log(values[0], precision), (tangents[0] / values[0]).astype(precision))
)


def spread_at(near: Facets, categories: Ints, share: Floats, responses: int) -> Spread:
    """Return what these parameters ask of the grid."""
    mean, sd = np.asarray(near.ability_mean), np.asarray(near.ability_sd)
    centre = share @ mean
    spread = np.sqrt(np.exp(2 * share @ np.log(sd)) + share @ (mean - centre) ** 2)
    steps = np.asarray(near.steps) if near.steps.ndim == 2 else np.mean(near.steps, axis=0)
    ability = centre + spread * np.linspace(-3, 3, 61) - np.median(near.severity)
    chances = score_probabilities(ability, np.median(near.centrality), near.difficulty, steps, categories).T
    category = np.arange(steps.shape[1] + 1)
    information = (chances @ category**2 - (chances @ category) ** 2).mean(axis=1).max()
    sizeable = (share * responses >= 10) | (share == share.max())
    return Spread(
        information=information * spread**2,
        narrowest=(sd[sizeable] / spread).min(),
        reach=((np.abs(mean - centre) + 4.5 * sd)[sizeable] / spread).max(),
    )
