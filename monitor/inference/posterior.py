"""Takes a model's target from its start to its mode and its draws."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax import Array

from monitor._util.arrays import Floats, Ints
from monitor.errors import ModelError
from monitor.inference.density import Density, LogDensity, PositionLayout
from monitor.inference.fold import Fold
from monitor.inference.metric import Metric, curvature_metric
from monitor.inference.mode import Mode, climb
from monitor.inference.sampler import BATCH, CHAINS, Sampler
from monitor.inference.target import Position, Target

POSTERIOR, WITHOUT_JACOBIAN, LIKELIHOOD = np.array([[1.0, 1, 1], [1, 1, 0], [1, 0, 0]])
"""Weights of the log likelihood, the log prior and the log Jacobian."""
MOST_REFINEMENTS = 3
EXACT_ENOUGH = 0.02
"""A finer target is slower, and is used only if it changes the log density at the mode by more than this."""
LEAST_VALLEY = 2.0
"""Two modes are separate if the log density midway between them is this much below both."""
LEAST_MASS = 0.01
"""Beside the heaviest mode's, by the normal approximation. The chains are not helped to reach a lighter mode."""
MOST_RESTARTS = 3
FEW_DIVERGENT, MANY_DIVERGENT = 0.002, 0.01
"""The shares of draws that call for a long warm-up, and after that for shorter steps."""


class _WeightedTerms(NamedTuple):
    """The likelihood, prior and Jacobian in one function, so that every sum of them shares one compilation."""

    terms: tuple[Callable[[Position, Any], Array] | None, ...]

    def __call__(self, position: Position, data: tuple[Array, Any]) -> Any:
        return sum(data[0][number] * term(position, data[1]) for number, term in enumerate(self.terms) if term)


class ModelPosterior:
    """Finds the mode when it is made. `sample` then adds draws."""

    def __init__(self, target: Target, seed: np.random.SeedSequence) -> None:
        self.layout = PositionLayout.of(target.start)
        self._scale = self.layout.flatten({name: (target.scale or {}).get(name, 1.0) for name in target.start})
        self._threads = ThreadPoolExecutor(min(CHAINS, os.cpu_count() or 1), "chain")
        self._use(target)
        position = self.layout.flatten(target.start)
        value, slope = self._density(POSTERIOR)(position)
        if not np.isfinite(value + slope.sum()):
            raise ModelError("The model's log density, or its gradient, is not finite at the model's starting values.")
        self._metrics = self._at_each_mode(self._refined(self._climb(POSTERIOR, position)))
        self._fold = Fold.of(self._metrics, self._scale) if self._metrics[1:] else None
        modes = (self._climb(WITHOUT_JACOBIAN, metric.centre, metric) for metric in self._metrics)
        self.mode, self.converged, _ = max(modes, key=lambda mode: mode.log_density)
        self.rng = np.random.default_rng(seed)
        self.draws: Floats = np.zeros((CHAINS, 0, len(self.mode)))
        self.divergences = self._restarts = 0
        self._log_densities: list[Floats] = []
        self._sampler: Sampler | None = None

    def sample(self, draws: int, progress: Callable[[float], None] = lambda share: None) -> None:
        """Draw until there are `draws` in all, rounded up to whole batches."""
        sampler = self._sampler = self._sampler or self._warm_sampler()
        batches = []
        for done in range(self.count, draws, CHAINS * BATCH):
            progress(done / draws)
            batch = sampler.draw()
            batches.append((batch.positions, batch.log_density))
            self.divergences += int(batch.divergent.sum())
        # This waits until the end, because after a matrix product BLAS keeps the cores busy and slows the chains.
        found = [self._unfolded(sampler.metric.centre + sampler.metric.push(z), values) for z, values in batches]
        self.draws = np.concatenate([self.draws, *(positions for positions, _ in found)], axis=1)
        self._log_densities += [values for _, values in found]

    def start_again_if_poor(self, *, mixes_slowly: bool) -> bool:
        """If the draws are poor, throw them away and go on with more care. Return whether that was done."""
        sampler = self._sampler
        if sampler is None or self._restarts == MOST_RESTARTS:
            return False
        is_untroubled = sampler.is_easy and not (mixes_slowly or sampler.has_jumps)
        if self.divergences > self.count * (FEW_DIVERGENT if is_untroubled else MANY_DIVERGENT):
            has_changed = sampler.take_care()
        else:
            has_changed = mixes_slowly and (sampler.find_jumps() or (sampler.is_easy and sampler.take_care()))
        if has_changed:
            self.draws, self._log_densities, self.divergences = self.draws[:, :0], [], 0
            self._restarts += 1
        return has_changed

    def decorrelate(self) -> bool:
        """Make further draws about half as correlated, at twice the cost. Return whether that was still possible."""
        return self._sampler is not None and (self._sampler.find_jumps() or self._sampler.lengthen())

    @property
    def count(self) -> int:
        return int(CHAINS * self.draws.shape[1])

    @property
    def steps(self) -> int:
        """Gradients for each draw."""
        return self._sampler.steps if self._sampler else 0

    def positions(self, most: int | None = None) -> Position:
        """Return the draws, chain after chain, thinned evenly to at most `most`."""
        positions: Position = self.layout.unflatten(self._thinned(self.draws, most))
        return positions

    def log_likelihood(self, flat: Floats) -> float:
        return self._density(LIKELIHOOD)(flat)[0]

    def mean_log_likelihood(self) -> float:
        """Return the draws' mean log density, less the prior's part. That varies little, so 100 draws give it."""
        densities, likelihood = np.concatenate(self._log_densities, axis=1), self._density(LIKELIHOOD)
        few = zip(self._thinned(densities, 100), self._thinned(self.draws, 100), strict=True)
        return float(densities.mean() - np.mean([density - likelihood(draw)[0] for density, draw in few]))

    def mean_position(self) -> Floats:
        of_draws = self.target.mean_position
        return self.layout.flatten(of_draws(self.positions())) if of_draws else self.draws.mean(axis=(0, 1))

    def resampled_modes(self, responses: int, count: int) -> Position:
        """Return where the mode would be if each response's weight were 1 ± 1 at random, to one Newton step.

        The step is H⁻¹ Σ ±g, for the curvature H and each response's gradient g.
        """
        assert self.target.reweighted
        reweighted, metric = self.target.reweighted, self._metrics[0]

        def gradient(rng: np.random.Generator) -> Floats:
            return self._density(LIKELIHOOD, reweighted(rng.choice([-1.0, 1.0], responses)))(metric.centre)[1]

        gradients = list(self._threads.map(gradient, self.rng.spawn(count)))
        modes: Position = self.layout.unflatten(metric.centre + metric.push(metric.pull(np.array(gradients))))
        return modes

    def curvature_at_mode(self) -> Metric:
        """Return the normal approximation at the mode without the Jacobian."""
        return self._curvature(WITHOUT_JACOBIAN, self.mode)

    def _thinned(self, values: Floats, most: int | None) -> Floats:
        return values.reshape(self.count, *values.shape[2:])[:: -(-self.count // (most or self.count))]

    def _at_each_mode(self, first: Mode[Floats]) -> list[Metric]:
        """Climb from the model's other starts too. Return the metric at each mode that matters, the heaviest first."""
        density, modes = self._density(POSTERIOR), list[Mode[Floats]]()
        others = (self._climb(POSTERIOR, self.layout.flatten(start)) for start in self.target.other_starts)
        for mode in sorted([first, *(its for its in others if its.converged)], key=lambda its: -its.log_density):
            midway = (density((mode.position + higher.position) / 2)[0] for higher in modes)
            if all(value < mode.log_density - LEAST_VALLEY for value in midway):
                modes.append(mode)
        metrics = [self._curvature(POSTERIOR, mode.position) for mode in modes]
        log_mass = np.array([mode.log_density for mode in modes]) + [metric.log_volume() for metric in metrics]
        return [metrics[its] for its in np.argsort(-log_mass) if log_mass[its] >= log_mass.max() + np.log(LEAST_MASS)]

    def _warm_sampler(self) -> Sampler:
        density, metric = self._density(POSTERIOR), self._metrics[0]
        if self._fold:  # its positions are whitened already, and lie rater by rater
            by_rater, size = metric.place[self._places_by_rater()], len(self.mode)
            density = self._fold.folded(density)
            metric = curvature_metric(np.negative, np.zeros(size), np.ones(size), by_rater)
        sampler = Sampler(density, metric, self.rng, self._threads, self.target.single_precision)
        sampler.warm_up()
        return sampler

    def _unfolded(self, positions: Floats, log_densities: Floats) -> tuple[Floats, Floats]:
        if not self._fold:
            return positions, log_densities
        unfold, uniforms = partial(self._fold.unfolded, self._density(POSTERIOR)), self.rng.random(log_densities.size)
        draws = self._threads.map(unfold, np.concatenate(positions), log_densities.flat, uniforms)
        found = np.reshape(list(draws), (*log_densities.shape, -1))
        return found[..., :-1], found[..., -1]

    def _refined(self, mode: Mode[Floats]) -> Mode[Floats]:
        """Move to the finer targets that the model offers, for as long as they make a difference."""
        for _ in range(MOST_REFINEMENTS):
            finer = self.target.refine and self.target.refine(self.layout.unflatten(mode.position))
            if (
                not finer
                or abs(self._density(POSTERIOR, finer.data)(mode.position)[0] - mode.log_density) < EXACT_ENOUGH
            ):
                break
            self._use(finer)
            mode = self._climb(POSTERIOR, mode.position)
        return mode

    def _use(self, target: Target) -> None:
        self.target, self._data = target, jax.device_put(target.data)

    def _density(self, weights: Floats, data: Any = None) -> Density:
        terms = _WeightedTerms((self.target.log_likelihood, self.target.log_prior, self.target.log_jacobian))
        return Density(
            cast("LogDensity", terms), self.layout, (jax.device_put(weights), self._data if data is None else data)
        )

    def _climb(self, weights: Floats, position: Floats, metric: Metric | None = None) -> Mode[Floats]:
        def covariance(slope: Floats) -> Any:
            return metric.push(metric.pull(slope)) if metric else self._scale**2 * slope

        return climb(self._density(weights), position, covariance, tolerance=1e-5)

    def _curvature(self, weights: Floats, position: Floats) -> Metric:
        density, by_rater = self._density(weights), self._places_by_rater()
        return curvature_metric(lambda flat: density(flat)[1], position, self._scale, by_rater, self._threads.map)

    def _places_by_rater(self) -> Ints:
        places = self.layout.unflatten(np.arange(len(self._scale)))
        columns = [places[name].reshape(len(places[name]), -1) for name in self.target.by_rater if places[name].size]
        return np.concatenate(columns, axis=1) if columns else np.zeros((0, 0), np.int64)
