"""Finds the mode of a log density."""

from collections import deque
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np

from monitor._util.arrays import Floats
from monitor.inference.density import Density, LogDensity, PositionLayout

Position = TypeVar("Position")
Evaluate = Callable[[Floats], tuple[float, Floats]]

MEMORY = 20
MOST_ITERATIONS = 2000


class Mode(NamedTuple, Generic[Position]):
    position: Position
    converged: bool
    log_density: float


def find_mode(
    log_density: LogDensity, start: Position, data: Any, scale: Any = None, *, tolerance: float = 1e-5
) -> Mode[Position]:
    """Return the mode of `log_density(position, data)`, as NumPy arrays in the structure of `start`.

    `scale`, in the same structure, is a rough posterior SD for each parameter. The search ends when the log density
    is expected to rise by less than `tolerance`.
    """
    layout = PositionLayout.of(start)
    variance = 1.0 if scale is None else layout.flatten(scale) ** 2
    mode = climb(
        Density(log_density, layout, jax.device_put(data)),
        layout.flatten(start),
        lambda slope: variance * slope,
        tolerance,
    )
    return Mode(layout.unflatten(mode.position), mode.converged, mode.log_density)


def climb(
    evaluate: Evaluate,
    position: Floats,
    covariance: Callable[[Floats], Floats],
    tolerance: float,
    iterations: int = MOST_ITERATIONS,
) -> Mode[Floats]:
    """Run L-BFGS (Nocedal and Wright, algorithm 7.4) from a guess at the inverse curvature, `covariance`.

    SciPy's takes no such guess, and gives up where a trial step has no finite density.
    """
    value, slope = evaluate(position)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    quiet = 0
    for _ in range(iterations):
        direction = _direction(slope, history, covariance)
        rise = slope @ direction
        quiet = quiet + 1 if rise < tolerance else 0
        if quiet == 3 or not rise > 0:
            return Mode(position, bool(np.isfinite(value + rise)), value)
        length = min(1.0, 2 / np.abs(direction).max())
        for _ in range(30):
            new_value, new_slope = evaluate(position + length * direction)
            if new_value >= value + 1e-4 * length * rise and np.isfinite(new_slope).all():
                break
            length *= 0.3
        else:  # the rise is lost in rounding
            return Mode(position, bool(rise < 1e3 * tolerance), value)
        step, change = length * direction, slope - new_slope
        if step @ change > 0:
            history.append((step, change))
        else:
            history.clear()
        position, value, slope = position + step, new_value, new_slope
    return Mode(position, False, value)


def _direction(slope: Floats, history: deque[tuple[Floats, Floats]], covariance: Callable[[Floats], Floats]) -> Floats:
    """Return the inverse curvature that the recent steps imply, times the slope (the two-loop recursion)."""
    weights = []
    for step, change in reversed(history):
        weights.append(step @ slope / (step @ change))
        slope = slope - weights[-1] * change
    direction = covariance(slope)
    if history:
        step, change = history[-1]
        direction = direction * (step @ change / (change @ covariance(change)))
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        direction = direction + step * (weight - change @ direction / (step @ change))
    return direction
