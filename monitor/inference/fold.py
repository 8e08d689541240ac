"""Lays the separate modes of a posterior on top of one another, since chains seldom cross the valleys between them.

Each mode k has its own metric, which maps a whitened position u to x[k]. The chains draw u from

    Σ_k p(x[k]) × r[k](x[k]) × |L[k]|,

where r[k] is near 1 about mode k and Σ r = 1 everywhere. This has one mode, and is nearly a standard normal. Choosing k
in proportion to its term then makes x[k] an exact draw from p. It is Warp-U (Wang, Jones and Meng, 2022).
"""

from itertools import combinations
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from monitor._util.arrays import Floats
from monitor.inference.density import Density, LogDensity, PositionLayout
from monitor.inference.metric import Metric

SHARPNESS = 8.0
"""At a mode, the log of its own r over that of the nearest other mode."""


class Fold(NamedTuple):
    """The methods that take no `Density` work on NumPy and JAX arrays alike."""

    metrics: tuple[Metric, ...]
    log_volumes: Any
    """log |L|, less that of the first mode."""
    unit: Any
    """r[k] is in proportion to exp(−distance²), in this unit for each parameter."""

    @classmethod
    def of(cls, metrics: list[Metric], scale: Floats) -> Self:
        nearest = min(np.linalg.norm((one.centre - other.centre) / scale) for one, other in combinations(metrics, 2))
        log_volumes = np.array([metric.log_volume() for metric in metrics])
        return cls(tuple(metrics), log_volumes - log_volumes[0], scale * nearest / np.sqrt(SHARPNESS))

    def term(self, mode: int, whitened: Any) -> tuple[Any, Any]:
        """Return x[k], and log(r[k] × |L[k]|)."""
        xp, metric = whitened.__array_namespace__(), self.metrics[mode]
        position = metric.centre.astype(float) + metric.push(whitened.astype(metric.centre.dtype))
        squares = xp.stack([(((position - its.centre) / self.unit) ** 2).sum() for its in self.metrics])
        squares = squares - squares.min()
        return position, self.log_volumes[mode] - squares[mode] - xp.log(xp.exp(-squares).sum())

    def folded(self, density: Density) -> Density:
        """Return the density of u."""
        folded = cast("LogDensity", _FoldedDensity(density.log_density, density.layout))
        return Density(folded, PositionLayout.of(self.unit), (jax.device_put(self), density.data))

    def unfolded(self, density: Density, whitened: Floats, folded: float, uniform: float) -> Floats:
        """Return x, followed by its log density. `folded` is the log density of u, and `uniform` chooses the mode.

        Most draws need only the first mode's term. Where rounding leaves no mode chosen, the largest term is.
        """
        tried = []
        for mode in range(len(self.metrics)):
            position, log_weight = self.term(mode, whitened)
            draw = np.append(position, density(position)[0])
            tried.append((draw[-1] + log_weight, draw))
            if (uniform := uniform - np.exp(tried[-1][0] - folded)) < 0:
                return draw
        return max(tried, key=lambda pair: pair[0])[1]


class _FoldedDensity(NamedTuple):
    log_density: LogDensity
    layout: PositionLayout

    def __call__(self, whitened: Array, data: tuple[Fold, Any]) -> Array:
        terms = (data[0].term(mode, whitened) for mode in range(len(data[0].metrics)))
        values = [self.log_density(self.layout.unflatten(position), data[1]) + weight for position, weight in terms]
        return jax.nn.logsumexp(jnp.stack(values))
