"""The scores that the fitted facets model expects of a rater."""

from dataclasses import dataclass

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.inference.facets import score_probabilities
from monitor.ratings.scales import Scale


@dataclass(frozen=True)
class PoolCurves:
    difficulty: Floats
    steps: Floats
    categories: Ints
    scales: tuple[Scale, ...]
    abilities: Floats
    """Equally likely abilities that stand for the pool's responses."""

    def expected_score(self, severity: float, centrality: float) -> Floats:
        """Return a rater's expected score in points, as a mean over the domains, at each of `abilities`."""
        at = self.abilities - severity, np.array([centrality])
        chances = score_probabilities(*at, self.difficulty, self.steps, self.categories)
        means = [np.array(scale.points) @ chances[: len(scale), j] for j, scale in enumerate(self.scales) if scale]
        return np.asarray(np.mean(means, axis=0))
