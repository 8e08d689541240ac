"""Refits raters, each given the rest of the pool, at a cost that does not depend on the size of the store.

A rater's newest reads enter the density exactly. Older ones enter through their quadratic expansion at the mode, which
is accurate because they are then many, and which the next refit can start from. Newton's method finds that mode, and
its curvature whitens the density, so BlackJAX needs no warm-up. All of this is one compiled function of fixed shapes,
which XLA runs on another core while the caller carries on.
"""

from collections.abc import Sequence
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
from monitor.inference.traces import kept_jit
from monitor.live_fit.protocol import OwnReads, PoolFit, Tracker

MOST_READS = 2048
"""A batch holds no more, so a rater who is fitted afresh is fitted on their newest so many reads."""
EXACT_READS = 16
NEWTON_STEPS = 60
CHAINS, DRAWS, DISCARDED = 4, 44, 2
ATTEMPTS = ((2, 1.8), (4, 1.8), (16, 4.7), (32, 7.9), (48, 7.9), *[(96, 7.9)] * 5)
"""Steps, and the trajectory's length: near an odd number of quarter turns, and longer for a skewed posterior."""
LEAST_ESS, MOST_RHAT = 100, 1.1


class Quadratic(NamedTuple):
    """value + slope·u − u·curvature·u / 2, in the step u from `point`."""

    point: Any
    value: Any
    slope: Any
    curvature: Any

    @classmethod
    def flat(cls, point: Floats) -> "Quadratic":
        return cls(point, np.zeros(()), np.zeros(len(point)), np.zeros((len(point), len(point))))

    def about(self, point: Any) -> "Quadratic":
        step = point - self.point
        slope = self.slope - self.curvature @ step
        return Quadratic(point, self.value + step @ (self.slope + slope) / 2, slope, self.curvature)

    def plus(self, other: "Quadratic") -> "Quadratic":
        """Both must be about the same point."""
        return Quadratic(self.point, *(mine + theirs for mine, theirs in zip(self[1:], other[1:], strict=True)))


@dataclass(frozen=True)
class RaterPosterior:
    older: Quadratic
    """The log likelihood of all but the `EXACT_READS` newest reads, about the mode."""
    draws: Floats
    """Draws × parameters."""
    min_ess: float
    problem: str | None
    """Why the draws cannot be trusted."""

    @property
    def mode(self) -> Floats:
        return np.asarray(self.older.point, float)


class RaterBatch:
    """Some raters' reads, as one model needs them."""

    def __init__(self, tracker: Tracker, fit: PoolFit, own: OwnReads) -> None:
        constants, reads = tracker.rater_data(fit, own)
        self.tracker, self.rater = tracker, own.comparisons.own.rater
        with jax.enable_x64(False):
            self.data = jax.device_put(((fit.prior_mean, fit.prior_sd), constants, jax.tree.map(_padded, reads)))


class RaterProblem:
    """One rater's posterior under one model. The work starts at once, and `posteriors` waits for it."""

    def __init__(self, batch: RaterBatch, rater: int, earlier: Quadratic, seed: int, exact: bool = True) -> None:
        """`earlier` stands for the reads that the batch lacks, and the search starts at its point.

        Unless `exact`, the draws are from the normal approximation.
        """
        self.exact, self._random = exact, np.random.default_rng(seed)
        self._shape = CHAINS, DRAWS, len(earlier.point)
        span = np.flatnonzero(batch.rater == rater)[[0, -1]]
        self._given = batch.tracker, batch.data, span, earlier
        self._outcome = self._attempt(self._random.standard_normal(self._shape[::2]), *ATTEMPTS[0])

    def wait(self) -> Floats:
        """Return the latest attempt's draws, as chains × draws × parameters."""
        self._older, self._root, self._chains = self._outcome = jax.tree.map(np.asarray, self._outcome)
        whitened = self._chains.draws[:, DISCARDED:]
        if not self.exact:  # mirrored pairs, so that their mean is the mode
            half = self._random.standard_normal(whitened[::2].shape)
            whitened = np.concatenate([half, -half])
        return np.asarray(self._older.point + whitened @ self._root.T, float)

    def finish(self, draws: Floats, sizes: Floats, reductions: Floats) -> RaterPosterior:
        """Draw again until every parameter passes its diagnostics, or the attempts run out."""
        problem = _problem(sizes, reductions, self._chains) if self.exact else None
        for attempt in ATTEMPTS[1:]:
            if problem is None:
                break
            is_healthy = not self._chains.divergent.any() and self._chains.acceptance.mean(axis=1).min() > 0.5
            self._outcome = self._attempt(self._chains.draws[:, -1], *attempt)
            draws = np.concatenate([draws, self.wait()], axis=1) if is_healthy else self.wait()
            sizes, reductions = bulk_ess_and_rhat(draws)
            problem = _problem(sizes, reductions, self._chains)
        return RaterPosterior(
            self._older, draws.reshape(-1, draws.shape[2]), float(np.nan_to_num(sizes).min()), problem
        )

    def _attempt(self, positions: Floats, steps: int, length: float) -> tuple[Quadratic, Array, Chains]:
        noise = Noise(self._random.standard_normal(self._shape), *self._random.random((2, CHAINS, DRAWS)))
        with jax.enable_x64(False):
            return _refit(*self._given, noise, positions, length / steps, steps * self.exact)


def posteriors(problems: Sequence[RaterProblem]) -> list[RaterPosterior]:
    """Wait for the problems, and check all their draws in one go."""
    draws = [problem.wait() for problem in problems]
    checks = np.full((2, sum(each.shape[2] for each in draws)), np.nan)
    if (exact := np.repeat([problem.exact for problem in problems], [each.shape[2] for each in draws])).any():
        checks[:, exact] = bulk_ess_and_rhat(np.concatenate(draws, axis=2)[..., exact])
    each_ones = np.split(checks, np.cumsum([each.shape[2] for each in draws])[:-1], axis=1)
    return [problem.finish(its, *check) for problem, its, check in zip(problems, draws, each_ones, strict=True)]


def _problem(sizes: Floats, reductions: Floats, chains: Chains) -> str | None:
    if divergences := int(chains.divergent.sum()):
        return f"{divergences} divergent transitions"
    if not sizes.min() >= LEAST_ESS:
        return f"an effective sample size of only {np.nan_to_num(sizes).min():.0f}"
    return None if reductions.max() <= MOST_RHAT else f"an R-hat of {reductions.max():.2f}"


def _padded(rows: Any) -> Any:
    padded = np.zeros((*rows.shape[:-1], MOST_READS), np.float32 if rows.dtype == float else rows.dtype)
    padded[..., : rows.shape[-1]] = rows
    return padded


@kept_jit(1, FOR_SMALL_ARRAYS)
def _refit(
    tracker: Tracker,
    data: Any,
    span: Any,
    earlier: Quadratic,
    noise: Noise,
    positions: Any,
    step_size: Any,
    steps: Any,
) -> tuple[Quadratic, Array, Chains]:
    """Return the older reads' expansion at the mode, a root of the covariance there, and whitened draws.

    The rater's reads are those from `span[0]` to `span[1]` in the batch's `data`.
    """
    (prior_mean, prior_sd), constants, reads = data
    prior = Quadratic(prior_mean, 0.0, jnp.zeros_like(prior_mean), jnp.diag(prior_sd**-2))

    def chunk(number: Any) -> tuple[Any, Array]:
        index = span[1] - number * EXACT_READS - jnp.arange(EXACT_READS)
        return jax.tree.map(lambda rows: rows[..., index.clip(min=span[0])], reads), index >= span[0]

    @jax.jit  # so that it is traced once
    def log_likelihood(position: Array, reads: Any, present: Array) -> Array:
        return jnp.where(present, tracker.log_likelihood(position, constants, reads), 0).sum()

    def expand(point: Array) -> Any:
        chunks = (span[1] - span[0]) // EXACT_READS + 1

        def add_chunk(index: Array, sums: tuple[Quadratic, Quadratic]) -> tuple[Quadratic, Quadratic]:
            its = chunk(chunks - 1 - index)
            (value, slope), bend = jax.linearize(lambda at: jax.value_and_grad(log_likelihood)(at, *its), point)
            return sums[0].plus(Quadratic(point, value, slope, -jax.vmap(bend)(jnp.eye(len(point)))[1])), sums[0]

        return jax.lax.fori_loop(0, chunks, add_chunk, (earlier.about(point),) * 2)

    older, root = _find_mode(expand, prior, earlier.point)
    rest, newest = older.plus(prior.about(older.point)), chunk(0)
    slope, curvature = rest.slope @ root, root.T @ rest.curvature @ root

    def log_density(whitened: Array) -> Any:
        return log_likelihood(older.point + root @ whitened, *newest) + whitened @ (slope - curvature @ whitened / 2)

    none = Chains(noise.momentum, noise.slice, noise.slice < 0)
    chains = jax.lax.cond(steps > 0, lambda: run_chains(log_density, noise, positions, step_size, steps), lambda: none)
    return older, root, chains


def _find_mode(expand: Any, prior: Quadratic, start: Array) -> tuple[Quadratic, Array]:
    """Take Newton steps, halving any that overshoots, until the mode is a fraction of an SD away.

    `expand` gives the expansions of all the reads, and of the older ones. Return the latter, and the covariance's root.
    """
    sd = jnp.diag(prior.curvature) ** -0.5

    def advance(search: _Search) -> _Search:
        point = search.older.point + search.length * search.step
        every, older = expand(point)
        total = every.plus(prior.about(point))
        values, vectors = jnp.linalg.eigh(total.curvature * jnp.outer(sd, sd))
        root = sd[:, None] * vectors / jnp.sqrt(jnp.maximum(jnp.abs(values), 0.5))
        step = root @ (total.slope @ root)
        length = 1 / jnp.maximum(1, jnp.abs(step / sd).max() / 2)
        better = _Search(older, total.value, root, step, length, total.slope @ step < 0.25 * len(sd), search.tries + 1)
        shorter = search._replace(length=search.length / 2, tries=search.tries + 1)
        has_risen = (total.value > search.value) & jnp.isfinite(step).all()
        return jax.tree.map(partial(jnp.where, has_risen), better, shorter)  # type: ignore[no-any-return]

    nothing = jax.tree.map(jnp.zeros_like, prior)._replace(point=start)
    first = _Search(nothing, -np.inf, jnp.diag(sd), nothing.slope, 1.0, False, 0)
    found = jax.lax.while_loop(lambda s: ~s.is_near & (s.tries < NEWTON_STEPS) & (s.length > 1e-3), advance, first)

    # Away from their own mode, the older reads may curve the wrong way; the density must still fall off.
    values, vectors = jnp.linalg.eigh(found.older.curvature)
    older = found.older._replace(curvature=(vectors * values.clip(min=0)) @ vectors.T)
    return older.about(older.point + found.is_near * found.step)._replace(value=jnp.zeros(())), found.root


class _Search(NamedTuple):
    older: Quadratic
    value: Any
    """The log posterior at the best point so far, which is that of `older`."""
    root: Any
    step: Any
    length: Any
    is_near: Any
    tries: Any
