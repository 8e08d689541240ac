"""The linear map under which a posterior looks like a standard normal.

The map is position = centre + L × whitened, where L Lᵀ approximates the posterior covariance. For a few hundred
parameters, L is one dense matrix. For more, it has a block for each rater and one for the shared parameters, times a
low-rank correction for the directions in which the blocks are most wrong.

This is ours because BlackJAX's adaptation has no blocks, and needs a long warm-up to learn what the curvature gives.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from monitor._util.arrays import Floats, Ints

MOST_DENSE = 400
PROBES = 24
"""To measure their blocks, raters are divided into this many sets, and one gradient serves a whole set."""
WIDEST_SD = 20.0
"""The SD that is assumed in a direction where the log density is flat."""
ADAPTED_DIRECTIONS = 16

Gradient = Callable[[Floats], Floats]
Convert = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""Takes positions and gradients from one metric's whitening to another's."""


class BlockDiagonal(NamedTuple):
    """A block-diagonal matrix: the raters' blocks, then the shared one. Works on NumPy and JAX vectors alike."""

    raters: Any
    shared: Any

    def split(self, vectors: Any) -> tuple[Any, Any]:
        count, size, _ = self.raters.shape
        return vectors[..., : count * size].reshape(*vectors.shape[:-1], count, size), vectors[..., count * size :]

    def times(self, vectors: Any, transposed: bool = False) -> Any:
        own, shared = self.split(vectors)
        shared = shared @ (self.shared if transposed else self.shared.T)
        if not len(self.raters):
            return shared
        xp = vectors.__array_namespace__()
        own = xp.einsum("...rj,rji->...ri" if transposed else "...rj,rij->...ri", own, self.raters)
        return xp.concatenate([own.reshape(*vectors.shape[:-1], -1), shared], axis=-1)

    def log_volume(self) -> float:
        return float(sum(np.linalg.slogdet(blocks)[1].sum() for blocks in self))


class LowRank(NamedTuple):
    """A symmetric matrix that stretches a few orthogonal directions and leaves the rest."""

    directions: Any
    stretch: Any

    def times(self, vectors: Any, transposed: bool = False) -> Any:
        return vectors + (vectors @ self.directions.T * (self.stretch - 1)) @ self.directions

    @property
    def inverse(self) -> "LowRank":
        return self._replace(stretch=1 / self.stretch)

    def log_volume(self) -> float:
        return float(np.log(self.stretch).sum())


class Metric(NamedTuple):
    """L = factors[0] × factors[1] × ..., over the parameters in `order`: rater by rater, and then the shared ones."""

    centre: Any
    order: Any
    place: Any
    """The inverse of `order`."""
    factors: tuple[BlockDiagonal | LowRank, ...]

    def push(self, whitened: Any) -> Any:
        """Return L × whitened, the displacement from the centre."""
        for factor in reversed(self.factors):
            whitened = factor.times(whitened)
        return whitened[..., self.place]

    def pull(self, gradient: Any) -> Any:
        """Return Lᵀ × gradient, the gradient with respect to the whitened position."""
        gradient = gradient[..., self.order]
        for factor in self.factors:
            gradient = factor.times(gradient, transposed=True)
        return gradient

    def log_volume(self) -> float:
        """Return log |L|."""
        return sum(factor.log_volume() for factor in self.factors)


def curvature_metric(
    gradient: Gradient, mode: Floats, scale: Floats, by_rater: Ints, each: Callable[..., Iterable[Floats]] = map
) -> Metric:
    """Return the metric with L = H^−½, for the curvature H at the mode. `by_rater` has each rater's places in `mode`.

    H comes from finite differences: H × nudge ≈ gradient(mode) − gradient(mode + nudge). `each` maps a function over
    the nudges, perhaps in several threads.
    """
    if len(mode) <= MOST_DENSE or not by_rater.size:
        by_rater = np.zeros((0, 0), np.int64)
    shared = np.setdiff1d(np.arange(len(mode)), by_rater)
    order = np.concatenate([by_rater.ravel(), shared])
    slope, rng = gradient(mode), np.random.default_rng(0)

    def column(places: Ints, signs: Floats | float, rows: Ints) -> Floats:
        """Return the curvature's `rows` in the columns at `places`, which are all nudged at once."""
        moved, nudge = mode.copy(), 1e-4 * scale[places] * signs
        moved[places] += nudge
        return np.asarray(np.nan_to_num(slope - gradient(moved))[rows] / nudge[..., None])

    raters, size = by_rater.shape
    blocks = np.zeros((raters, size, size))
    for chosen in np.array_split(rng.permutation(raters), PROBES)[:raters]:
        signs = rng.choice([-1, 1], (size, len(chosen)))  # so that other raters' effects tend to cancel
        blocks[chosen] = np.stack(list(each(partial(column, rows=by_rater[chosen]), by_rater[chosen].T, signs)), axis=1)
    square = np.array(list(each(partial(column, signs=1, rows=shared), shared)))
    square = square.reshape(len(shared), len(shared))
    factor = BlockDiagonal(*(_power(block, -0.5, least=WIDEST_SD**-2) for block in (blocks, square)))
    metric = Metric(mode, order, np.argsort(order), (factor,))
    if not raters:
        return metric

    def curvature(whitened: Floats) -> Floats:
        return np.asarray(metric.pull(slope - gradient(mode + 1e-3 * metric.push(whitened))) / 1e-3)

    correction = _extremes(curvature, rng.normal(size=(min(len(mode), 60 + 2 * (size + len(shared))), len(mode))))
    unchanged = BlockDiagonal(*(np.broadcast_to(np.eye(block.shape[-1]), block.shape) for block in factor))
    unstretched = LowRank(np.zeros((ADAPTED_DIRECTIONS, len(mode))), np.ones(ADAPTED_DIRECTIONS))
    return metric._replace(factors=(factor, correction, unchanged, unstretched))  # `adapted` changes the last two


def _extremes(curvature: Gradient, starts: Floats) -> LowRank:
    """Return the stretch λ^−½ along the eigenvectors of the whitened curvature whose eigenvalues λ are furthest from 1.

    Lanczos iteration finds those first: each direction is the curvature times the last, made orthogonal to the rest.
    """
    steps = len(starts)
    vector: Floats = np.zeros(starts.shape[1])
    basis, images = np.zeros((2, *starts.shape))
    for step, start in enumerate(starts):
        vector = vector + 1e-10 * start  # in case nothing is left of the vector once it is orthogonal
        for _ in range(2):
            vector = vector - basis[:step] @ vector @ basis[:step]
        basis[step] = vector / np.linalg.norm(vector)
        vector = images[step] = curvature(basis[step])
    projected = basis @ images.T
    values, vectors = np.linalg.eigh((projected + projected.T) / 2)
    values = np.abs(values).clip(min=1e-7)
    kept = np.argsort(-np.abs(np.log(values)))[: steps // 2]
    return LowRank(vectors[:, kept].T @ basis, values[kept] ** -0.5)


def adapted(metric: Metric, whitened: Floats, gradients: Floats) -> tuple[Metric, Convert]:
    """Return the metric that fits these draws and their gradients best, and the map from the old whitening to the new.

    The last blocks are refitted by `_best_root`. So are the few directions in which gradient + position varies most,
    since for a standard normal it is zero. The new centre is the mean draw + the new covariance × the mean gradient.
    """
    factors, old = list(metric.factors), LowRank(np.zeros((0, len(metric.centre))), np.zeros(0))
    last = factors.pop()
    if isinstance(last, LowRank):  # it is found afresh, once the blocks before it have been refitted
        old, last = last, factors.pop()
        whitened, gradients = old.times(whitened), old.inverse.times(gradients)
    assert isinstance(last, BlockDiagonal)
    change = BlockDiagonal(*map(_best_root, last.split(whitened), last.split(gradients)))
    undo = BlockDiagonal(*map(np.linalg.inv, change))
    mean, slope = whitened.mean(axis=0), change.times(gradients.mean(axis=0))

    draws, slopes = undo.times(whitened - mean), change.times(gradients) - slope
    basis = _main_directions(draws + slopes)
    stretch, vectors = np.linalg.eigh(_best_root(draws @ basis.T, slopes @ basis.T, shrink=False))
    new = LowRank(vectors.T @ basis, stretch)

    shift, last = mean + change.times(new.times(new.times(slope))), BlockDiagonal(*map(np.matmul, last, change))
    refitted = (last, new) if len(last.raters) else (last._replace(shared=new.times(last.shared)),)
    metric = metric._replace(
        centre=metric.centre + metric.push(old.inverse.times(shift)), factors=(*factors, *refitted)
    )
    return metric, lambda positions, gradients: (
        new.inverse.times(undo.times(old.times(positions) - shift)),
        new.times(change.times(old.inverse.times(gradients))),
    )


def _best_root(draws: Floats, gradients: Floats, shrink: bool = True) -> Floats:
    """Return Σ^½ for the normal distribution that is nearest these draws, in Fisher divergence.

    With C the covariance of the draws and G that of their gradients, Σ G Σ = C, so Σ = G^−½ (G^½ C G^½)^½ G^−½. For a
    standard normal G = C, so an exact metric is left alone however few the draws.
    """
    root = _power(_covariance(gradients, shrink), 0.5)
    inverse_root = np.linalg.inv(root)
    return _power(inverse_root @ _power(root @ _covariance(draws, shrink) @ root, 0.5) @ inverse_root, 0.5)


def _main_directions(vectors: Floats) -> Floats:
    """Return orthonormal rows that span about the directions of most variance, by a few rounds of power iteration."""
    basis: Floats = np.random.default_rng(0).normal(size=(vectors.shape[1], ADAPTED_DIRECTIONS))
    for _ in range(5):
        basis = np.linalg.qr(vectors.T @ (vectors @ basis))[0]
    return basis.T


def _covariance(draws: Floats, shrink: bool) -> Floats:
    """Return the draws' covariance, shrunk towards its diagonal when the draws are few."""
    count, size = len(draws), draws.shape[-1]
    centred = np.moveaxis(draws - draws.mean(axis=0), 0, -1)
    trust = count / (count + 4 * size * shrink)
    covariance: Floats = (centred @ centred.mT + np.eye(size)) / count * (trust + (1 - trust) * np.eye(size))
    return covariance


def _power(matrices: Floats, exponent: float, least: float = 1e-12) -> Floats:
    values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    result: Floats = vectors * np.abs(values).clip(min=least)[..., None, :] ** exponent @ vectors.mT
    return result
