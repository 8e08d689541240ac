"""Log Bayes factors for a fault against none, from sums over the reads since each possible onset.

For a sound rater a Bayes factor is an e-process, so by Ville's inequality the chance that it ever reaches 1/α is at
most α, however often it is looked at. The same holds for any average of them, such as one over onsets and groups.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints

LEAST_READS = 10
"""Nothing is said of fewer reads than this."""
LEAST_RIVAL_READS = 3
"""A shift in so few is weighed all the same, or a large one would be mistaken for another fault in the meantime."""
MOST_ONSETS = 96
IN_HORIZON = 0.85
"""The prior share of changes that start within the reads that a rater is expected to make."""
ALL_DOMAINS = 0.75
"""The prior share of changes in disagreement that affect the whole read, and not one domain."""
SHIFTS = np.array([[2.0, 1.0, 0.85], [5.0, 3.0, 0.15]])
"""The prior for a shift in either direction, as normals: mean and SD in units of the least that matters, and share."""
TREND_SPEEDS = np.array([5.0, 25.0])
"""The SDs, in those units, of a change that builds up steadily over the expected reads."""
VARIANCE_RATIOS = np.array([2.0, 3.0, 4.5])
CLOSE_SHARE, WIDE = 0.95, 5.0
"""The prior share of raters whose own level is within the pool's spread. That of the rest is so many times as wide."""
ONE_SIDED = 0.6
"""The prior share of gaps in which the other groups are scored as usual. In the rest, both sides have moved."""
MOST_SKEW = 0.6
"""The bound on u in `_as_if_symmetric`. Beyond it, the answer would rest too much on the gamma's own shape."""
RATE_RATIOS = np.array([2.0, 4.0, 8.0])


@dataclass(frozen=True)
class Onsets:
    """The reads at which a fault may start: every `stride`-th, from the first."""

    stride: int
    log_prior: Floats
    """Of a change at each. A change cannot start at the first read."""

    @classmethod
    def of(cls, follows: Bools, horizon: float) -> Self:
        """`follows` says which reads are known to come after the one before; a change can start only at those.

        The prior is even over the first `horizon` reads, and then has a tail long enough for a window of any length.
        """
        stride = max(3, -(-len(follows) // MOST_ONSETS))
        edges = np.arange(0, len(follows) + stride, stride)
        possible = np.zeros(len(edges), bool)
        possible[(np.flatnonzero(follows) + stride // 2) // stride] = True
        possible[0] = possible[-1] = False
        begun = np.where(edges < horizon, IN_HORIZON * edges / horizon, 1 - (1 - IN_HORIZON) * horizon / (edges + 1e-9))
        log_prior = np.full(len(edges) - 1, -np.inf)
        log_prior[possible[:-1]] = np.log(np.diff(begun[possible], prepend=0))
        return cls(stride, log_prior)

    @property
    def reads(self) -> Ints:
        return np.arange(len(self.log_prior)) * self.stride

    def sums(self, terms: Floats, members: Bools) -> Floats:
        """Sum terms × reads over each set of `members`, from each onset to the end: terms × sets × onsets."""
        count, blocks = terms.shape[1], len(self.log_prior)
        padded = np.zeros((len(terms) + len(members), blocks * self.stride))
        padded[: len(terms), :count], padded[len(terms) :, :count] = terms, members
        by_block = padded.reshape(len(padded), blocks, self.stride).swapaxes(0, 1)[::-1]
        sums = by_block[:, : len(terms)] @ by_block[:, len(terms) :].swapaxes(1, 2)
        return np.ascontiguousarray(sums.cumsum(axis=0)[::-1].transpose(1, 2, 0))


class Standing(NamedTuple):
    """A rater's level over all their reads, from the typical rater's, and the SD of sound raters' levels."""

    level: float
    spread: float
    trust: float = 1.0
    """The prior share of faults that leave the other reads at the rater's own level."""

    def log_shares(self, error: Floats) -> Floats:
        """Return the log weights of a test that ignores the spread, and of one that takes the rater to be inside it."""
        close, wide = (_against_none(np.array(self.level), error, 0, each * self.spread) for each in (1, WIDE))
        odds = np.log(CLOSE_SHARE / (1 - CLOSE_SHARE)) + close - wide
        outside, inside = np.log(self.trust) - np.logaddexp(0, np.stack([odds, -odds]))
        return np.stack([np.logaddexp(outside, np.log(1 - self.trust + 1e-300)), inside])


def for_shift(
    inside: Floats,
    everything: Floats,
    unit: float,
    direction: int,
    inflation: float,
    standing: Standing | None,
    third_moment: float,
) -> Floats:
    """Weigh a difference between the weighted mean of some reads and that of the rest.

    For an estimate m with standard error s, and the prior N(μ, τ²) on the shift, the Bayes factor is
    N(m | μ, s² + τ²) / N(m | 0, s²). The variance is estimated from the reads themselves: it is pooled over the two
    sets, and raised if a set's own, over all onsets, calls for that. Both arguments hold the sums of 1, w, wy, w², w²y
    and w²y², for weights w and values y. `third_moment` is Σ(wy)³ / Σw, or 0 for values that are not skewed.

    Sound raters' levels are close together. Given `standing`, that knowledge joins the rest as reads at the typical
    level, so a short baseline is enough. The Bayes factors with and without it are averaged.
    """
    count, weight, score, weight_squares, cross, squares = np.stack([inside, everything - inside], axis=1)
    weight = np.maximum(weight, 1e-12)
    mean = score / weight
    scatter = np.maximum(squares - 2 * mean * cross + mean**2 * weight_squares, 0)
    pooled = scatter.sum(axis=0) / (weight[0] * weight[1])
    own = (scatter[..., :1] / weight[..., :1] ** 2).sum(axis=0) / (pooled[:, :1] + 1e-300)
    error = np.sqrt(pooled * inflation * np.where(count[1, :, :1] >= LEAST_READS, np.maximum(own, 1), 1) + 1e-12)
    shift, error, rest = (mean[0] - mean[1])[None], error[None], weight[1][None]
    if standing is not None:
        per_weight = error**2 / (1 / weight).sum(axis=0)
        rest = np.concatenate([rest, weight[1] + per_weight / standing.spread**2])
        shift = mean[0] + standing.level - (mean[1] + standing.level) * weight[1] / rest
        error = np.sqrt(per_weight * (1 / weight[0] + 1 / rest))
    if third_moment:
        shift = _as_if_symmetric(shift, error, third_moment * (weight[0] ** -2 - weight[1] / rest**3))
    # Unequal weights leave fewer degrees of freedom, but the heaviest reads do not set the variance alone.
    freedom = np.minimum(everything[0], 2 * everything[1] ** 2 / (everything[3] + 1e-300)) - 2
    shift = _as_if_normal(shift, error, np.maximum(freedom, 1))
    centre, spread, share = SHIFTS.T[:, :, None, None, None]
    wider, signs = error**2 + (spread * unit) ** 2, (direction,) if direction else (1, -1)
    density = sum(np.exp(-((shift - sign * centre * unit) ** 2) / wider / 2) for sign in signs) / len(signs)
    log_odds = (shift / error) ** 2 / 2 + np.log((share * density / np.sqrt(wider)).sum(axis=0) * error + 1e-300)
    if standing is not None:
        log_odds = log_odds + standing.log_shares(np.sqrt(everything[5]) / (everything[1] + 1e-300) + 1e-9)
    log_odds = np.logaddexp.reduce(log_odds)
    return np.where((count[0] >= LEAST_RIVAL_READS) & (count[1] >= LEAST_READS), log_odds, -np.inf)


def for_trend(values: Floats, weight: Floats, place: Floats, unit: float, inflation: float) -> float:
    """Weigh a straight line through the values against a level one. `place` is a share of the expected reads."""
    total = weight.sum()
    place, values = (each - weight @ each / total for each in (place, values))
    leverage = weight @ place**2 + 1e-300
    slope = weight @ (place * values) / leverage
    error = np.sqrt(np.sum((weight * (values - slope * place)) ** 2) / total / leverage * inflation + 1e-12)
    slope = _as_if_normal(slope, error, np.maximum(total**2 / (weight @ weight) - 2, 1))
    return float(np.logaddexp(*_against_none(slope, error, 0, TREND_SPEEDS * unit)) - np.log(2))


def for_offset(excess: float, error: float, reads: int, beyond: float) -> float:
    """Weigh a mean that lies `beyond` a floor, give or take as much, against one that lies just at it."""
    shrunk = _as_if_normal(np.array(excess), np.array(error), np.array(reads - 1.0))
    return float(_against_none(shrunk, np.array(error), beyond, beyond))


def spread_terms(counted: Bools, squares: Floats, sensitivity: Floats, direction: int) -> Floats:
    """Return the terms that `for_spread` sums, for a rise (direction 1) or fall (-1) in the variance of deviates.

    Each of `VARIANCE_RATIOS` moves a deviate's variance by a ratio k of its own, according to its `sensitivity`.
    """
    ratio = (1 + (VARIANCE_RATIOS[:, None] - 1) * sensitivity) ** direction
    return np.vstack([counted, squares * counted, np.log(ratio) * counted, (1 / ratio - 1) * squares * counted])


def for_spread(inside: Floats, everything: Floats, standing: Standing | None) -> Floats:
    """Weigh a change in the variance of some deviates, whatever that of the rest: ratios × sets × onsets.

    For N deviates z whose squares sum to S, the Bayes factor is Π k^(−1/2) × (1 + Σ (1/k − 1) z² / S)^(−N/2).
    `standing` is a log variance, and is used as in `for_shift`.
    """
    (log_ratios, excess), (count, squares) = np.split(inside[2:], 2), everything[:2]

    def weigh(typical_count: float, typical_squares: float) -> Floats:
        fit = np.log1p(excess / (squares + typical_squares + 1e-12))
        return np.asarray(-((count + typical_count) * fit + log_ratios) / 2)

    if standing is None:
        return weigh(0, 0)
    typical, (outside, within) = 2 / standing.spread**2, standing.log_shares(np.sqrt(2 / (count + 1)))
    return np.asarray(np.logaddexp(outside + weigh(0, 0), within + weigh(typical, typical * np.exp(-standing.level))))


def for_excess(events: Floats, expected: Floats) -> Floats:
    """Weigh a rate k times the expected one. The Bayes factor is k^events exp(−(k − 1) expected)."""
    ratio = RATE_RATIOS[:, None, None]
    return log_mean_exp(events * np.log(ratio) - (ratio - 1) * expected)


def log_mean_exp(values: Floats) -> Floats:
    """SciPy's logsumexp takes ten times as long on arrays this small."""
    top = values.max(axis=0)
    return np.asarray(top + np.log(np.exp(values - top).mean(axis=0)))


def _as_if_normal(estimate: Floats, error: Floats, freedom: Floats) -> Floats:
    """Shrink an estimate to allow for a standard error that was itself estimated."""
    return np.asarray(np.copysign(error * np.sqrt(freedom * np.log1p((estimate / error) ** 2 / freedom)), estimate))


def _as_if_symmetric(estimate: Floats, error: Floats, cumulant: Floats) -> Floats:
    """Return the normal estimate that is as rare as a gamma one with this third cumulant κ.

    With u = κ × estimate / (2 error⁴), the log of its chance is −z² (u − log(1 + u)) / u², in place of −z² / 2.
    """
    u = (cumulant * estimate / (2 * error**4)).clip(min=-MOST_SKEW)
    return np.asarray(estimate * np.sqrt(np.where(np.abs(u) < 1e-3, 1, 2 * (u - np.log1p(u)) / (u * u + 1e-12))))


def _against_none(estimate: Floats, error: Floats, centre: float, spread: float | Floats) -> Floats:
    """Return the log Bayes factor for an effect drawn from N(centre, spread²) against none."""
    variance, wider = error**2, error**2 + spread**2
    return np.asarray((estimate**2 / variance - (estimate - centre) ** 2 / wider - np.log(wider / variance)) / 2)
