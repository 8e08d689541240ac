"""Refits one rater, given the rest of the pool, at a cost that does not depend on the size of the store.

The newest reads enter the density exactly. Older ones enter through their quadratic expansion at the mode, which is
accurate because they are then many. Newton's method finds that mode from the rater's last one, and its curvature
whitens the density, so BlackJAX needs no warm-up. Every array has a fixed shape, so nothing is compiled twice.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from monitor._util.arrays import Floats
from monitor.inference.compiled import FOR_SMALL_ARRAYS
from monitor.inference.diagnostics import bulk_ess_and_rhat
from monitor.inference.hmc import Chains, Noise, run_chains
from monitor.live_fit.protocol import OwnReads, PoolFit, Tracker

MOST_READS = 2048
"""A rater is fitted on no more than their newest so many reads."""
EXACT_READS = 32
CHUNKS_A_CALL = 8
NEWTON_STEPS = 40
CHAINS, DRAWS, DISCARDED = 4, 44, 2
ATTEMPTS = ((2, 1.8), (4, 1.8), (16, 4.7), (32, 7.9), (48, 7.9), *[(96, 7.9)] * 5)
"""Steps, and the trajectory's length: near an odd number of quarter turns, and longer for a skewed posterior."""
LEAST_ESS, MOST_RHAT = 100, 1.1


@dataclass(frozen=True)
class RaterPosterior:
    mode: Floats
    draws: Floats
    """Draws × parameters."""
    min_ess: float
    problem: str | None
    """Why the draws cannot be trusted."""


class _Quadratic(NamedTuple):
    """value + slope·u − u·curvature·u / 2, in the step u from the point of expansion."""

    value: Any
    slope: Any
    curvature: Any


class RaterProblem:
    """One rater's posterior under one model, with its mode and the normal approximation there."""

    def __init__(self, tracker: Tracker, fit: PoolFit, own: OwnReads) -> None:
        self._tracker, self._fit = tracker, fit
        self._constants, reads = tracker.rater_data(fit, own)
        count = len(own.comparisons)
        calls = -(-count // (EXACT_READS * CHUNKS_A_CALL))
        newest_first = count - 1 - np.arange(calls * CHUNKS_A_CALL * EXACT_READS).reshape(calls, CHUNKS_A_CALL, -1)
        self._batches = [
            (jax.tree.map(lambda rows, index=index: rows.take(index.clip(min=0), axis=-1), reads), index >= 0)
            for index in newest_first
        ]
        self._find_mode(own.start)

    def normal_draws(self, count: int, seed: int) -> Floats:
        """Return draws from the normal approximation, in mirrored pairs so that their mean is the mode."""
        half = np.random.default_rng(seed).standard_normal((count // 2, len(self.mode))) @ self._root.T
        return np.concatenate([self.mode + half, self.mode - half])

    def sample(self, seed: int) -> RaterPosterior:
        """Draw with BlackJAX until every parameter passes its diagnostics, or the attempts run out."""
        random = np.random.default_rng(seed)
        offset = self.mode - self._point
        slope = (self._rest.slope - self._rest.curvature @ offset) @ self._root
        rest = _Quadratic(0.0, slope, self._root.T @ self._rest.curvature @ self._root)
        newest = jax.tree.map(lambda chunks: chunks[..., 0, :], self._batches[0])
        positions = random.standard_normal((CHAINS, len(self.mode)))
        draws, healthy = np.zeros((CHAINS, 0, len(self.mode))), False  # a healthy attempt's draws are kept
        for steps, length in ATTEMPTS:
            noise = Noise(random.standard_normal((CHAINS, DRAWS, len(self.mode))), *random.random((2, CHAINS, DRAWS)))
            arguments = noise, positions, length / steps, steps, self.mode, self._root, rest, self._constants, newest
            chains = jax.device_get(_sample(self._tracker, *arguments))
            positions = chains.draws[:, -1]
            latest = self.mode + chains.draws[:, DISCARDED:] @ self._root.T
            draws = np.concatenate([draws, latest], axis=1) if healthy else latest
            ess, problem = _diagnose(draws, int(chains.divergent.sum()))
            if problem is None:
                break
            healthy = not chains.divergent.any() and chains.acceptance.mean(axis=1).min() > 0.5
        return RaterPosterior(self.mode, draws.reshape(-1, len(self.mode)), ess, problem)

    def _find_mode(self, point: Floats) -> None:
        """Take Newton steps, halving any that overshoots, until the mode is a fraction of an SD away."""
        total, rest = self._expand(point)
        for _ in range(NEWTON_STEPS):
            values, vectors = np.linalg.eigh(total.curvature * np.outer(self._fit.prior_sd, self._fit.prior_sd))
            root = self._fit.prior_sd[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 0.5))
            step = root @ (total.slope @ root)
            self._point, self._rest, self._root, self.mode = point, rest, root, point + step
            if total.slope @ step < 0.25 * len(point):
                return
            for length in 0.5 ** np.arange(8) / max(1, np.abs(step / self._fit.prior_sd).max() / 2):
                further, rest = self._expand(point + length * step)
                if further.value > total.value:
                    break
            else:
                break
            point, total = point + length * step, further
        self.mode = self._point

    def _expand(self, point: Floats) -> tuple[_Quadratic, _Quadratic]:
        """Return the expansion of the log posterior, and that of all of it but the newest reads."""
        batches = [_expand(self._tracker, point, self._constants, *batch) for batch in self._batches]
        chunks = _Quadratic(*map(np.concatenate, zip(*jax.device_get(batches), strict=True)))
        if not all(np.isfinite(part).all() for part in chunks):
            chunks = _Quadratic(np.array([-np.inf]), np.zeros_like(chunks.slope), np.zeros_like(chunks.curvature))
        precision, distance = self._fit.prior_sd**-2, point - self._fit.prior_mean
        prior = _Quadratic(-precision @ distance**2 / 2, -precision * distance, np.diag(precision))
        total = _Quadratic(*(own + parts.sum(axis=0) for own, parts in zip(prior, chunks, strict=True)))

        # Away from their own mode, the older reads may curve the wrong way; the density must still fall off.
        values, vectors = np.linalg.eigh(chunks.curvature[1:].sum(axis=0))
        curvature = prior.curvature + (vectors * values.clip(min=0)) @ vectors.T
        return total, _Quadratic(0.0, total.slope - chunks.slope[0], curvature)


def _diagnose(draws: Floats, divergences: int) -> tuple[float, str | None]:
    sizes, reductions = bulk_ess_and_rhat(draws)
    ess, worst = float(np.nan_to_num(sizes).min()), float(reductions.max())
    if divergences:
        return ess, f"{divergences} divergent transitions"
    if ess < LEAST_ESS:
        return ess, f"an effective sample size of only {ess:.0f}"
    return ess, None if worst <= MOST_RHAT else f"an R-hat of {worst:.2f}"


def _log_likelihood(tracker: Tracker, position: Array, constants: Any, reads: Any, present: Array) -> Array:
    return jnp.where(present, tracker.log_likelihood(position, constants, reads), 0).sum()


@jax.enable_x64(False)
@partial(jax.jit, static_argnums=0, compiler_options=FOR_SMALL_ARRAYS)
def _expand(tracker: Tracker, point: Array, constants: Any, reads: Any, present: Array) -> _Quadratic:
    def one_chunk(reads: Any, present: Array) -> _Quadratic:
        def slope(position: Array) -> tuple[Array, tuple[Array, Array]]:
            value, gradient = jax.value_and_grad(_log_likelihood, 1)(tracker, position, constants, reads, present)
            return gradient, (value, gradient)

        hessian, (value, gradient) = jax.jacfwd(slope, has_aux=True)(point)
        return _Quadratic(value, gradient, -hessian)

    return jax.vmap(one_chunk, -2)(reads, present)


@jax.enable_x64(False)
@partial(jax.jit, static_argnums=0, compiler_options=FOR_SMALL_ARRAYS)
def _sample(
    tracker: Tracker,
    noise: Noise,
    positions: Array,
    step_size: Array,
    steps: Array,
    mode: Array,
    root: Array,
    rest: _Quadratic,
    constants: Any,
    newest: tuple[Any, Array],
) -> Chains:
    def log_density(whitened: Array) -> Array:
        exact = _log_likelihood(tracker, mode + root @ whitened, constants, *newest)
        return exact + jnp.vdot(whitened, rest.slope - rest.curvature @ whitened / 2)

    return run_chains(log_density, noise, positions, step_size, steps)
