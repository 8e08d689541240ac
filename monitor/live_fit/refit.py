"""Refits raters, each given the rest of the pool, at a cost that does not depend on the size of the store.

A rater's newest reads enter the density exactly. Older ones enter through their quadratic expansion at the mode, which
is accurate because they are then many, and which the next refit can start from. Newton's method finds that mode, and
its curvature whitens the density, so BlackJAX needs no warm-up. All of this is one compiled function of fixed shapes,
which takes several raters in turn, so that a thread can run it without holding up the interpreter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from monitor._util.arrays import Floats
from monitor.inference.compiled import FOR_SMALL_ARRAYS, ON_ONE_CORE
from monitor.inference.density import in_single_precision
from monitor.inference.diagnostics import bulk_ess_and_rhat
from monitor.inference.hmc import Chains, Noise, run_chains
from monitor.inference.traces import kept_jit
from monitor.live_fit.protocol import OwnReads, PoolFit, Tracker

MOST_READS = 2048
"""A batch holds no more, so a rater who is fitted afresh is fitted on their newest so many reads."""
RATERS_A_CALL = 16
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


class RaterProblem:
    """One rater's posterior under one model, as it stands after the latest attempt."""

    older: Quadratic
    draws: Floats
    """Chains × draws × parameters."""
    chains: Chains

    def __init__(self, rater: int, earlier: Quadratic, seed: int) -> None:
        """`earlier` stands for the reads that the batch lacks, and the search starts at its point."""
        self.rater, self.earlier, self._random = rater, earlier, np.random.default_rng(seed)
        self._shape = CHAINS, DRAWS, len(earlier.point)
        self._positions = self._random.standard_normal(self._shape[::2])
        self._kept: list[Floats] = []

    def randomness(self) -> tuple[Noise, Floats]:
        """Return the next attempt's random numbers, and where its chains start."""
        noise = Noise(self._random.standard_normal(self._shape), *self._random.random((2, CHAINS, DRAWS)))
        return noise, self._positions

    def take(self, older: Quadratic, root: Floats, chains: Chains, exact: bool) -> None:
        """Add an attempt's draws to those of the healthy attempts just before it."""
        whitened = np.asarray(chains.draws)[:, DISCARDED:]
        if not exact:  # mirrored pairs, so that their mean is the mode
            half = self._random.standard_normal(whitened[::2].shape)
            whitened = np.concatenate([half, -half])
        self.older, self.chains, self._positions = older, chains, np.asarray(chains.draws)[:, -1]
        self.draws = np.concatenate([*self._kept, older.point + whitened @ root.T], axis=1, dtype=float)
        is_healthy = not chains.divergent.any() and chains.acceptance.mean(axis=1).min() > 0.5
        self._kept = [self.draws] * bool(is_healthy)


def posteriors(
    tracker: Tracker, fit: PoolFit, own: OwnReads, problems: Sequence[RaterProblem], exact: bool = True
) -> list[RaterPosterior]:
    """Draw for each rater until every parameter passes its diagnostics, or the attempts run out.

    Unless `exact`, the draws are from the normal approximation.
    """
    constants, reads = tracker.rater_data(fit, own)
    data = (fit.prior_mean, fit.prior_sd), constants, jax.tree.map(_padded, reads)
    found: dict[RaterProblem, RaterPosterior] = {}
    failing = list(problems)
    for steps, length in ATTEMPTS:
        for start in range(0, len(failing), RATERS_A_CALL):
            together = failing[start : start + RATERS_A_CALL]
            spans = [np.flatnonzero(own.comparisons.own.rater == each.rater)[[0, -1]] for each in together]
            given = [(span, each.earlier, *each.randomness()) for span, each in zip(spans, together, strict=True)]
            with jax.enable_x64(False):
                outcome = _refit(tracker, data, _stacked(given), len(together), length / steps, steps * exact)
            older, roots, chains = jax.tree.map(np.asarray, outcome)
            for index, each in enumerate(together):
                its_older = Quadratic(*(np.array(every[index]) for every in older))
                each.take(its_older, roots[index], Chains(*(every[index] for every in chains)), exact)
        found |= dict(_checked(failing, exact))
        failing = [each for each in failing if found[each].problem]
    return [found[each] for each in problems]


def _checked(problems: Sequence[RaterProblem], exact: bool) -> Iterator[tuple[RaterProblem, RaterPosterior]]:
    """Draws of one length are checked in one go."""
    for length in {each.draws.shape[1] for each in problems}:
        alike = [each for each in problems if each.draws.shape[1] == length]
        draws = np.concatenate([each.draws for each in alike], axis=2)
        checks = np.array(bulk_ess_and_rhat(draws)) if exact else np.zeros((2, draws.shape[2]))
        for each, (sizes, reductions) in zip(alike, np.split(checks, len(alike), axis=1), strict=True):
            least, problem = float(np.nan_to_num(sizes).min()), _problem(sizes, reductions, each.chains)
            yield each, RaterPosterior(each.older, np.concatenate(each.draws), least, problem if exact else None)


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


def _stacked(trees: Sequence[Any]) -> Any:
    """Give each leaf a first axis of `RATERS_A_CALL`, by repeating the first tree."""

    def stack(*leaves: Any) -> Any:
        return in_single_precision(np.array([*leaves, *leaves[:1] * (RATERS_A_CALL - len(leaves))]))

    return jax.tree.map(stack, *trees)


@kept_jit(1, FOR_SMALL_ARRAYS | ON_ONE_CORE)
def _refit(tracker: Tracker, data: Any, raters: Any, count: Any, step_size: Any, steps: Any) -> Any:
    """Refit the first `count` of the `raters` in turn. On a CPU, that is as quick as all at once."""

    def advance(index: Array, outcomes: Any) -> Any:
        span, earlier, noise, positions = jax.tree.map(lambda every: every[index], raters)
        outcome = _refit_one(tracker, data, span, earlier, noise, positions, step_size, steps)
        return jax.tree.map(lambda every, its: every.at[index].set(its), outcomes, outcome)

    _, earlier, noise, _ = raters
    return jax.lax.fori_loop(0, count, advance, (earlier, earlier.curvature, _no_chains(noise)))


def _no_chains(noise: Noise) -> Chains:
    return Chains(noise.momentum, noise.slice, noise.slice < 0)


def _refit_one(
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

    chains = jax.lax.cond(
        steps > 0, lambda: run_chains(log_density, noise, positions, step_size, steps), lambda: _no_chains(noise)
    )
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
