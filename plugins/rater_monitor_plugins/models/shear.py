"""Straightens the curved ridge between a rater's severity and centrality.

Where a rater's scores lie away from the middle of the scale, at steps of about τ̄, the scores fix η + exp(ϖ) τ̄ well and
ϖ poorly. That is a thin, curved ridge, which a sampler follows slowly. So the sampler's severity is

    η′ = η + (exp(ϖ) − exp(ϖ̄)) τ̄,    where ϖ̄ is the mean of ϖ over all the scores,

and likewise for each focal group. The shift depends only on ϖ and τ, so its Jacobian is 1. The likelihood and the prior
are both given η itself, so the posterior is the same whatever τ̄ is taken to be.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from monitor.api.models import Floats, Position
from rater_monitor_plugins.models.constraints import Anchor
from rater_monitor_plugins.models.facets import FacetsData

MOST_VARIANCE = 4.0
"""Of one response's scores, in categories. τ̄ is read from the steps beside each score, which is right only if scores
vary by a category or two. On a scale of 100 points they vary by far more, and the shear would do harm."""
LARGEST_SHIFT = 8.0
"""In logits. Where the scores say little, exp(ϖ) can be huge, and an error in τ̄ would make a worse ridge."""


class Shear(NamedTuple):
    """A cell is a rater's reads of the reference group, or of one focal group."""

    step_weights: Floats
    """Raters × cells × (domains × steps): τ̄ is the steps' mean under these."""
    pull: Floats
    """Raters × cells: η is shifted by this mean of the cells' shifts."""
    trust: Floats
    """Raters × focal groups: the share of its own shift that a DRF effect takes. The prior holds back the rest."""

    @classmethod
    def of(cls, data: FacetsData, cells: Floats, raters: int, information: float, prior_variance: float) -> Self:
        """`cells` is kinds of read × cells, and `information` is what one score tells of a location, as a precision.

        The shifts are those that best keep each cell's expected score where it was, under the normal prior.
        """
        counts = np.zeros((raters, cells.shape[1], *data.counts.shape[1:]))
        for cell, member in enumerate(cells.T):
            np.add.at(counts[:, cell], data.rater, member[:, None, None] * data.counts)
        beside = (counts[..., 1:] + counts[..., :-1]) * (np.arange(1, counts.shape[-1]) < data.categories[:, None])
        beside = beside.reshape(*counts.shape[:2], -1)
        strength = information * prior_variance * counts.sum(axis=(2, 3))
        trust = strength[:, 1:] / (1 + strength[:, 1:])
        pull = np.column_stack([strength[:, 0], trust])
        return cls(
            beside / beside.sum(-1, keepdims=True).clip(min=1e-9), pull / (1 + pull.sum(1, keepdims=True)), trust
        )

    def undo(self, position: Position, anchors: dict[str, Anchor], steps: Any, stretch: Any) -> Position:
        """Return the position with η for η′. `stretch` is exp(ϖ̄).

        What the anchor cannot take goes to difficulty or the group's mean.
        """
        xp, has_drf = steps.__array_namespace__(), "drf_centrality" in position
        centrality = anchors["centrality"].effects(position["centrality"])
        if has_drf:
            by_group = centrality + anchors["drf_centrality"].effects(position["drf_centrality"])
            centrality = xp.concatenate([centrality, by_group], axis=-1)
        mean_step = xp.tensordot(steps.reshape(*steps.shape[:-2], -1), self.step_weights, axes=(-1, -1))
        shift = (xp.exp(centrality) - stretch) * mean_step
        shift = shift / xp.sqrt(1 + (shift / LARGEST_SHIFT) ** 2)
        overall = (shift * self.pull).sum(axis=-1, keepdims=True)
        numbers, mean = anchors["severity"].numbers(overall)
        moved = {"severity": position["severity"] - numbers, "difficulty": position["difficulty"] - mean}
        if has_drf:
            numbers, mean = anchors["drf_severity"].numbers(self.trust * (shift[..., 1:] - overall))
            moved |= {
                "drf_severity": position["drf_severity"] - numbers,
                "ability_mean": position["ability_mean"] + mean,
            }
        return position | moved
