"""Takes the skew out of each whitened parameter, which no linear metric can do.

A rater with few scores often has a wall on one side of their posterior and a long tail on the other. The wall forces
short steps, and the tail needs many. So the chains move in y, and the whitened position is

    z = shift + slope × y + bend × √(1 + y²),    with |bend| < slope.

Its slope is slope − bend far to the left, and slope + bend far to the right. This is the sinh-arcsinh map (Jones and
Pewsey, 2009). The density of y is that of z times Π dz/dy, so the posterior is exact however well the map fits.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from monitor._util.arrays import Floats

MATCHED_AT, SHARE_BEYOND = 1.645, 0.05
"""A standard normal's quantile, and the share of draws beyond it."""
MOST_BEND = 0.75
"""As a share of the slope."""


class Skew(NamedTuple):
    """Each field has one number for each parameter. The methods work on NumPy and JAX arrays alike."""

    shift: Any
    slope: Any
    bend: Any

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(size), np.ones(size), np.zeros(size))

    @classmethod
    def of(cls, draws: Floats) -> Self:
        """Return the map that takes a standard normal's 5%, 50% and 95% points to those of the draws.

        With few draws those points are noisy, so they are first moved towards the standard normal's own.
        """
        trust = len(draws) / (len(draws) + 100)
        found = np.quantile(draws, [SHARE_BEYOND, 0.5, 1 - SHARE_BEYOND], axis=0)
        lower, median, upper = trust * found + (1 - trust) * np.array([[-MATCHED_AT], [0], [MATCHED_AT]])
        slope = (upper - lower) / (2 * MATCHED_AT)
        bend = ((upper + lower) / 2 - median) / (np.hypot(1, MATCHED_AT) - 1)
        bend = bend.clip(-MOST_BEND * slope, MOST_BEND * slope)
        return cls(median - bend, slope, bend)

    def forward(self, y: Any) -> tuple[Any, Any]:
        """Return z and dz/dy."""
        root = y.__array_namespace__().sqrt(1 + y**2)
        return self.shift + self.slope * y + self.bend * root, self.slope + self.bend * y / root

    def backward(self, z: Floats) -> Floats:
        """Return y."""
        gap, squared_scale = z - self.shift, self.slope**2 - self.bend**2
        y: Floats = (self.slope * gap - self.bend * np.sqrt(gap**2 + squared_scale)) / squared_scale
        return y

    def log_jacobian(self, y: Floats) -> tuple[Floats, Floats]:
        """Return Σ log dz/dy and its gradient."""
        rate = self.forward(y)[1]
        return np.log(rate).sum(axis=-1), self.bend / (rate * (1 + y**2) * np.sqrt(1 + y**2))
