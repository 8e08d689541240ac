"""The points that a score can take."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.settings.intake import ScaleSettings


@dataclass(frozen=True)
class Scale:
    """Evenly spaced score points, lowest first. Category k is the score `points[k]`."""

    points: tuple[float, ...]

    def __len__(self) -> int:
        return len(self.points)

    @property
    def step(self) -> float:
        """Score points from one category to the next."""
        return self.points[1] - self.points[0] if len(self) > 1 else 1.0

    def categories(self, scores: Floats) -> Ints:
        """Return each score's category, or -1 where it is missing or not on the scale."""
        if not self.points:
            return np.full(scores.shape, -1)
        points = np.array(self.points)
        nearest = np.searchsorted(points, scores - 1e-6).clip(max=len(points) - 1)
        return np.where(np.abs(points[nearest] - scores) <= 1e-6, nearest, -1)


def choose_scales(scores: Floats, pool: str, domains: tuple[str, ...], settings: ScaleSettings) -> tuple[Scale, ...]:
    """Return each domain's scale, as configured or else as inferred from `scores` (reads × domains, NaN if missing)."""
    scales = []
    for column in scores.T:
        seen = np.unique(column[~np.isnan(column)])
        step = np.diff(seen).min() if len(seen) > 1 else 1.0
        scales.append(Scale(tuple(np.arange(seen[0], seen[-1] + step / 2, step).tolist()) if len(seen) else ()))
    return tuple(scales)
