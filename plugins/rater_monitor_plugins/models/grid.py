"""Chooses the grid over which abilities are summed. Its unit is the SD of ability in the whole pool.

Summing over even steps of h is in error by about 2 exp(−2π²s²/h²) when the posterior has SD s, so a response with many
scores needs a finer grid. Its log likelihood is smooth, so that is interpolated from the grid that all responses share.
"""

from typing import NamedTuple

import numpy as np

from monitor.api.models import Floats, Ints, Reads, ladder

STEP_PER_SD = 1.45
"""At this spacing the error is 0.0002, for the responses whose ability is best known."""
LEAST_REACH, MOST_REACH = 5.0, 10.0
BEYOND_FURTHEST = 2.3
"""Real abilities have heavier tails than the normal, and a response at the end of the scale may lie well past it."""
MOST_POINTS = 4096
INTERPOLATED_FROM = 12
FEW_RESPONSES = 64
"""A pool so small costs more to compile than to sample, so its grid is rounded up to a size that others share."""


class Spread(NamedTuple):
    """What decides the grid, in its own unit."""

    information: float
    """The most that one score tells of ability, as a precision."""
    narrowest: float = 1.0
    """The smallest SD of any group."""
    reach: float = LEAST_REACH
    """How far from the mean abilities lie."""


class Grid:
    def __init__(self, spread: Spread, scores: Ints, padded: bool) -> None:
        """`scores` is how many each response has."""
        self._spread, self._rounded = spread, padded or len(scores) <= FEW_RESPONSES
        self._reach = float(np.clip(spread.reach, LEAST_REACH, MOST_REACH))
        self._margin = np.exp(2 / np.sqrt(max(len(scores), 3)))  # with few responses, draws stray far from the mode
        usual = np.clip(np.median(scores), 8, 16) if len(scores) else 8
        self.points = self.evenly(min(self._size_for(usual), 256))

    def suits(self, spread: Spread) -> bool:
        """Whether the grid is fine and wide enough for `spread`."""
        chosen = self._spread
        return (
            spread.information + 0.1 < 1.1 * (chosen.information + 0.1)
            and spread.narrowest > 0.8 * chosen.narrowest
            and min(spread.reach, MOST_REACH) < 1.05 * self._reach
        )

    def refine(self, scores: float) -> Floats | None:
        """Return the matrix that interpolates to a grid fine enough for so many scores, if this one is not."""
        size = self._size_for(scores)
        return _lagrange_matrix(self.points, self.evenly(size)) if size > len(self.points) else None

    def _size_for(self, scores: float) -> int:
        """With n scores, ability has posterior SD s = (n × information + 1 / narrowest²)^−½."""
        precision = scores * self._spread.information + self._spread.narrowest**-2
        size = int(min(2 * self._reach * np.sqrt(precision) * self._margin / STEP_PER_SD, MOST_POINTS))
        return ladder(size, least=48) if self._rounded else max(24, -(-size // 8) * 8)

    def evenly(self, size: int) -> Floats:
        return (np.arange(0.5, size) * 2 / size - 1) * self._reach


class ScoreVariances(NamedTuple):
    """Of the raw categories, net of raters and domains."""

    within: float
    """Among one response's scores."""
    between: float
    """Among responses' true scores."""
    furthest: float
    """How many SDs from the mean the most unusual response's true score is likely to be."""


def score_variances(reads: Reads) -> ScoreVariances:
    read, domain = np.nonzero(reads.category >= 0)
    if not len(read):
        return ScoreVariances(1.0, 1.0, 0.0)
    response, residual = reads.response[read], reads.category[read, domain].astype(float)
    means = []
    for facet in (domain, response, reads.rater[read], response):
        means.append((np.bincount(facet, residual) / np.bincount(facet).clip(min=1))[facet])
        residual = residual - means[-1]
    sizes = np.bincount(response)
    within = (residual @ residual + 0.3) / (len(read) - np.count_nonzero(sizes) + 1)
    level, error = means[1] + means[3], within / sizes[response]
    between = max(level.var() - error.mean(), within / 20)
    furthest = np.abs(level * np.sqrt(between) / (between + error)).max()
    return ScoreVariances(float(within), float(between), float(furthest))


def spread_in_scores(reads: Reads) -> Spread:
    """Guess the spread from raw scores, whose variances are w within responses and b between them.

    A score has information w about ability in logits, and rises by w for each logit. So ability has variance b / w²,
    and the information in the grid's unit is b / w.
    """
    within, between, furthest = score_variances(reads)
    return Spread(information=between / within, reach=furthest + BEYOND_FURTHEST)


def _lagrange_matrix(points: Floats, finer: Floats) -> Floats:
    """Return the weights by which a polynomial through the nearest points gives the value at each finer one."""
    first = (np.searchsorted(points, finer) - INTERPOLATED_FROM // 2).clip(0, len(points) - INTERPOLATED_FROM)
    nearest = first[:, None] + np.arange(INTERPOLATED_FROM)
    nodes, others = points[nearest], ~np.eye(INTERPOLATED_FROM, dtype=bool)
    above = np.prod(np.where(others, (finer[:, None] - nodes)[:, None, :], 1), axis=2)
    below = np.prod(np.where(others, nodes[:, :, None] - nodes[:, None, :], 1), axis=2)
    matrix = np.zeros((len(points), len(finer)))
    matrix[nearest, np.arange(len(finer))[:, None]] = above / below
    return matrix
