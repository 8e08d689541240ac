"""Series with one number for each read, which the sequential tests take. Each kind weighs its own evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.detection.sequential import bayes_factors
from monitor.detection.sequential.bayes_factors import LEAST_READS, Standing
from monitor.detection.sequential.patterns import Faults

OUTLIER = 3.0
"""No read counts for more than this many standard deviations."""
NEIGHBOURS, REFINEMENTS = 12, 3
SINGLES_SPREAD = 0.1
"""The SD among sound raters of the log variance of single reads, which is mostly the responses' own."""
SMALL_RISE = 0.2
NORMAL_SCORES = np.linspace(0, 3.75, 16)
SD_PER_MEAN_SIZE = float(np.sqrt(np.pi / 2))


class Contrast(NamedTuple):
    """A difference in a series' own units, with its standard error."""

    estimate: float
    error: float

    def support(self, effect: float) -> float:
        """Return the log likelihood ratio of an effect against none."""
        return (self.estimate * effect - effect**2 / 2) / self.error**2

    def anchored(self, baseline: "Contrast", spread: float) -> "Contrast":
        """Draw the baseline towards the typical rater, the less so the farther it seems to be."""
        if not np.isfinite(self.error):
            return self
        doubt = baseline.error**2 / (baseline.error**2 + spread**2 + baseline.estimate**2 / 2)
        variance = max(self.error**2 - doubt * baseline.error**2, self.error**2 / 4)
        return Contrast(self.estimate + doubt * baseline.estimate, float(np.sqrt(variance)))


class Allowance(NamedTuple):
    """What a fault does to some reads."""

    correction: Floats
    """What to add to the scores to undo it: reads × domains, or reads × 1."""
    variance_ratio: Floats
    """How many times as large it makes the variance of each read's gap to the others of its response."""

    def over(self, domains: int) -> "Allowance":
        """Return it for reads with so many domains. One that was found in a single rubric is averaged."""
        fits = self.correction.shape[1] in (1, domains)
        return self if fits else self._replace(correction=self.correction.mean(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Signal:
    """Something measured on each read, in score points, that should be the same for a sound rater on every read."""

    values: Floats
    """NaN where the read says nothing."""
    weights: Floats | None = None
    """Each value's precision, up to a constant; equal if left out."""
    correction: Callable[[float], Floats | float] | None = None
    """Given a fault's size, what to add to the scores to undo it: a number, one for each read, or reads × domains."""
    name: str = ""
    least: float | None = None
    """The smallest effect that matters, for values that are not score points."""
    compared: "Signal | None" = None
    """The same from compared reads alone, if the values also rest on the assumption that responses are dealt evenly."""
    resembles: str = ""
    """The name of a signal that these reads cannot tell this one from, and that is the plainer explanation."""
    sources: Ints | None = None
    """Reads with the same source, such as a partner, have part of their error in common."""
    shared: Floats | None = None
    """That part's SD, on the scale on which a read's own is 1/√weight."""
    usual: Floats | float = 0.0
    """What is usual for each read, such as the rater's level on its prompt. Contrasts leave it out."""
    spread: float | None = None
    """The SD of sound raters' means about zero, if it is known."""
    variance_ratio: Callable[[float], float] | None = None
    """Given a fault's size, how many times as large the correction makes the variance of a gap to another read."""
    measured_near: Callable[[Floats], tuple[Floats, Floats]] | None = None
    """If the values are right only for small effects: given a guess at each read's, better values and their weights."""
    is_skewed: bool = False
    """The values have one long tail, as squares do. A move towards the short one is rarer by chance than it looks."""
    worth_rereading: Floats | None = None
    """How much a second read of each response would show, if that varies."""

    @cached_property
    def precision(self) -> Floats:
        return np.where(np.isfinite(self.values), 1.0 if self.weights is None else self.weights, 0.0)

    @cached_property
    def informative(self) -> Bools:
        return self.precision > 0

    @cached_property
    def winsorised(self) -> Floats:
        """The values about their mean, with outliers pulled in."""
        weights = self.precision
        values = np.where(self.informative, self.values - self.usual, 0.0)
        total = weights.sum() + 1e-300
        centred = values - weights @ values / total
        limit = OUTLIER * np.sqrt(np.sum((weights * centred) ** 2) / total / (weights + 1e-12))
        return np.asarray(centred.clip(-limit, limit))

    @property
    def explains_scores(self) -> bool:
        return self.correction is not None

    def parts(self) -> list[tuple[int | None, float, Self]]:
        """Return the series that a fault may be in: each one's domain, or None for all, and its prior share."""
        return [(None, 1.0, self)]

    def part(self, domain: int | None) -> Self:
        return self

    def weigh(self, faults: Faults, least: float, direction: int, inflation: float) -> Floats:
        """Return the log Bayes factor for each of the faults: patterns × onsets."""
        weight = self.precision
        score = weight * self.winsorised
        terms = np.stack([self.informative, weight, score, weight**2, weight * score, score**2])
        inside, everything = faults.onsets.sums(terms, faults.members), (terms @ faults.among.T)[:, :, None]
        trust = 1.0 if faults.are_changes else bayes_factors.ONE_SIDED
        standing = Standing(self.mean(self.informative), self.spread, trust) if self.spread else None
        # A change is measured against many reads of the same kind. A small group's skew need not be the others'.
        is_skewed = self.is_skewed and faults.are_changes
        third_moment = float(score**2 @ score / (weight.sum() + 1e-300)) if is_skewed else 0.0
        unit = self.prior_unit(least)
        return bayes_factors.for_shift(inside, everything, unit, direction, inflation, standing, third_moment)

    def prior_unit(self, least: float) -> float:
        """Return the scale of the prior on effects. When reads are noisy, only larger effects can show in a window."""
        weight = self.precision
        read_variance = np.sum((weight * self.winsorised) ** 2) * self.informative.sum() / (weight.sum() ** 2 + 1e-300)
        return max(least, float(np.sqrt(read_variance)) / 5)

    def observations(self, baseline: Bools | None) -> tuple[Floats, Floats]:
        """Return each read's value and weight, for a contrast with `baseline` or else with zero."""
        values = self.values if baseline is None else self.values - self.usual
        return np.where(self.informative, values, 0.0), self.precision

    def mean(self, reads: Bools) -> float:
        values, weights = self.observations(None)
        return float((weights * values) @ reads / (weights @ reads + 1e-300))

    def confirmation(self, affected: Bools, baseline: Bools | None, effect: float) -> float:
        """Return the log odds, from the compared reads alone, of an effect against none."""
        compared = self.on_compared()
        if (affected & compared.informative).sum() < LEAST_READS / 2:
            return 0.0
        seen = compared.contrast(affected, baseline)
        if compared.spread and baseline is not None:
            seen = seen.anchored(compared.contrast(baseline, None), compared.spread)
        return seen.support(effect)

    def contrast(self, inside: Bools, outside: Bools | None) -> Contrast:
        """Return the mean over `inside` less the mean over `outside`, or less zero."""
        values, _ = self.observations(outside)
        estimate = own_variance = inverse_weight = scatter = all_weight = 0.0
        for sign, reads in ((1, inside), (-1, outside)):
            if reads is None:
                continue
            weights = self.precision * reads
            if not (total := weights.sum()):
                return Contrast(0.0, np.inf)
            mean = weights @ values / total
            estimate += sign * mean
            squares = np.sum((weights * (values - mean)) ** 2)
            own_variance, inverse_weight = own_variance + squares / total**2, inverse_weight + 1 / total
            scatter, all_weight = scatter + squares, all_weight + total
        # A few reads may agree by chance, so their variance is never taken to be less than that of many.
        dispersion = (
            scatter / all_weight
            if outside is not None
            else np.sum((self.precision * self.winsorised) ** 2) / self.precision.sum()
        )
        variance = max(own_variance, dispersion * inverse_weight, 1e-12) * self.redundancy(inside, outside)
        return Contrast(float(estimate), float(np.sqrt(variance)))

    def inflation(self, inside: Bools, outside: Bools, later: Bools) -> float:
        """Return the factor by which shared errors, and more scatter in `later` reads, raise a contrast's variance."""
        shared_error = self.redundancy(inside, outside)
        if min((self.informative & side).sum() for side in (later, ~later)) < bayes_factors.LEAST_RIVAL_READS:
            return shared_error
        values, weights = self.observations(outside)
        means = np.bincount(inside, weights * values, 2) / (np.bincount(inside, weights, 2) + 1e-300)
        squares = (weights * (values - means[inside * 1])) ** 2
        before, after = (np.bincount(later, squares, 2) + 1e-12) / (np.bincount(later, weights, 2) + 1e-12)
        by_chance = 1 + np.sqrt(2 / (later & self.informative).sum())
        return shared_error * max(1.0, float(after / before / by_chance))

    def redundancy(self, inside: Bools, outside: Bools | None) -> float:
        """Return the factor by which errors that reads have in common raise a contrast's variance."""
        if self.sources is None or self.shared is None:
            return 1.0
        influence = self.precision * inside / (self.precision @ inside + 1e-300)
        if outside is not None:
            influence = influence - self.precision * outside / (self.precision @ outside + 1e-300)
        load = influence * self.shared
        common = np.sum(np.bincount(self.sources, load) ** 2) - load @ load
        return float(1 + max(float(common), 0) / (np.sum(influence**2 / (self.precision + 1e-300)) + 1e-300))

    def points(self, effect: Floats, outside: Bools | None) -> Floats:
        """Return effects in score points."""
        return effect

    def effect(self, points: float, outside: Bools | None) -> float:
        """Return score points as an effect."""
        return points

    def allowance(self, effect: float, affected: Bools) -> Allowance:
        correction = np.asarray(self.correction(effect) if self.correction else 0.0)
        by_read = correction if correction.ndim == 2 else correction.reshape(-1, 1)
        ratio = self.variance_ratio(effect) if self.variance_ratio else 1.0
        return Allowance(
            np.where(affected[:, None] & np.isfinite(by_read), by_read, 0.0), np.where(affected, ratio, 1.0)
        )

    def refined(self, affected: Bools) -> Self:
        """Return the signal measured near the means of the affected reads and of the rest, for a fault's size."""
        if self.measured_near is None:
            return self
        signal = self
        for _ in range(REFINEMENTS):
            values, weights = self.measured_near(np.where(affected, signal.mean(affected), signal.mean(~affected)))
            signal = replace(self, values=values, weights=weights)
        return signal

    def about_running_mean(self) -> Self:
        """Return the signal with the level of each read's neighbours as what is usual for it."""
        values, weights = self.observations(None)
        window = np.ones(2 * NEIGHBOURS + 1)
        total, weight = (
            np.convolve(each, window)[NEIGHBOURS:-NEIGHBOURS] - each for each in (values * weights, weights)
        )
        return replace(self, usual=total / (weight + 1e-12), spread=None)

    def on_compared(self) -> "Signal":
        kept = {
            name: getattr(self, name) for name in ("correction", "variance_ratio", "name", "least", "worth_rereading")
        }
        return replace(self.compared, **kept) if self.compared else self


@dataclass(frozen=True, eq=False)
class Events(Signal):
    """Something rare that happens on a read or does not. Each value is 1 or 0, less the share that others have."""

    expected: Floats | float = 0.0
    """The highest share that a sound rater may have."""

    @cached_property
    def _terms(self) -> Floats:
        return np.stack([self.values > 0, self.informative * self.expected])

    def weigh(self, faults: Faults, least: float, direction: int, inflation: float) -> Floats:
        return bayes_factors.for_excess(*faults.onsets.sums(self._terms, faults.members))

    def confirmation(self, affected: Bools, baseline: Bools | None, effect: float) -> float:
        assert isinstance(self.compared, Events)
        return bayes_factors.for_excess(*(self.compared._terms @ affected)[:, None, None]).item()


@dataclass(frozen=True, eq=False)
class Disagreement:
    """How far each read is from the other reads of its response. Effects are log ratios of mean squares.

    In score points, an effect is the SD of the error that was added; it is negative when error was taken away.
    """

    gaps: Floats
    """Reads × series, in score points. The first series is the mean over the domains, and the rest are the domains."""
    usual: Floats
    """A typical rater's variance of each gap; 0 where the read says nothing."""
    dither: Floats
    """Up to half the distance between two possible gaps, at random. It smooths out a coarse scale."""
    quantiles: Floats
    """Series × `NORMAL_SCORES`: the pool's gaps that are as rare as those normal deviates, in units of their SD."""
    typical: tuple[float, float] | None = None
    """The typical rater's log variance in the first series, and its SD among sound raters, if they are known."""
    singles: tuple[Floats, Floats] | None = None
    """Where predictors say enough of a response: each single read's squared deviate, and its sensitivity, or 0."""
    usual_error: float = 0.0
    """The standard error of the log of `usual`, which no number of the subject's own reads can reduce."""
    name = "disagreement"
    explains_scores = True
    least = worth_rereading = None
    resembles = ""

    @cached_property
    def informative(self) -> Bools:
        return self.usual[:, 0] > 0

    @cached_property
    def sizes(self) -> Floats:
        """Each gap's size in the first series, in units of its usual SD; 0 where the read says nothing."""
        return np.asarray(np.abs(self.gaps + self.dither)[:, 0] * self.informative / np.sqrt(self.usual[:, 0] + 1e-300))

    @cached_property
    def _scale(self) -> float:
        return float(SD_PER_MEAN_SIZE * self.sizes.sum() / max(self.informative.sum(), 1) + 1e-300)

    @cached_property
    def compared(self) -> "Disagreement | None":
        return replace(self, singles=None) if self.singles else None

    @cached_property
    def _deviates(self) -> tuple[Floats, Floats]:
        """Each gap as a squared normal deviate, and how far added error moves its variance.

        Going by the pool's own quantiles keeps heavy tails from passing for evidence.
        """
        precision = self.informative / (self.usual[:, 0] + 1e-300)
        sensitivity = precision * self.informative.sum() / (precision.sum() + 1e-300)
        return np.interp(self.sizes / self._scale, self.quantiles[0], NORMAL_SCORES) ** 2, sensitivity.clip(0.5, 2)

    @cached_property
    def _domains(self) -> list["Disagreement"]:
        columns = [slice(series, series + 1) for series in range(1, self.gaps.shape[1])]
        return [Disagreement(self.gaps[:, c], self.usual[:, c], self.dither[:, c], self.quantiles[c]) for c in columns]

    def as_signal(self) -> Signal:
        """Return what each read says of a small rise in the log variance."""
        squares, sensitivity = self.singles or (0.0, 0.0)
        squares = np.where(self.informative, self.sizes**2, squares).clip(max=OUTLIER**2)
        sensitivity = np.where(self.informative, 1, sensitivity)
        return Signal((squares - 1) / (sensitivity + 1e-9), sensitivity**2 / 2, least=SMALL_RISE)

    def parts(self) -> list[tuple[int | None, float, "Disagreement"]]:
        if len(self._domains) < 2:
            return [(None, 1.0, self)]
        share = (1 - bayes_factors.ALL_DOMAINS) / len(self._domains)
        return [(None, bayes_factors.ALL_DOMAINS, self), *((n, share, each) for n, each in enumerate(self._domains))]

    def part(self, domain: int | None) -> "Disagreement":
        return self if domain is None or domain >= len(self._domains) else self._domains[domain]

    def weigh(self, faults: Faults, least: float, direction: int, inflation: float) -> Floats:
        def weigh(counted: Bools, deviates: tuple[Floats, Floats], standing: Standing | None) -> tuple[Floats, Bools]:
            terms = bayes_factors.spread_terms(counted, *deviates, direction or 1)
            inside, everything = faults.onsets.sums(terms, faults.members), (terms @ faults.among.T)[:, :, None]
            is_enough = np.minimum(inside[0], everything[0] - inside[0]) >= LEAST_READS
            return bayes_factors.for_spread(inside, everything, standing), is_enough

        typical = self.typical if direction >= 0 else None  # one who improves is unlikely to have begun as typical
        standing = Standing(2 * np.log(self._scale) - typical[0], typical[1]) if typical else None
        log_odds, is_enough = weigh(self.informative, self._deviates, standing)
        if self.singles and (counted := self.singles[1] > 0).any():
            level = self.singles[0][counted].mean() + 1e-9
            log_odds += weigh(
                counted, (self.singles[0] / level, self.singles[1]), Standing(np.log(level), SINGLES_SPREAD)
            )[0]
        return np.where(is_enough, bayes_factors.log_mean_exp(log_odds), -np.inf)

    def confirmation(self, affected: Bools, baseline: Bools | None, effect: float) -> float:
        """Return the log odds, from the compared reads alone, of a middling effect in that direction against none."""
        seen = self.contrast(affected, baseline)
        if self.typical and baseline is not None:
            seen = seen.anchored(self.contrast(baseline, None), self.typical[1])
        return seen.support(np.sign(effect) * np.log(bayes_factors.VARIANCE_RATIOS[:2].mean()))

    def contrast(self, inside: Bools, outside: Bools | None) -> Contrast:
        """Return the log ratio of disagreement over `inside` to that over `outside`, or to a typical rater's."""
        sides = [self._level(reads) for reads in (inside, outside) if reads is not None]
        estimate = sides[0].estimate - sum(side.estimate for side in sides[1:])
        variance = sum(side.error**2 for side in sides) + self.usual_error**2 * (outside is None)
        return Contrast(estimate, float(np.sqrt(variance)))

    def inflation(self, inside: Bools, outside: Bools, later: Bools) -> float:
        return 1.0

    def redundancy(self, inside: Bools, outside: Bools | None) -> float:
        """Return the factor by which heavy tails raise a contrast's variance."""
        if_normal = sum(2 / max((side & self.informative).sum(), 1) for side in (inside, outside) if side is not None)
        return float(self.contrast(inside, outside).error ** 2 / if_normal)

    def observations(self, baseline: Bools | None) -> tuple[Floats, Floats]:
        return self.gaps[:, 0], self.informative / (self.usual[:, 0] + 1e-300)

    def mean(self, reads: Bools) -> float:
        return self._level(reads).estimate

    def _level(self, reads: Bools) -> Contrast:
        reads = reads & self.informative
        if not reads.any():
            return Contrast(0.0, np.inf)
        squares, usual = self.gaps[reads, 0] ** 2 + 1e-9, self.usual[reads, 0]
        ratio = squares.sum() / usual.sum()
        variance = max(np.sum((squares - ratio * usual) ** 2) / squares.sum() ** 2, 2 / len(usual))
        return Contrast(float(np.log(ratio)), float(np.sqrt(variance)))

    def _mean_square(self, outside: Bools | None) -> float:
        ratio = 1.0 if outside is None else np.exp(self._level(outside).estimate)
        return float(ratio * self.usual[:, 0].sum() / max(self.informative.sum(), 1)) + 1e-12

    def points(self, effect: Floats, outside: Bools | None) -> Floats:
        return np.asarray(np.sign(effect) * np.sqrt(np.abs(np.expm1(effect)) * self._mean_square(outside)))

    def effect(self, points: float, outside: Bools | None) -> float:
        return float(np.log1p(points**2 / self._mean_square(outside)))

    def allowance(self, effect: float, affected: Bools) -> Allowance:
        return Allowance(np.zeros((len(affected), 1)), np.exp(effect * affected))

    def refined(self, affected: Bools) -> Self:
        return self

    def on_compared(self) -> "Disagreement":
        return self.compared or self


Series = Signal | Disagreement


def allowance_for(
    series: Series, domain: int | None, effect: float, affected: Bools, baseline: Bools | None
) -> Allowance:
    """More disagreement in one `domain` of a series is allowed for by what it adds to the whole read."""
    return series.allowance(effect if domain is None else series.contrast(affected, baseline).estimate, affected)


def has_enough(series: Series, *sides: Bools | None) -> bool:
    """Return whether each side that is given has enough reads that bear on the series."""
    return all((side & series.informative).sum() >= LEAST_READS for side in sides if side is not None)
