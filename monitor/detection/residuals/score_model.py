"""A normal model of one pool's scores, from which every read gets a predictive distribution.

A read's mean score, about the pool's mean, is

    y = level + slope × q + x·offsets + error,    q ~ N(x·β + queue, V),

where q is the response's quality in score points, x holds its writer's groups and its predictors, and `queue` is what
other raters were getting at the time. The level, slope, offsets and error variance are the rater's own. The model
costs the same on any length of scale, and takes unrounded scores.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.ratings.ledger import grown
from monitor.ratings.pool import Pool
from monitor.ratings.scales import Scale

MOST_FEATURES = 48
STEPS_IN_A_SCALE = 5
"""On a scale with more steps than this, default sizes are shares of its range."""
USELESS = 0.12
"""A reader whose score has less than this share of the typical rater's precision is no one's comparison."""


class Features(NamedTuple):
    """What is known of a response before anyone reads it. Each is centred, and 0 where it is not known."""

    groups: list[tuple[str, Ints, Floats]]
    """An attribute, its commonest groups, and their shares."""
    predictors: list[tuple[str, float, float]]
    """A predictor, its mean and its SD."""

    @classmethod
    def of(cls, pool: Pool) -> "Features":
        ledger, groups = pool.ledger, []
        for name, attribute in ledger.attributes.items():
            counts = np.bincount(attribute.group[: len(ledger)] + 1, minlength=2)[1:]
            commonest = np.argsort(-counts, kind="stable")[: MOST_FEATURES // len(ledger.attributes)]
            groups.append((name, commonest, counts[commonest] / max(counts.sum(), 1)))
        predictors = [
            (name, float(np.nanmean(each)), np.nanstd(each) + 1e-9) for name, each in ledger.predictors.items()
        ]
        return cls(groups, predictors)

    @property
    def of_groups(self) -> int:
        """How many columns stand for groups. They come first."""
        return sum(len(shares) for _, _, shares in self.groups)

    def matrix(self, groups: dict[str, Ints], predictors: dict[str, Floats], responses: Ints) -> Floats:
        columns = [np.zeros((len(responses), 0))]
        for attribute, commonest, shares in self.groups:
            group = groups[attribute][responses, None]
            columns.append(((group == commonest) - shares) * (group >= 0))
        for name, mean, sd in self.predictors:
            columns.append(np.nan_to_num((predictors[name][responses, None] - mean) / sd).clip(-4, 4))
        return np.hstack(columns)


@dataclass
class Raters:
    """One entry for each rater."""

    level: Floats = field(default_factory=lambda: np.zeros(0))
    level_variance: Floats = field(default_factory=lambda: np.zeros(0))
    slope: Floats = field(default_factory=lambda: np.zeros(0))
    error: Floats = field(default_factory=lambda: np.zeros(0))
    """The variance of a read's mean score."""
    offsets: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """Raters × features. Only the expert, and others who are nearly everyone's partner, have any."""

    def make_room(self, count: int, error: float, level_variance: float) -> None:
        """A newcomer starts as the typical rater."""
        self.level, self.level_variance = grown(self.level, count, 0), grown(self.level_variance, count, level_variance)
        self.slope, self.error = grown(self.slope, count, 1), grown(self.error, count, error)
        self.offsets = grown(self.offsets, count, 0)


@dataclass
class ScoreModel:
    scales: tuple[Scale, ...]
    domain_means: Floats
    variance: float
    """Of a read's mean score, over the whole pool."""
    error: float
    """The typical rater's."""
    features: Features
    raters: Raters
    coefficients: Floats
    """β."""
    nearness: float = 0.0
    """How far the queue's very latest responses count, beside its longer run."""
    unexplained: Floats = field(default_factory=lambda: np.ones(2))
    """The variance of a first read about what is expected of it: without predictors, and with them."""
    is_dealt_evenly: bool | None = None
    """Whether every rater's responses are a fair sample of the queue; None until that can be told."""
    useless_scorers: list[int] = field(default_factory=list)

    @cached_property
    def unit(self) -> float:
        """The score points that default sizes are shares of: one step, or on a long scale a fifth of its range."""
        ranges = [max(scale.step, np.ptp(scale.points) / STEPS_IN_A_SCALE) for scale in self.scales if scale]
        return float(np.mean(ranges or [1.0]))

    @property
    def quality_variance(self) -> float:
        return max(self.variance - self.error, 0.1 * self.variance)

    @property
    def level_prior(self) -> float:
        """The prior variance of a rater's level."""
        return (0.25 * self.unit) ** 2

    @cached_property
    def is_lopsided(self) -> bool:
        """Whether scores lie so far to one end of the scale that centrality looks like severity."""
        places = [
            (mean - scale.points[0]) / np.ptp(scale.points)
            for mean, scale in zip(self.domain_means, self.scales, strict=True)
            if len(scale) > 1
        ]
        return bool(abs(np.mean(places or [0.5]) - 0.5) > 0.25)

    def shift_shown(self, expected: Floats, sd: Floats) -> Floats:
        """Return the share of a shift that shows in scores with this mean and SD. The ends of the scale hide the rest.

        For a normal score that is cut off at an end, the share hidden is close to exp(−1.75 × distance / SD).
        """
        lowest, highest = self._ends
        hidden = sum(np.exp(-1.75 * each.clip(min=0) / sd) for each in (expected - lowest, highest - expected))
        return np.asarray(np.maximum(1 - hidden, 0.25))

    @cached_property
    def _ends(self) -> Floats:
        both = zip(self.domain_means, self.scales, strict=True)
        ends = np.array([[scale.points[0] - mean, scale.points[-1] - mean] for mean, scale in both if scale])
        return np.asarray(ends.mean(axis=0))

    def is_useless(self, raters: Ints) -> Bools:
        is_useless = self.raters.slope**2 / self.raters.error < USELESS / self.error
        is_useless[self.useless_scorers] = True
        return np.asarray(is_useless[raters])

    def is_usable(self, scores: Floats, is_automated: Bools) -> Bools:
        """A score one step beyond the scale counts at once: it is likelier a new category than a code."""
        usable = np.zeros(scores.shape, bool)
        for domain, scale in enumerate(self.scales):
            if scale:
                wider = Scale((scale.points[0] - scale.step, *scale.points, scale.points[-1] + scale.step))
                column = scores[:, domain]
                usable[:, domain] = (
                    wider.categories(np.where(is_automated, column - (column - scale.points[0]) % scale.step, column))
                    >= 0
                )
        return usable

    def make_room(self, raters: int) -> Self:
        self.raters.make_room(raters, self.error, self.level_prior)
        return self
