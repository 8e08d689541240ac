"""Tests that may be repeated after every read.

Each returns a log Bayes factor for a mixture of faults against none. For a sound rater a Bayes factor is an
e-process, so by Ville's inequality the chance that it ever reaches 1/α is at most α, however often it is looked at.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.detection.evidence.signals import Disagreement, Series, Signal

LEAST_READS = 10
"""Nothing is said of fewer reads than this."""
LEAST_RIVAL_READS = 3
"""A shift in so few is weighed all the same, or a large one would be mistaken for another fault in the meantime."""
GAP_FROM_THE_START = 0.8
"""The prior share of gaps between groups that are there from the first read; they are the slowest to show."""
ALL_DOMAINS = 0.75
"""The prior share of changes in disagreement that affect the whole read, and not one domain."""
GRADUAL = 0.1
"""The prior share of changes that build up steadily from the first read."""
TREND_SPEEDS = np.array([5.0, 25.0])
"""The SDs of such a change over the expected reads, in the units that `_unit` gives."""
SHIFTS = np.array([[2.0, 1.0, 0.85], [5.0, 3.0, 0.15]])
"""The prior for a shift in either direction, as normals: mean and SD in those same units, and share."""
IN_HORIZON = 0.85
"""The prior share of changes that start within the reads that a rater is expected to make."""
VARIANCE_RATIOS = np.array([2.0, 3.0, 4.5])
MOST_ONSETS = 200


@dataclass(frozen=True)
class Scan:
    """The weight of evidence, and the fault that contributes most of it."""

    log_evidence: float
    onset: int = 0
    group: int | None = None
    domain: int | None = None


NOTHING = Scan(-np.inf)


def scan_for_change(signal: Signal, least: float, horizon: float, inflation: float = 1.0) -> Scan:
    """Weigh a shift that starts at any read, or builds up steadily.

    `least` is the smallest that matters, and `horizon` is how many reads a rater is expected to make.
    """
    least = _unit(signal, least)
    onsets, log_prior = _onsets(len(signal.values), horizon)
    after = _sums_from(_terms(signal), onsets)
    log_terms = (_shift_evidence(after, after[:, :1], least, inflation) + log_prior)[1:]
    step = _best(log_terms[:, None], onsets[1:])
    if step is NOTHING:
        return step
    gradual = _trend_evidence(signal, least, horizon, inflation) + np.log(GRADUAL)
    return Scan(float(np.logaddexp(step.log_evidence + np.log(1 - GRADUAL), gradual)), step.onset)


def scan_for_gap(signal: Signal, group: Ints, least: float, horizon: float, inflation: float = 1.0) -> Scan:
    """Weigh a shift for one group only, from the start or from any later read."""
    counts = np.bincount(group[signal.informative & (group >= 0)])
    groups = np.flatnonzero(counts >= LEAST_READS)
    if not len(groups) or counts.sum() - counts[groups].min() < LEAST_READS:
        return NOTHING
    onsets, log_prior = _onsets(len(group), horizon)
    members = np.vstack([group >= 0, group == groups[:, None]])
    after = _sums_from(_terms(signal)[:, None] * members, onsets)
    everyone, inside = after[:, :1], after[:, 1:]
    log_terms = _shift_evidence(inside, everyone[:, :, :1], _unit(signal, least), inflation)
    log_terms[everyone[0] - inside[0] < LEAST_RIVAL_READS] = -np.inf  # with no one else, it is a change for all
    log_terms[:, 0] += np.log(GAP_FROM_THE_START)
    log_terms[:, 1:] += np.log(1 - GAP_FROM_THE_START) + log_prior[1:]
    log_terms -= np.log(max(len(groups), 2))

    from_start, later = _best(log_terms.T[:1], onsets[:1]), _best(log_terms.T[1:], onsets[1:])
    best = max(from_start, later, key=lambda scan: scan.log_evidence)
    total = float(np.logaddexp(from_start.log_evidence, later.log_evidence))
    return Scan(total, best.onset, group=int(groups[best.group or 0]))


def scan_for_offset(series: Series, floor: float, sides: int, least: float) -> Scan:
    """Weigh a mean that lies beyond `floor` score points against one that lies just at it."""
    reads = series.informative
    if reads.sum() < 2 * LEAST_READS:
        return NOTHING
    effect, limit = series.contrast(reads, None), series.effect(floor, None)
    excess = (abs(effect.estimate) if sides == 2 else effect.estimate) - limit
    if excess <= 0:
        return NOTHING
    error = np.array(effect.error)
    shrunk = _as_if_normal(np.array(excess), error, np.array(reads.sum() - 1.0))
    beyond = series.effect(floor + least, None) - limit
    return Scan(float(_normal_evidence(shrunk, error, beyond, beyond) - np.log(sides)))


def has_held_throughout(series: Series, floor: float) -> bool:
    """Return whether the mean of each half of the reads lies beyond `floor` score points, on the same side."""
    earlier = series.informative.cumsum() <= series.informative.sum() / 2
    first, second = (series.contrast(half, None).estimate for half in (earlier, ~earlier))
    return first * second > 0 and min(abs(first), abs(second)) >= series.effect(floor, None)


def scan_for_spread(disagreement: Disagreement, direction: int, horizon: float) -> Scan:
    """Weigh a rise (direction 1) or fall (-1) in the variance of the gaps that starts at any read."""
    onsets, log_prior = _onsets(len(disagreement.gaps), horizon)
    count, squares = _sums_from(disagreement.normal_squares, onsets)
    all_count, all_squares = count[:, :1], squares[:, :1] + 1e-12
    ratio = (VARIANCE_RATIOS**direction)[:, None, None]
    log_terms = -all_count / 2 * np.log1p((1 / ratio - 1) * squares / all_squares) - count / 2 * np.log(ratio)
    log_terms += log_prior - np.log(len(ratio))
    log_terms[:, np.minimum(count, all_count - count) < LEAST_READS] = -np.inf
    domains = len(count) - 1
    shares = [ALL_DOMAINS, *[(1 - ALL_DOMAINS) / domains] * domains] if domains > 1 else [1.0]
    if (top := log_terms.max()) == -np.inf:
        return NOTHING
    terms = np.exp(log_terms[:, : len(shares)] - top).sum(axis=0).T * shares
    best = _best(np.log(terms + 1e-300) + top, onsets)
    return Scan(best.log_evidence, best.onset, domain=best.group - 1 if best.group else None)


@lru_cache(maxsize=4096)
def _onsets(reads: int, horizon: float) -> tuple[Ints, Floats]:
    """Return the reads at which a fault may start, and their log prior.

    It is even over the first `horizon` reads, and then has a tail that is long enough for a window of any length.
    """
    stride = max(3, reads // MOST_ONSETS)
    edges = np.arange(0, reads + stride, stride)
    later = np.where(edges < horizon, 1 - IN_HORIZON * edges / horizon, (1 - IN_HORIZON) * horizon / (edges + 1e-9))
    return edges[:-1], np.log(-np.diff(later))


def _unit(signal: Signal, least: float) -> float:
    """Return the scale of the prior on effects. When reads are noisy, only larger effects can show in a window."""
    weight = signal.precision
    read_variance = np.sum((weight * signal.tamed) ** 2) * signal.informative.sum() / (weight.sum() ** 2 + 1e-300)
    return max(least, float(np.sqrt(read_variance)) / 3)


def _terms(signal: Signal) -> Floats:
    weight = signal.precision
    score = weight * signal.tamed
    return np.stack([signal.informative, weight, score, weight**2, weight * score, score**2])


def _sums_from(terms: Floats, onsets: Ints) -> Floats:
    """Return the sums of `terms` from each onset to the end."""
    return np.asarray(np.add.reduceat(terms, onsets, axis=-1)[..., ::-1].cumsum(axis=-1)[..., ::-1])


def _shift_evidence(inside: Floats, everything: Floats, least: float, inflation: float | Floats) -> Floats:
    """Return the log Bayes factor for a difference between the mean of some reads and that of the rest.

    The variance is estimated from the reads themselves. It is pooled over the two sets, and raised if a group's own,
    over all onsets, calls for that.
    """
    count, weight, score, weight_squares, cross, squares = np.stack([inside, everything - inside], axis=1)
    weight = np.maximum(weight, 1e-12)
    mean = score / weight
    scatter = np.maximum(squares - 2 * mean * cross + mean**2 * weight_squares, 0)
    pooled = scatter.sum(axis=0) / (weight[0] * weight[1])
    if pooled.ndim > 1:
        inflation = inflation * np.maximum((scatter / weight**2)[..., :1].sum(axis=0) / (pooled[:, :1] + 1e-300), 1)
    error = np.sqrt(pooled * inflation + 1e-12)
    freedom = np.maximum(everything[1] ** 2 / (everything[3] + 1e-300) - 2, 1)
    shift = _as_if_normal(np.abs(mean[0] - mean[1]), error, freedom)
    centre, spread, share = SHIFTS.T.reshape(3, -1, *[1] * shift.ndim)
    centre, wider = centre * least, error**2 + (spread * least) ** 2
    density = share * (np.exp(-((shift - centre) ** 2) / wider / 2) + np.exp(-((shift + centre) ** 2) / wider / 2))
    log_odds = (shift / error) ** 2 / 2 + np.log((density / np.sqrt(wider)).sum(axis=0) * error / 2 + 1e-300)
    enough = (count[0] >= LEAST_RIVAL_READS) & (count[1] >= LEAST_READS)
    return np.where(enough, log_odds, -np.inf)


def _trend_evidence(signal: Signal, least: float, horizon: float, inflation: float) -> float:
    """Return the log Bayes factor for a straight line through the reads against a level one."""
    weight, total = signal.precision, signal.precision.sum()
    place, values = (v - weight @ v / total for v in (np.arange(len(weight)) / horizon, signal.tamed))
    leverage = weight @ place**2
    slope = weight @ (place * values) / leverage
    error = np.sqrt(np.sum((weight * (values - slope * place)) ** 2) / total / leverage * inflation + 1e-12)
    slope = _as_if_normal(slope, error, np.maximum(total**2 / (weight @ weight) - 2, 1))
    return float(np.logaddexp(*_normal_evidence(slope, error, 0, TREND_SPEEDS * least)) - np.log(2))


def _as_if_normal(estimate: Floats, error: Floats, freedom: Floats) -> Floats:
    """Shrink an estimate to allow for a standard error that was itself estimated."""
    return np.asarray(error * np.sqrt(freedom * np.log1p((estimate / error) ** 2 / freedom)))


def _normal_evidence(estimate: Floats, error: Floats, centre: float, spread: float | Floats) -> Floats:
    """Return the log Bayes factor for an effect drawn from N(centre, spread²) against none."""
    variance, wider = error**2, error**2 + spread**2
    return np.asarray((estimate**2 / variance - (estimate - centre) ** 2 / wider - np.log(wider / variance)) / 2)


def _best(log_terms: Floats, onsets: Ints) -> Scan:
    """Sum onsets × alternatives, and pick the likeliest alternative with its median onset."""
    if not log_terms.size or (top := log_terms.max()) == -np.inf:
        return NOTHING
    terms = np.exp(log_terms - top)
    alternative = int(terms.sum(axis=0).argmax())
    mass = terms[:, alternative].cumsum()
    return Scan(float(top + np.log(terms.sum())), int(onsets[np.searchsorted(mass, mass[-1] / 2)]), group=alternative)
