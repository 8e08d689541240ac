"""What is usual in a pool, beyond its score model. Real scores are coarse, bounded and heavy-tailed."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from monitor._util.arrays import Floats, Ints, distinct
from monitor.detection.residuals.fitting import ridge
from monitor.detection.residuals.pool import PoolScores
from monitor.detection.residuals.predictive import Residuals, unevenness
from monitor.detection.sequential.bayes_factors import CLOSE_SHARE, WIDE
from monitor.detection.sequential.series import NORMAL_SCORES, SD_PER_MEAN_SIZE

MOST_READS = 20_000
SHARE_BELOW = np.array([2 * NormalDist().cdf(score) - 1 for score in NORMAL_SCORES])
LEAST_BEYOND = 8
"""A quantile is taken from the data only if this many gaps lie beyond it."""
NOISIEST_SHARE = 0.15
"""These raters are left out of what is usual, or a fault in a small pool would make itself look so."""
LEAST_RATERS, LEAST_SPREADS = 6, (0.05, 0.03, 0.08)
"""So many raters show how sound ones differ, which is by at least this much: in level, in slope and in log variance."""
SPREAD_STEPS = np.geomspace(1, 16, 13)
"""Beforehand, each of these multiples of the least spread is as likely."""
HEAVY_TAIL = NORMAL_SCORES**1.3
"""Beyond the data, the tail is taken to be heavier than a normal one."""
PLACES = np.linspace(-2.5, 2.5, 9)
"""Qualities, in SDs, at which the usual disagreement is measured. It falls towards an end of the scale."""


@dataclass(frozen=True)
class Calibration:
    unevenness: Floats
    """The coefficients that predict a read's variance over its domains. A central rater's is smaller."""
    mean_unevenness: float
    unevenness_weight: float
    """That variance's mean, and its mean over its variance."""
    centrality: Floats
    """Features × (single, compared): the centrality that any rater seems to show. Some groups vary less than others."""
    by_place: Floats
    by_series: Floats
    """Ratios of the gaps' variance to the model's: at each of `PLACES`, and for the mean and then each domain."""
    quantiles: Floats
    """As `Disagreement` takes them."""
    severity_spread: float | None
    slope_spread: float | None
    disagreement: tuple[float, float] | None
    """How much sound raters differ, where there are enough to tell. The first is in units of the scale, and the last
    is as `Disagreement.typical`."""
    code_rates: Floats
    """The share of reads that have a condition code: of all, and of those whose response another rater scored."""
    compared_with_people: int
    """How many of these reads can be compared with another person's."""
    shift_shown: float
    """The share of a shift that a second read of the usual response shows."""

    @classmethod
    def of(cls, scores: PoolScores) -> Self:
        pool, ledger = scores.pool, scores.pool.ledger
        reads = np.flatnonzero(~(ledger.is_criterion | ledger.is_automated | pool.is_set_aside)[: len(ledger)])
        reads = reads[scores.variance_ratio[reads] <= 1]
        reads = np.random.default_rng(0).permutation(reads)[:MOST_READS] if len(reads) > MOST_READS else reads
        others, owner = scores.others(reads)
        found, rater = scores.compare(reads, (others, owner)), ledger.rater[reads]

        own = unevenness(found.scores)
        counted, own = ~np.isnan(own) & (found.weight > 0), np.nan_to_num(own)
        mean = float(own @ counted / max(counted.sum(), 1))
        causes = _causes_of_unevenness(scores, reads, found, mean)
        coefficients = ridge(causes, own - mean, counted * 1.0, 1.0)
        weight = mean / (
            (own - mean - causes @ coefficients) ** 2 @ counted / max(counted.sum(), 1) + 0.1 * mean**2 + 1e-12
        )

        (score, information), features = found.centrality(), _with_constant(scores, reads)
        values, kinds = score / (information + 1e-12), (~found.is_compared, found.is_compared)
        centrality = np.column_stack([ridge(features, values, information * kind, 30.0) for kind in kinds])

        gaps = np.column_stack([found.gap, found.domain_gaps])
        sizes = np.abs(gaps + dither(scores, reads)) * np.sqrt(found.gap_weight)[:, None]
        noisiest = _noisiest(rater[found.is_compared], sizes[found.is_compared, 0])
        by_noisy_partner = np.isin(ledger.rater[found.partner_read], noisiest) & (found.partner_share > 0.3)
        usual = (found.is_compared & ~np.isin(rater, noisiest) & ~by_noisy_partner)[:, None] & ~np.isnan(gaps)
        squares = np.nan_to_num(gaps) ** 2 * found.gap_weight[:, None] * usual
        by_series = (squares.sum(axis=0) + 1) / (usual.sum(axis=0) + 1)
        nearness = (1 - np.abs(_place(scores, found)[:, None] - PLACES) / np.diff(PLACES)[0]).clip(min=0)
        by_place = (squares[:, 0] @ nearness / by_series[0] + 20) / (usual[:, 0] @ nearness + 20)
        sizes /= np.sqrt(nearness @ by_place)[:, None]
        quantiles = np.array([_quantiles(size[kept], rater[kept]) for size, kept in zip(sizes.T, usual.T, strict=True)])

        model = scores.model
        severity = _among_raters(
            found.gap + model.raters.level[rater], found.gap_weight, rater, LEAST_SPREADS[0] * model.unit
        )
        slope = _among_raters(values, information * (found.weight > 0), rater, LEAST_SPREADS[1])
        scaled = SD_PER_MEAN_SIZE * np.nan_to_num(sizes[:, 0]) / np.sqrt(by_series[0])
        size = _among_raters(scaled, found.is_compared / (np.pi / 2 - 1), rater, LEAST_SPREADS[2] / 2)
        spreads = (
            severity and severity[1] / model.unit,
            slope and slope[1],
            size and (2 * np.log(size[0] + 1e-9), 2 * size[1]),
        )

        coded, beside = ledger.codes[reads].any(axis=1), found.partner_read >= 0
        rates = np.array([coded.sum() / max(len(reads), 1), (coded & beside).sum() / max(beside.sum(), 1)])
        with_people = len(distinct(owner[~ledger.is_automated[others]]))
        drawn = found.is_first & found.is_scored if found.is_first.any() else found.is_scored
        shown = model.shift_shown(found.mean, np.sqrt((1 + found.reliability) * found.error))
        rest = rates, with_people, float((shown @ drawn + 1) / (drawn.sum() + 1))
        return cls(coefficients, mean, weight, centrality, by_place, by_series, quantiles, *spreads, *rest)

    def responsiveness(self, scores: PoolScores, found: Residuals) -> Floats:
        """Return how much of a shift each read shows, beside the usual response. A single read is taken to be usual."""
        shown = scores.model.shift_shown(found.others, np.sqrt(found.quality_variance + found.error))
        return np.where(found.is_compared, shown / self.shift_shown, 1.0)

    def usual_unevenness(self, scores: PoolScores, reads: Ints, found: Residuals) -> Floats:
        return (
            self.mean_unevenness + _causes_of_unevenness(scores, reads, found, self.mean_unevenness) @ self.unevenness
        )

    def usual_centrality(self, scores: PoolScores, reads: Ints, found: Residuals) -> Floats:
        features = scores.features[scores.pool.ledger.response[reads]]
        single, compared = (self.centrality[0] + features @ self.centrality[1:]).T
        return np.asarray(np.where(found.is_compared, compared, single))

    def usual_gaps(self, scores: PoolScores, found: Residuals) -> Floats:
        """Return the variance of each read's gaps, reads × series; 0 where there is no gap."""
        variance = (
            np.interp(_place(scores, found), PLACES, self.by_place) * found.is_compared / (found.gap_weight + 1e-300)
        )
        return np.asarray(variance[:, None] * self.by_series)


def dither(scores: PoolScores, reads: Ints) -> Floats:
    """Return `Disagreement.dither`. A fixed, even sequence stands in for chance, so that a replay can be repeated."""
    steps = np.array([scale.step for scale in scores.model.scales])
    spacing = np.append(steps.mean() / len(steps), steps)
    turns = (reads[:, None] + 0.37 * np.arange(len(spacing))) * 0.6180339887498949
    return np.asarray((turns - np.floor(turns) - 0.5) * spacing)


def _place(scores: PoolScores, found: Residuals) -> Floats:
    return np.asarray((found.quality / np.sqrt(scores.model.quality_variance)).clip(PLACES[0], PLACES[-1]))


def _with_constant(scores: PoolScores, reads: Ints) -> Floats:
    return np.column_stack([np.ones(len(reads)), scores.features[scores.pool.ledger.response[reads]]])


def _causes_of_unevenness(scores: PoolScores, reads: Ints, found: Residuals, mean: float) -> Floats:
    """The writer's groups, the place on the scale, and how uneven the other reads found the response."""
    place, theirs = _place(scores, found) / 2, np.nan_to_num(unevenness(found.other_scores) - mean)
    squared = place * place
    columns = (
        place,
        squared,
        squared * place,
        squared * squared,
        theirs * found.partner_share,
        theirs,
        found.partner_share,
    )
    return np.column_stack([_with_constant(scores, reads), *columns])


def _among_raters(values: Floats, weights: Floats, rater: Ints, least: float) -> tuple[float, float] | None:
    """Return the median of the raters' means, and the true means' SD about it. A few faulty raters move neither."""
    weight, known = np.bincount(rater, weights), np.bincount(rater, weights > 0) >= LEAST_BEYOND
    if known.sum() < LEAST_RATERS:
        return None
    means = np.bincount(rater, values * weights)[known] / weight[known]
    centre, spreads = float(np.median(means)), least * SPREAD_STEPS
    variance = (np.outer([1, WIDE], spreads) ** 2)[..., None] + 1 / weight[known]
    close, wide = -((means - centre) ** 2 / variance + np.log(variance)) / 2
    log_likelihood = np.logaddexp(close + np.log(CLOSE_SHARE), wide + np.log(1 - CLOSE_SHARE)).sum(axis=1)
    between = np.average(spreads**2, weights=np.exp(log_likelihood - log_likelihood.max()))
    of_the_median = np.pi / 2 * (between + np.median(1 / weight[known])) / len(means)
    return centre, float(np.sqrt(between + of_the_median))


def _noisiest(raters: Ints, sizes: Floats) -> Ints:
    counts = np.bincount(raters)
    mean_size = np.bincount(raters, sizes) / (counts + LEAST_BEYOND)
    return np.argsort(-mean_size, kind="stable")[: round(NOISIEST_SHARE * np.count_nonzero(counts))]


def _quantiles(sizes: Floats, raters: Ints) -> Floats:
    known = int(((1 - SHARE_BELOW) * len(sizes) >= LEAST_BEYOND).sum())
    if known < 5:
        return HEAVY_TAIL
    own_sd = SD_PER_MEAN_SIZE * np.bincount(raters, sizes) / np.maximum(np.bincount(raters), 1)
    seen = np.quantile(sizes / (own_sd[raters] + 1e-300), SHARE_BELOW[:known])
    return np.asarray(np.append(seen, seen[-1] * HEAVY_TAIL[known:] / HEAVY_TAIL[known - 1]) + 1e-9 * NORMAL_SCORES)
