"""A log density over named arrays, seen as a function of one flat vector."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from monitor._util.arrays import Floats
from monitor.inference.traces import kept_jit

LogDensity = Callable[[Any, Any], Array]
"""A function of a position and data, both pytrees of arrays. Compiled code is kept by the function's identity."""


@dataclass(frozen=True)
class PositionLayout:
    """Where each array of a position lies in the flat vector."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, position: Any) -> Self:
        leaves, structure = jax.tree.flatten(position)
        return cls(structure, tuple(np.shape(leaf) for leaf in leaves))

    def flatten(self, position: Any) -> Floats:
        leaves = zip(self.structure.flatten_up_to(position), self.shapes, strict=True)
        return np.concatenate([np.broadcast_to(leaf, shape).ravel() for leaf, shape in leaves], dtype=float)

    def unflatten(self, flat: Any) -> Any:
        """Return the position in a NumPy or JAX vector. Any leading axes are kept."""
        ends = np.cumsum([prod(shape) for shape in self.shapes]).tolist()
        leaves = [
            flat[..., end - prod(shape) : end].reshape(*flat.shape[:-1], *shape)
            for end, shape in zip(ends, self.shapes, strict=True)
        ]
        return self.structure.unflatten(leaves)


@kept_jit(2)
def value_and_gradient(log_density: LogDensity, layout: PositionLayout, flat: Any, data: Any) -> tuple[Array, Array]:
    result: tuple[Array, Array] = jax.value_and_grad(lambda flat: log_density(layout.unflatten(flat), data))(flat)
    return result


def in_single_precision(arrays: Any) -> Any:
    """Return a pytree with its floating-point arrays as NumPy's `float32`."""
    return jax.tree.map(lambda its: np.asarray(its, np.float32) if its.dtype == float else its, arrays)


class Density:
    """Evaluates a log density and its gradient at NumPy vectors."""

    def __init__(self, log_density: LogDensity, layout: PositionLayout, data: Any) -> None:
        self.log_density, self.layout, self.data = log_density, layout, data

    def __call__(self, flat: Floats) -> tuple[float, Floats]:
        value, gradient = value_and_gradient(self.log_density, self.layout, flat, self.data)
        return float(np.asarray(value)), np.asarray(gradient)
