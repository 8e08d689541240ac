"""The facets model at its fitted values, for any number of reads without a compile."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.ratings.scales import Scale

NEWTON_STEPS = 30


class Abilities(NamedTuple):
    mode: Floats
    information: Floats
    """What each response's scores tell of its ability, as a precision."""
    probabilities: Floats
    """Of each read's scores at that ability: categories × domains × reads."""


@dataclass(frozen=True)
class ScoreCurves:
    """How categories depend on a location: an ability minus a severity, in logits."""

    difficulty: Floats
    steps: Floats
    """Domains × steps; entries past a domain's last step are ignored."""
    categories: Ints
    """How many each domain has."""

    @cached_property
    def climb(self) -> Floats:
        """The sum of the steps up to each category: categories × domains."""
        return np.vstack([np.zeros(len(self.steps)), self.steps.cumsum(axis=1).T])

    @cached_property
    def category(self) -> Floats:
        return np.arange(len(self.climb), dtype=float)

    @cached_property
    def _intercept(self) -> Floats:
        return np.where(self.category[:, None] < self.categories, -self.category[:, None] * self.difficulty, -np.inf)

    def probabilities(self, location: Floats, centrality: Floats) -> Floats:
        """Return each category's probability: categories × domains × reads."""
        weights = self.category[:, None, None] * location + self._intercept[:, :, None]
        weights -= np.exp(centrality) * self.climb[:, :, None]
        weights -= weights.max(axis=0)
        np.exp(weights, out=weights)
        weights /= weights.sum(axis=0)
        return np.asarray(weights)

    def moments(self, probabilities: Floats) -> tuple[Floats, Floats]:
        """Return the mean and variance of the category: domains × reads each."""
        flat = probabilities.reshape(len(self.category), -1)
        mean, square = (np.stack([self.category, self.category**2]) @ flat).reshape(2, *probabilities.shape[1:])
        return mean, np.maximum(square - mean**2, 0)

    def locate(
        self,
        category: Ints,
        owner: Ints,
        trust: Floats,
        severity: Floats,
        centrality: Floats,
        prior_mean: Floats | float = 0.0,
        prior_precision: Floats | float = 0.0,
    ) -> Abilities:
        """Return the likeliest ability of each response, from reads that each name their `owner` and have a weight."""
        scored, count = category >= 0, owner.max(initial=-1) + 1

        def total(values: Floats | Ints) -> Floats:
            return np.bincount(owner, trust * (values * scored).sum(axis=0), count).astype(float)

        observed = total(category)
        grid = self.difficulty.mean() + np.linspace(-1, 1, 81) * (2 * np.abs(self.steps).max() + 8)
        typical, _ = self.moments(self.probabilities(grid, np.zeros(1)))
        scores = total(np.ones_like(category))
        nudge = 0.3 * (np.asarray(prior_precision) > 0)  # a prior keeps the mode in from the ends
        ability = np.interp(
            (observed + nudge * typical[:, 40].mean()) / (scores + nudge + 1e-12), typical.mean(0), grid
        )

        lower, upper = np.full(count, grid[0] - 1), np.full(count, grid[-1] + 1)
        probabilities = self.probabilities(ability[owner] - severity, centrality)
        for _ in range(NEWTON_STEPS):
            mean, variance = self.moments(probabilities)
            slope, information = observed - total(mean) - prior_precision * (ability - prior_mean), total(variance)
            unsettled = (np.abs(slope) > 5e-3) & (upper - lower > 1e-3)
            if not unsettled.any():
                break
            lower, upper = np.where(slope > 0, ability, lower), np.where(slope < 0, ability, upper)
            step = ability + slope / (information + prior_precision + 1e-12)
            step = np.where((step > lower) & (step < upper), step, (lower + upper) / 2)
            ability = np.where(unsettled, step, ability)
            moved = np.flatnonzero(unsettled[owner])
            probabilities[:, :, moved] = self.probabilities(ability[owner[moved]] - severity[moved], centrality[moved])
        return Abilities(ability, information, probabilities)


@dataclass(frozen=True)
class PoolCurves(ScoreCurves):
    """The curves in score points, over one pool's responses."""

    scales: tuple[Scale, ...]
    abilities: Floats
    """Equally likely abilities that stand for the responses."""

    @cached_property
    def points_per_category(self) -> Floats:
        return np.array([scale.step for scale in self.scales])

    @cached_property
    def lowest_scores(self) -> Floats:
        return np.array([scale.points[0] if len(scale) else 0.0 for scale in self.scales])

    def expected_score(self, severity: float, centrality: float) -> Floats:
        """Return a rater's expected score, as a mean over the domains, at each of `abilities`."""
        mean, _ = self.moments(self.probabilities(self.abilities - severity, np.array([centrality])))
        scored = np.array([len(scale) > 0 for scale in self.scales])
        return np.asarray((self.lowest_scores @ scored + self.points_per_category @ mean) / scored.sum())

    @cached_property
    def points_per_severity(self) -> float:
        """How far one logit of severity lowers the mean score."""
        return max(float((self.expected_score(-0.25, 0) - self.expected_score(0.25, 0)).mean()) / 0.5, 1e-6)

    @cached_property
    def points_per_centrality(self) -> float:
        """The root-mean-square gap between expected-score curves that one unit of log centrality opens."""
        gap = self.expected_score(0, 0.2) - self.expected_score(0, -0.2)
        return max(float(np.sqrt(np.mean(gap**2))) / 0.4, 1e-6)

    @cached_property
    def harshness_per_centrality(self) -> float:
        """How far one unit of log centrality lowers the mean score: far, when most responses score high."""
        return float((self.expected_score(0, -0.2) - self.expected_score(0, 0.2)).mean()) / 0.4
