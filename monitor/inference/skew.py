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

ROUNDS, NUDGE = 5, 1e-5
DOUBT = 2.0
"""The fit is held back from any change, by as much as this many draws would."""
MOST_BEND = 0.75
"""As a share of the slope."""


class Skew(NamedTuple):
    """Each field has one number for each parameter. `forward` works on NumPy and JAX arrays alike."""

    shift: Any
    slope: Any
    bend: Any

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(size), np.ones(size), np.zeros(size))

    @classmethod
    def of(cls, z: Floats, gradients: Floats) -> "Skew":
        """Return the map under which these draws and their gradients are nearest a standard normal's.

        For that normal, gradient + y is zero. Its mean square (the Fisher divergence) is minimised by Gauss-Newton
        steps. A hundred draws give a better fit this way than a thousand do by their quantiles.
        """

        def skew(numbers: Floats) -> "Skew":
            slope = np.exp(numbers[1])
            bend = MOST_BEND * slope * np.tanh(numbers[2])
            return cls(numbers[0] - bend, slope, bend)

        def misfit(numbers: Floats) -> Floats:
            y, _, gradient = skew(numbers).unskewed(z, 0.0, gradients)
            return np.asarray(y + gradient).T

        numbers = np.zeros((3, z.shape[1]))
        for _ in range(ROUNDS):
            now = misfit(numbers)
            slopes = np.stack([misfit(numbers + nudge[:, None]) - now for nudge in NUDGE * np.eye(3)], axis=1) / NUDGE
            gradient = slopes @ now[..., None] + DOUBT * numbers.T[..., None]
            numbers -= np.linalg.solve(slopes @ slopes.mT + DOUBT * np.eye(3), gradient)[..., 0].T.clip(-0.5, 0.5)
        return skew(numbers)

    def forward(self, y: Any) -> tuple[Any, Any]:
        """Return z and dz/dy."""
        root = y.__array_namespace__().sqrt(1 + y**2)
        return self.shift + self.slope * y + self.bend * root, self.slope + self.bend * y / root

    def unskewed(self, z: Floats, log_density: Any, gradient: Floats) -> tuple[Floats, Any, Floats]:
        """Return y, with its log density and gradient, from those of z."""
        gap, squared_scale = z - self.shift, self.slope**2 - self.bend**2
        y = (self.slope * gap - self.bend * np.sqrt(gap**2 + squared_scale)) / squared_scale
        _, rate, jacobian, its_gradient = self._with_jacobian(y)
        return y, log_density + jacobian, gradient * rate + its_gradient

    def skewed(self, y: Floats, log_density: Any, gradient: Floats) -> tuple[Floats, Any, Floats]:
        """Undo `unskewed`."""
        z, rate, jacobian, its_gradient = self._with_jacobian(y)
        return z, log_density - jacobian, (gradient - its_gradient) / rate

    def _with_jacobian(self, y: Floats) -> tuple[Floats, ...]:
        """Return z, dz/dy, Σ log dz/dy and that sum's gradient."""
        z, rate = self.forward(y)
        return z, rate, np.log(rate).sum(axis=-1), self.bend / (rate * (1 + y**2) * np.sqrt(1 + y**2))
