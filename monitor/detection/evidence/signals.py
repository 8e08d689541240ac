"""Series with one number for each of a rater's reads, which the sequential tests take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints

OUTLIER = 3.0
"""No read counts for more than this many standard deviations."""
NORMAL_SCORES = np.linspace(0, 3.75, 16)
SD_PER_MEAN_SIZE = float(np.sqrt(np.pi / 2))


@dataclass(frozen=True)
class Effect:
    """A difference in a series' own units, with its standard error."""

    estimate: float
    error: float


@dataclass(frozen=True, eq=False)
class Signal:
    """Something measured on each read, in score points, that should be the same for a sound rater on every read."""

    values: Floats
    """NaN where the read says nothing."""
    weights: Floats | None = None
    """Each value's precision, up to a constant; equal if left out."""
    sources: Ints | None = None
    """Reads with the same source, such as a partner, have part of their error in common."""
    shared: Floats | None = None
    """That part's SD, on the scale on which a read's own is 1/√weight."""
    name: str = ""

    @cached_property
    def precision(self) -> Floats:
        return np.where(np.isfinite(self.values), 1.0 if self.weights is None else self.weights, 0.0)

    @cached_property
    def informative(self) -> Bools:
        return self.precision > 0

    @cached_property
    def tamed(self) -> Floats:
        """The values about their mean, with outliers pulled in."""
        weights = self.precision
        values = np.where(self.informative, self.values, 0.0)
        total = weights.sum() + 1e-300
        centred = values - weights @ values / total
        limit = OUTLIER * np.sqrt(np.sum((weights * centred) ** 2) / total / (weights + 1e-12))
        return np.asarray(centred.clip(-limit, limit))

    def part(self, domain: int | None) -> "Signal":
        return self

    def contrast(self, inside: Bools, outside: Bools | None) -> Effect:
        """Return the mean over `inside` less the mean over `outside`, or less zero."""
        values = np.where(self.informative, self.values, 0.0)
        estimate, own_variance, inverse_weight = 0.0, 0.0, 0.0
        for sign, reads in ((1, inside), (-1, outside)):
            if reads is None:
                continue
            weights = self.precision * reads
            if not (total := weights.sum()):
                return Effect(0.0, np.inf)
            mean = weights @ values / total
            estimate += sign * mean
            own_variance += np.sum((weights * (values - mean)) ** 2) / total**2
            inverse_weight += 1 / total
        dispersion = np.sum((self.precision * self.tamed) ** 2) / self.precision.sum()
        variance = max(own_variance, dispersion * inverse_weight, 1e-12) * self.inflation(inside, outside)
        return Effect(float(estimate), float(np.sqrt(variance)))

    def inflation(self, inside: Bools, outside: Bools | None) -> float:
        """Return the factor by which errors that reads have in common raise a contrast's variance."""
        if self.sources is None or self.shared is None:
            return 1.0
        influence = self.precision * inside / (self.precision @ inside + 1e-300)
        if outside is not None:
            influence = influence - self.precision * outside / (self.precision @ outside + 1e-300)
        load = influence * self.shared
        common = np.sum(np.bincount(self.sources, load) ** 2) - load @ load
        return float(1 + max(float(common), 0) / (np.sum(influence**2 / (self.precision + 1e-300)) + 1e-300))

    def excess_scatter(self, affected: Bools, later: Bools) -> float:
        """Return the factor by which `later` reads vary more than earlier ones, less a standard error for chance.

        The `affected` reads, and the rest, are each taken about their own mean.
        """
        weights, values = self.precision, np.where(self.informative, self.values, 0.0)
        means = np.bincount(affected, weights * values, 2) / (np.bincount(affected, weights, 2) + 1e-300)
        squares = (weights * (values - means[affected * 1])) ** 2
        before, after = (np.bincount(later, squares, 2) + 1e-12) / (np.bincount(later, weights, 2) + 1e-12)
        return max(1.0, float(after / before / (1 + np.sqrt(2 / (later & self.informative).sum()))))

    def points(self, effect: float, outside: Bools | None) -> float:
        """Return an effect in score points."""
        return effect

    def effect(self, points: float, outside: Bools | None) -> float:
        """Return score points as an effect."""
        return points


@dataclass(frozen=True, eq=False)
class Disagreement:
    """How far each read is from the other reads of its response. Effects are log ratios of mean squares.

    In score points, an effect is the SD of the error that was added; it is negative when error was taken away.
    """

    gaps: Floats
    """Reads × series, in score points. The first series is the mean over the domains, and the rest are the domains."""
    usual: Floats
    """A typical rater's variance of each gap; 0 where the read says nothing."""
    blur: Floats
    """Up to half the distance between two possible gaps, at random. It smooths out a coarse scale."""
    quantiles: Floats
    """Series × `NORMAL_SCORES`: the pool's gaps that are as rare as those normal deviates, in units of their SD."""
    name: str = "disagreement"

    @cached_property
    def informative(self) -> Bools:
        return self.usual[:, 0] > 0

    @cached_property
    def sizes(self) -> Floats:
        """Series × reads: each gap's size in units of its series' SD; 0 where the read says nothing."""
        informative = self.usual.T > 0
        size = np.abs(self.gaps + self.blur).T * informative / np.sqrt(self.usual.T + 1e-300)
        count = np.maximum(informative.sum(axis=1, keepdims=True), 1)
        return np.asarray(size / (SD_PER_MEAN_SIZE * size.sum(axis=1, keepdims=True) / count + 1e-300))

    @cached_property
    def normal_squares(self) -> Floats:
        """Whether each read counts, and its gap as a squared normal deviate: 2 × series × reads.

        Going by the pool's own quantiles keeps heavy tails from passing for evidence.
        """
        scores = [np.interp(size, at, NORMAL_SCORES) for size, at in zip(self.sizes, self.quantiles, strict=True)]
        return np.stack([self.usual.T > 0, np.square(scores)])

    def part(self, domain: int | None) -> "Disagreement":
        """Return one domain's series as the first."""
        series = slice(None) if domain is None else slice(domain + 1, domain + 2)
        return Disagreement(self.gaps[:, series], self.usual[:, series], self.blur[:, series], self.quantiles[series])

    def contrast(self, inside: Bools, outside: Bools | None) -> Effect:
        """Return the log ratio of disagreement over `inside` to that over `outside`, or to a typical rater's."""
        sides = [self._level(reads) for reads in (inside, outside) if reads is not None]
        estimate = sides[0].estimate - sum(side.estimate for side in sides[1:])
        return Effect(estimate, float(np.sqrt(sum(side.error**2 for side in sides))))

    def _level(self, reads: Bools) -> Effect:
        reads = reads & self.informative
        if not reads.any():
            return Effect(0.0, np.inf)
        squares, usual = self.gaps[reads, 0] ** 2 + 1e-9, self.usual[reads, 0]
        ratio = squares.sum() / usual.sum()
        variance = max(np.sum((squares - ratio * usual) ** 2) / squares.sum() ** 2, 2 / len(usual))
        return Effect(float(np.log(ratio)), float(np.sqrt(variance)))

    def _mean_square(self, outside: Bools | None) -> float:
        ratio = 1.0 if outside is None else np.exp(self._level(outside).estimate)
        return float(ratio * self.usual[:, 0].sum() / max(self.informative.sum(), 1)) + 1e-12

    def points(self, effect: float, outside: Bools | None) -> float:
        return float(np.sign(effect) * np.sqrt(abs(np.expm1(effect)) * self._mean_square(outside)))

    def effect(self, points: float, outside: Bools | None) -> float:
        return float(np.log1p(points**2 / self._mean_square(outside)))


Series = Signal | Disagreement
