"""Maps free numbers onto effects that sum to zero, or that are known for some raters.

The maps keep lengths, so independent normal priors on the free numbers are the symmetric zero-sum normal prior.
They work on NumPy and JAX arrays alike, with any leading axes.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from monitor.api.models import Bools, Floats, Ints, Reads


class Anchor(NamedTuple):
    """effect = free × x − spread × Σ x + known, for numbers x. The sum is over the free raters who have a spread.

    Each field is raters × 1. Every rater has a number, though those who are not free leave it unused.
    """

    free: Floats
    spread: Floats
    known: Floats

    @classmethod
    def of(cls, scores: Ints, known: Mapping[int, float], is_standard: Bools) -> "Anchor":
        """With nobody `known`, the effects of the n raters who are the standard sum to zero.

        That is a Householder reflection: one of them is not free and has a spread of 1 / √n, and the others have
        1 / (n + √n). The one has about the mean number of `scores`, because with far more or far fewer they would
        make everyone's numbers correlated in the posterior.
        """
        free, spread, values = np.ones(len(scores)), np.zeros(len(scores)), np.zeros(len(scores))
        if known:
            free[list(known)], values[list(known)] = 0, list(known.values())
        else:
            standard = np.flatnonzero(is_standard)
            balancer = standard[np.abs(scores[standard] - scores[standard].mean()).argmin()]
            spread[standard] = 1 / (len(standard) + np.sqrt(len(standard)))
            free[balancer], spread[balancer] = 0, 1 / np.sqrt(len(standard))
        return cls(free[:, None], spread[:, None], values[:, None])

    def effects(self, numbers: Any) -> Any:
        """The numbers and the effects are ... × raters × columns."""
        free = numbers * self.free
        return free - self.spread * (free * (self.spread > 0)).sum(axis=-2, keepdims=True) + self.known

    def numbers(self, change: Any) -> tuple[Any, Any]:
        """Split a change in the effects into a change in the numbers, and the mean change that the zero sum forbids."""
        is_summed = self.spread > 0
        mean = (change * is_summed).sum(axis=-2, keepdims=True) / is_summed.sum().clip(min=1)
        change = change - mean
        return self.free * (change - is_summed * (self.spread * change).sum(axis=-2, keepdims=True)), mean[..., 0, :]


def human_raters(reads: Reads) -> Bools:
    """Return the raters whom everyone is measured from: the people or, if there are none, the automated scorers."""
    is_human = np.array([rater not in reads.automated for rater in reads.rater_ids])
    return is_human if is_human.any() else ~is_human


def step_basis(categories: Ints) -> Floats:
    """Return domains × steps × free numbers: for each domain, orthonormal contrasts of the steps that it has."""
    most = int(categories.max())
    step, contrast = np.arange(most - 1)[:, None], np.arange(1, most - 1)
    helmert = (contrast * (step == contrast) - (step < contrast)) / np.sqrt(contrast * (contrast + 1))
    basis: Floats = helmert * (contrast < categories[:, None, None] - 1)
    return basis
