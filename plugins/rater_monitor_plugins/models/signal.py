"""The likelihood of every latent-class signal detection model, with classes summed out.

P(score ≤ k | class h) = logistic(c[k] − d·h), for a rater's thresholds c and discrimination d in one domain (Patterson,
Wind and Engelhard). The criterion's score can limit the classes; their shares are then not renormalised.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from monitor.api.models import (
    IMPOSSIBLE,
    Bools,
    Ints,
    ModelError,
    Patterns,
    Reads,
    Scale,
    collapse,
    mixture_log_likelihood,
)
from rater_monitor_plugins.models.facets import Incidence


class SignalParameters(NamedTuple):
    """The parameters, as NumPy or JAX arrays. There may be more raters than the reads have."""

    discrimination: Any
    """Raters × domains."""
    thresholds: Any
    """Raters × domains × (most categories − 1), rising. Those past a domain's top are ignored."""
    log_shares: Any
    """Domains × most classes. They are normalised over the classes that the domain has."""


@dataclass(frozen=True)
class Within:
    """The class is at most this many categories from the criterion's score."""

    categories: int = 1


@dataclass(frozen=True)
class Blocks:
    """The class and the criterion's score lie in the same block of score points."""

    blocks: tuple[tuple[float, ...], ...]

    @classmethod
    def from_cut(cls, cut_score: float, scales: tuple[Scale, ...]) -> "Blocks":
        """Return the failing and the passing points."""
        points = sorted({point for scale in scales for point in scale.points})
        return cls((tuple(p for p in points if p < cut_score), tuple(p for p in points if p >= cut_score)))


Restriction = Within | Blocks | None


class SignalData(NamedTuple):
    categories: Ints
    """How many each domain has."""
    allowed: Bools
    """Domains × (most categories + 1) × most classes, as `allowed_classes` gives."""
    patterns: tuple[Patterns, ...]


def allowed_classes(scales: tuple[Scale, ...], restriction: Restriction, classes: int | None = None) -> Bools:
    """Return domains × criterion's category × classes. The last category, -1, is no score, and allows every class.

    With more or fewer classes than categories, the classes are spread evenly over the scale.
    """
    most = max(2, *map(len, scales))
    allowed = np.zeros((len(scales), most + 1, classes or most), bool)
    for domain, scale in zip(allowed, scales, strict=True):
        size = max(len(scale), 1)
        place = np.linspace(0, size - 1, classes or size)
        domain[:, : len(place)] = True
        gap = np.abs(np.arange(size)[:, None] - place)
        if isinstance(restriction, Within):
            domain[:size, : len(place)] = gap <= np.maximum(restriction.categories, gap.min(1, keepdims=True)) + 1e-9
        elif isinstance(restriction, Blocks) and len(scale):
            block = _block_numbers(scale, restriction)
            domain[:size, : len(place)] = block[:, None] == block[gap.argmin(axis=0)]
            if not domain.any(axis=1).all():
                raise ModelError(f"With {len(place)} classes, one of the blocks holds none. Use more classes.")
    return allowed


def _block_numbers(scale: Scale, restriction: Blocks) -> Ints:
    block = np.full(len(scale), -1)
    for number, points in enumerate(restriction.blocks):
        categories = scale.categories(np.array(points, float))
        block[categories[categories >= 0]] = number
    if (block < 0).any():
        missing = ", ".join(f"{point:g}" for point in np.array(scale.points)[block < 0])
        raise ModelError(f"The blocks leave out the score {missing}. Put every point of the scale in one block.")
    return block


def criterion_categories(reads: Reads) -> Ints:
    """Return responses × domains: the criterion's category, or -1."""
    by_expert = reads.is_criterion
    return mean_categories(reads.category[by_expert], reads.response[by_expert], len(reads.response_group))


def mean_categories(category: Ints, response: Ints, responses: int) -> Ints:
    """Return responses × domains: the rounded mean of each response's reads, or -1 where they have no score."""
    total, count = np.zeros((2, responses, category.shape[1]))
    np.add.at(total, response, category.clip(min=0))
    np.add.at(count, response, category >= 0)
    return np.where(count > 0, np.rint(total / count.clip(min=1)), -1).astype(np.int64)


def signal_data(
    reads: Reads,
    restriction: Restriction = None,
    *,
    classes: int | None = None,
    with_expert: bool = False,
    padded: bool = False,
) -> SignalData:
    """Return the data for `log_likelihood`. The criterion's scores are modelled only `with_expert`.

    `padded` rounds every shape up, so that a growing pool seldom needs compiling again.
    """
    allowed = allowed_classes(reads.scales, restriction, classes)
    incidence = signal_incidence(reads, restriction is not None, with_expert)
    categories = np.array([max(len(scale), 1) for scale in reads.scales])
    return SignalData(categories, allowed, collapse(*incidence, allowed.shape[2], padded=padded).tiers)


def signal_incidence(reads: Reads, restricted: bool, with_expert: bool) -> Incidence:
    """Return the rows of `log_joint_table` for each response in each domain, numbered response × domains + domain."""
    domains, most = len(reads.domains), max(2, *map(len, reads.scales))
    read, domain = np.nonzero((reads.category >= 0) & (with_expert | ~reads.is_criterion)[:, None])
    unit = reads.response[read] * domains + domain
    score_row = domains * (most + 1) + (reads.rater[read] * domains + domain) * most + reads.category[read, domain]
    criterion = criterion_categories(reads).ravel() if restricted else np.full(len(reads.response_group) * domains, -1)
    present = np.flatnonzero((criterion >= 0) | (np.bincount(unit, minlength=len(criterion)) > 0))
    share_row = present % domains * (most + 1) + criterion[present] % (most + 1)
    return Incidence(np.concatenate([unit, present]), 1 + np.concatenate([score_row, share_row]))


def score_log_probs(discrimination: Any, thresholds: Any, categories: Any, classes: int, precision: Any = float) -> Any:
    """Return each score's log probability in each class, as ... × domains × categories × classes, in NumPy or JAX.

    Categories past a domain's top get `IMPOSSIBLE`.

    logistic(b) − logistic(a) = logistic(b) × logistic(−a) × (1 − exp(a − b)), which loses no digits in the tails.
    """
    xp, step = thresholds.__array_namespace__(), np.arange(thresholds.shape[-1])
    real = step < categories[:, None] - 1
    odds = (thresholds[..., None] - discrimination[..., None, None] * np.arange(classes)).astype(precision)
    below = -xp.logaddexp(0, -odds)
    gap = xp.where(real[:, 1:], thresholds[..., 1:] - thresholds[..., :-1], 1e3)

    def pad(values: Any, before: int, after: int) -> Any:
        zeros = xp.zeros((*values.shape[:-2], 1, values.shape[-1]), precision)
        return xp.concatenate([*[zeros] * before, values, *[zeros] * after], axis=-2)

    return (
        pad(xp.where(real[..., None], below, 0), 0, 1)
        + pad(xp.where(real[..., None], below - odds, IMPOSSIBLE), 1, 0)
        + pad(xp.log(-xp.expm1(-gap.astype(precision)))[..., None], 1, 1)
    )


def class_log_shares(log_shares: Float[Array, "domains classes"], data: SignalData) -> Float[Array, "domains classes"]:
    """Return the shares normalised over the classes that each domain has."""
    return jax.nn.log_softmax(jnp.where(data.allowed[:, -1], log_shares, IMPOSSIBLE), axis=1)


def log_joint_table(log_shares: Array, log_probs: Array, data: SignalData) -> Float[Array, "rows classes"]:
    """Return the mixture's table, from what `class_log_shares` and `score_log_probs` give."""
    classes = data.allowed.shape[2]
    shares = jnp.where(data.allowed, log_shares[:, None], IMPOSSIBLE)
    parts = jnp.zeros(classes), shares, log_probs
    return jnp.concatenate([part.reshape(-1, classes) for part in parts], dtype=log_probs.dtype)


def log_likelihood(parameters: SignalParameters, data: SignalData, precision: Any = float) -> Float[Array, ""]:
    """Return the log likelihood of all the scores, with classes summed out."""
    log_probs = score_log_probs(
        parameters.discrimination, parameters.thresholds, data.categories, data.allowed.shape[2], precision
    )
    table = log_joint_table(class_log_shares(parameters.log_shares, data), log_probs, data)
    return mixture_log_likelihood(table, data.patterns)
