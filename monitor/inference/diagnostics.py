"""Convergence checks on draws laid out as chains × draws × parameters.

ESS and R-hat are the rank-normalised, split-chain ones of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
A parameter that never moves gets NaN.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from monitor._util.arrays import Floats


def bulk_ess(draws: Floats) -> Floats:
    """Return each parameter's bulk effective sample size."""
    return _ess(_normal_scores(_halves(draws)))


def rhat(draws: Floats) -> Floats:
    """Return each parameter's R-hat: the larger of those for its centre and for its spread."""
    halves = _halves(draws)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return np.maximum(_rhat(_normal_scores(halves)), _rhat(_normal_scores(folded)))


def geweke_z(draws: Floats) -> Floats:
    """Return the gap between the means of the chains' first and second halves, in standard errors."""
    first, second = np.split(_halves(draws), 2, axis=1)
    variance = sum(half.var(axis=(1, 2), ddof=1) / _ess(half) for half in (first, second))
    z: Floats = (first.mean(axis=(1, 2)) - second.mean(axis=(1, 2))) / np.sqrt(variance)
    return z


def _halves(draws: Floats) -> Floats:
    """Return parameters × (first halves, then second halves) × draws."""
    half = draws.shape[1] // 2
    return np.ascontiguousarray(np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1))


@lru_cache(maxsize=16)
def _score_table(size: int) -> Floats:
    """Return the normal scores of the ranks 1, 1.5, 2, ..., size."""
    shares = (np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())))


def _normal_scores(chains: Floats) -> Floats:
    flat = chains.reshape(len(chains), chains.shape[1] * chains.shape[2])
    size = flat.shape[1]
    order = (flat.argsort(axis=1) + size * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order]
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    is_new[::size] = True
    starts = np.flatnonzero(is_new)
    ties = np.diff(starts, append=len(ordered))
    scores = np.empty(len(ordered))
    scores[order] = _score_table(size)[2 * (starts % size) + ties - 1].repeat(ties)
    return scores.reshape(chains.shape)


def _rhat(chains: Floats) -> Floats:
    length = chains.shape[2]
    within, between = chains.var(axis=2, ddof=1).mean(axis=1), chains.mean(axis=2).var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        result: Floats = np.sqrt((length - 1) / length + between / within)
    return result


def _ess(chains: Floats) -> Floats:
    """Sum the autocorrelations in pairs while they are positive and falling (Geyer's initial monotone sequence)."""
    _, count, length = chains.shape
    means = chains.mean(axis=2)
    spectrum = np.fft.rfft(chains - means[..., None], 2 * length)
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1))[:, :length] / length
    variance = covariance[:, :1] + (means.var(axis=1, ddof=1, keepdims=True) if count > 1 else 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    correlation[:, 0] = 1
    end = max(2, (length - 1) // 2 * 2)
    even, pairs = correlation[:, :end:2], correlation[:, :end:2] + correlation[:, 1:end:2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    next_even = even[np.arange(len(even)), kept.sum(axis=1)]
    time = 2 * np.where(kept, np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1) - 1 + next_even.clip(min=0)
    ess = count * length / np.maximum(time, 1 / np.log10(count * length))
    return np.where(np.ptp(chains, axis=(1, 2)) > 0, ess, np.nan)
