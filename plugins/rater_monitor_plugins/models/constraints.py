"""Maps free numbers onto effects that sum to zero, or that are known for some raters.

The maps keep lengths, so independent normal priors on the free numbers are the symmetric zero-sum normal prior.
They work on NumPy and JAX arrays alike, with any leading axes.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from monitor.api.models import Floats, Ints


class Anchor(NamedTuple):
    """Each field is raters × 1. Every rater has a free number, though some go unused."""

    free: Floats
    spread: Floats
    known: Floats

    @classmethod
    def of(cls, scores: Ints, known: Mapping[int, float]) -> "Anchor":
        """With nobody `known`, one rater balances the rest (a Householder reflection).

        That rater has about the mean number of `scores`. With far more or fewer, they would tie the rest together.
        """
        raters = len(scores)
        free, spread, values = np.ones(raters), np.zeros(raters), np.zeros(raters)
        if known:
            free[list(known)], values[list(known)] = 0, list(known.values())
        else:
            spread[:] = 1 / (raters + np.sqrt(raters))
            balancer = np.abs(scores - scores.mean()).argmin()
            free[balancer], spread[balancer] = 0, 1 / np.sqrt(raters)
        return cls(free[:, None], spread[:, None], values[:, None])

    def effects(self, numbers: Any) -> Any:
        """Both are ... × raters × columns."""
        free = numbers * self.free
        return free - self.spread * free.sum(axis=-2, keepdims=True) + self.known


def step_basis(categories: Ints) -> Floats:
    """Return domains × steps × free numbers: for each domain, orthonormal contrasts of the steps that it has."""
    most = int(categories.max())
    step, contrast = np.arange(most - 1)[:, None], np.arange(1, most - 1)
    helmert = (contrast * (step == contrast) - (step < contrast)) / np.sqrt(contrast * (contrast + 1))
    basis: Floats = helmert * (contrast < categories[:, None, None] - 1)
    return basis
