"""Convergence checks on draws laid out as chains × draws × parameters.

ESS and R-hat are the rank-normalised, split-chain ones of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and
BlackJAX computes the ESS. R-hat is one line of NumPy, which needs no compile for each new number of parameters.
A parameter that never moves gets an ESS of 0 and an R-hat of NaN.
"""

from typing import Any

import numpy as np
from blackjax.diagnostics import effective_sample_size
from jax import Array
from scipy.special import ndtri

from monitor._util.arrays import Bools, Floats
from monitor.inference.compiled import FOR_SMALL_ARRAYS
from monitor.inference.traces import kept_jit

PARAMETERS_A_CALL = 32
"""A fixed number, so that BlackJAX's code is compiled once for each length of chain."""


def bulk_ess(draws: Floats) -> Floats:
    """Return each parameter's bulk effective sample size."""
    return _ess(_normal_scores(_halves(draws)))


def tail_ess(draws: Floats) -> Floats:
    """Return the smaller of the effective sample sizes for each parameter's 5% and 95% quantiles."""
    halves = _halves(draws)
    lower, upper = quantiles(halves.reshape(len(halves), -1), [0.05, 0.95])[..., None, None]
    return np.minimum(_ess(halves <= lower), _ess(halves >= upper))


def rhat(draws: Floats) -> Floats:
    """Return each parameter's R-hat: the larger of those for its centre and for its spread."""
    return bulk_ess_and_rhat(draws)[1]


def bulk_ess_and_rhat(draws: Floats) -> tuple[Floats, Floats]:
    """Return both, from one ranking of the draws."""
    halves = _halves(draws)
    folded = np.abs(halves - quantiles(halves.reshape(len(halves), -1), [0.5])[0, :, None, None])
    scores = _normal_scores(np.concatenate([halves, folded]))
    return _ess(scores[: len(halves)]), _scale_reduction(scores).reshape(2, -1).max(axis=0)


def geweke_z(draws: Floats) -> Floats:
    """Return the gap between the means of the chains' first and second halves, in standard errors."""
    halves = _halves(draws)
    by_half = halves.reshape(len(halves), 2, -1)
    means = by_half.mean(axis=2)
    centred = (by_half - means[..., None]).reshape(halves.shape)  # or the gap would widen its own standard error
    with np.errstate(invalid="ignore", divide="ignore"):
        z: Floats = (means[:, 0] - means[:, 1]) * np.sqrt(_ess(centred)) / (2 * centred.std(axis=(1, 2)))
    return z


def quantiles(values: Floats, shares: list[float]) -> Floats:
    """Return `np.quantile` along the last axis, in a third of the time: NumPy sorts sooner than it selects."""
    ordered, place = np.sort(values), np.multiply(shares, values.shape[-1] - 1)
    below, above = ordered[..., np.floor(place).astype(int)], ordered[..., np.ceil(place).astype(int)]
    between: Floats = below + (above - below) * (place % 1)
    return np.moveaxis(between, -1, 0)


def ranks(values: Floats) -> Floats:
    """Return ranks along the last axis, from 1 for the lowest. Equal values share their mean rank.

    This is ours because importing `scipy.stats`, or sorting in XLA, adds over a tenth to a small fit's time.
    """
    size = values.shape[-1]
    order = (values.reshape(-1, size).argsort() + np.arange(0, values.size, size)[:, None]).ravel()
    ordered, is_new = values.take(order), np.ones(values.size, bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    is_new[::size] = True
    starts = np.flatnonzero(is_new)
    ties = np.diff(starts, append=values.size)
    result = np.empty(values.size)
    result[order] = (starts % size + (ties + 1) / 2).repeat(ties)
    return result.reshape(values.shape)


def _halves(draws: Floats) -> Floats:
    """Return parameters × (first halves, then second halves) × draws."""
    half = draws.shape[1] // 2
    return np.ascontiguousarray(np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1))


def _normal_scores(chains: Floats) -> Floats:
    """Return Φ⁻¹((rank − 3/8) / (draws + 1/4)), with each parameter ranked over all its chains."""
    size = chains.shape[1] * chains.shape[2]
    by_doubled_rank = ndtri((np.arange(2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    scores: Floats = by_doubled_rank.take((2 * ranks(chains.reshape(-1, size))).astype(int))
    return scores.reshape(chains.shape)


def _scale_reduction(chains: Floats) -> Floats:
    """Return √((n − 1) / n + B / W), for chains of n draws whose means have variance B, and whose own variance is W."""
    size = chains.shape[2]
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio = chains.mean(axis=2).var(axis=1, ddof=1) / chains.var(axis=2, ddof=1).mean(axis=1)
    reduction: Floats = np.sqrt((size - 1) / size + ratio)
    return reduction


def _ess(chains: Floats | Bools) -> Floats:
    padded = np.zeros((-(-len(chains) // PARAMETERS_A_CALL), PARAMETERS_A_CALL, *chains.shape[1:]))
    padded.reshape(-1, *chains.shape[1:])[: len(chains)] = chains
    return np.concatenate([_by_blackjax(part) for part in padded])[: len(chains)]


@kept_jit(0, FOR_SMALL_ARRAYS)
def _by_blackjax(chains: Array) -> Any:
    return effective_sample_size(chains, 1, 2)
