"""The likelihood that every built-in model shares: a mixture over grid points or classes.

A response's log likelihood is log Σ_q exp(Σ_r table[r, q]), where q runs over the abilities or classes that it might
have, and r over a few rows of one small table: one for its prior and one for each read. Responses with the same rows
are one pattern with a count. Row 0 of the table is zero, and pads short patterns.

Patterns with about as many rows form a tier, and a tier is computed in chunks of equal shape.
"""
# mypy: allow-untyped-calls

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from monitor._util.arrays import Bools, Floats, Ints
from monitor.inference.facets import IMPOSSIBLE

CHUNK_CELLS = 2**14
"""Patterns × points in one chunk: few enough to stay in the processor's cache."""
SHORTEST_CHUNK = 32
FEW_ROWS = 1000
"""A tier with no more is quick at any width, so it takes the width that most pools share."""
ROWS_AT_ONCE = 9
"""The rows of a wider pattern are taken in a loop, so that the code compiles quickly."""
LANES = 8
"""Single-precision numbers in a vector register. A table with fewer columns is quicker padded to this many."""
IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

LogTable = Float[Array, "rows points"]


class Patterns(NamedTuple):
    """Patterns of about the same width: that is, with about as many rows."""

    rows: Ints
    """Chunks × width × patterns."""
    counts: Floats
    """Chunks × patterns."""
    chunks: Ints
    """How many are in use. The rest are padding, which keeps the shapes the same and costs no time."""
    refine: Floats | None
    """Points × finer points: interpolates the summed rows before they are integrated."""


class CollapsedResponses(NamedTuple):
    """Responses counted by pattern."""

    tiers: tuple[Patterns, ...]
    members: list[tuple[Ints, Ints]]
    """For each tier, its responses and the number of each one's pattern."""

    def weighted(self, weights: Floats) -> tuple[Patterns, ...]:
        """Return the tiers in which each response counts for its weight."""
        return tuple(
            tier._replace(counts=weighted_counts(pattern, weights[responses], tier.counts))
            for tier, (responses, pattern) in zip(self.tiers, self.members, strict=True)
        )


def weighted_counts(places: Ints, weights: Floats, like: Floats) -> Floats:
    """Return an array in the shape of `like`, with the weights summed at their flat places."""
    return np.bincount(places, weights, like.size).reshape(like.shape).astype(float, copy=False)


def ladder(size: int, ratio: int = 2, least: int = 1) -> int:
    """Return the first of least, least × ratio, least × ratio², ... that holds `size`."""
    while least < size:
        least *= ratio
    return least


def distinct_rows(matrix: Ints) -> tuple[Ints, Ints]:
    """Return the distinct rows of a matrix of counting numbers, and the place of each row among them."""
    key = np.zeros(len(matrix), np.int64)
    for column in matrix.T:
        base = int(column.max(initial=0)) + 1
        if int(key.max(initial=0)) * base >= 2**62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * base + column
    _, first, place = np.unique(key, return_index=True, return_inverse=True)
    return matrix[first], place


def collapse(
    response: Ints,
    row: Ints,
    points: int,
    *,
    padded: bool = False,
    refine: Callable[[Ints], Floats | None] | None = None,
) -> CollapsedResponses:
    """Return the patterns in (response, table row) pairs, for a table with `points` columns.

    `padded` rounds shapes up, so that they seldom change. `refine` is given the responses of one width, and returns
    their interpolation matrix, or None if the table's own points will do.
    """
    order = np.argsort(response * (int(row.max(initial=0)) + 1) + row)
    response, row = response[order], row[order]
    sizes = np.bincount(response)
    position = np.arange(len(row)) - (sizes.cumsum() - sizes)[response]
    tiers, members = [], []
    for inside, width in _by_width(sizes, padded):
        pairs = inside[response]
        matrix = np.zeros((inside.sum(), width), np.int64, order="F")
        matrix[(inside.cumsum() - 1)[response[pairs]], position[pairs]] = row[pairs]
        rows, place = distinct_rows(matrix)
        shuffle = np.random.default_rng(0).permutation(
            len(rows)
        )  # adding to one row twice running stalls the processor
        rows, place = rows[shuffle], np.argsort(shuffle)[place]
        finer = refine(np.flatnonzero(inside)) if refine else None
        tiers.append(_in_chunks(rows, np.bincount(place), points, finer, padded))
        members.append((np.flatnonzero(inside), place))
    return CollapsedResponses(tuple(tiers), members)


def _by_width(sizes: Ints, padded: bool) -> Iterator[tuple[Bools, int]]:
    """Yield each tier's responses and its width, from how many rows each response has.

    A tier has a fixed cost, so one that is tiny beside the next joins it, unless the shapes must stay the same.
    """
    left, width = sizes > 0, 3  # 2, 8, 32, ... reads, and one row for the prior
    while left.any():
        inside, wider = left & (sizes <= width), 4 * width - 3
        joins_the_next = not padded and 8 * inside.sum() < (left & (sizes <= wider)).sum()
        if inside.any() and not joins_the_next:
            yield inside, width if padded or inside.sum() * width <= FEW_ROWS else sizes[inside].max()
            left = left & ~inside
        width = wider


def _in_chunks(rows: Ints, counts: Ints, points: int, refine: Floats | None, padded: bool) -> Patterns:
    patterns, width = rows.shape
    length = max(1, CHUNK_CELLS // (max(points, 32) * -(-width // (4 * ROWS_AT_ONCE))))
    chunks = -(-patterns // length)
    if not padded:  # as short as will do, in few enough lengths that pools often share their compiled code
        length = min(length, SHORTEST_CHUNK * -(-patterns // (SHORTEST_CHUNK * chunks)))
    room = ladder(chunks, ratio=8, least=64)
    spare = room * length - patterns
    return Patterns(
        np.pad(rows, ((0, spare), (0, 0))).reshape(room, length, width).transpose(0, 2, 1).astype(np.int32, order="C"),
        np.pad(counts, (0, spare)).reshape(room, length).astype(float),
        np.array(chunks),
        refine,
    )


@jax.custom_jvp
def mixture_log_likelihood(table: LogTable, tiers: tuple[Patterns, ...]) -> Float[Array, ""]:
    """Return the sum of every response's log likelihood."""
    return _value_and_gradient(table, tiers)[0]


@partial(mixture_log_likelihood.defjvp, symbolic_zeros=True)
def _derivative(
    primals: tuple[LogTable, tuple[Patterns, ...]], tangents: tuple[LogTable, object]
) -> tuple[Array, Array]:
    value, gradient = _value_and_gradient(*primals)
    return value, (gradient * tangents[0]).sum().astype(value.dtype)


def _value_and_gradient(table: LogTable, tiers: tuple[Patterns, ...]) -> tuple[Array, LogTable]:
    """The derivative by table[r, q] is Σ count × P(q | pattern), over the patterns that use row r.

    The work is done in the precision of the counts, but the value is always summed in double precision.
    """
    points, precision = table.shape[1], tiers[0].counts.dtype if tiers else table.dtype
    columns = max(points, LANES) if precision == np.float32 and all(its.refine is None for its in tiers) else points
    table = jnp.pad(table.astype(precision), ((0, 0), (0, columns - points)), constant_values=IMPOSSIBLE)

    def add_chunk(tier: Patterns, chunk: Array, totals: tuple[Array, LogTable]) -> tuple[Array, LogTable]:
        rows, counts = jnp.asarray(tier.rows)[chunk], jnp.asarray(tier.counts)[chunk]
        zeros = jnp.zeros((len(counts), columns), precision)
        joint = _fold(lambda joint, row: joint + table.at[row].get(**IN_BOUNDS), zeros, rows)
        if tier.refine is not None:
            joint = joint @ tier.refine
        top = joint.max(1, keepdims=True)
        flat = jax.lax.optimization_barrier((joint - top).ravel())  # XLA vectorises one long row better than many short
        weights = jnp.exp(flat).reshape(joint.shape)
        total = weights.sum(1)
        value = (counts * (top[:, 0] + jnp.log(total * (columns / joint.shape[1])))).sum(dtype=float)
        weights *= (counts / total)[:, None]
        if tier.refine is not None:
            weights = weights @ tier.refine.T
        gradient = _fold(lambda gradient, row: gradient.at[row].add(weights, **IN_BOUNDS), totals[1], rows)
        return totals[0] + value, gradient

    totals = jnp.zeros(()), jnp.zeros_like(table)
    for tier in tiers:
        totals = jax.lax.fori_loop(0, tier.chunks, partial(add_chunk, tier), totals)
    return totals[0], totals[1][:, :points]


def _fold(add: Callable[[Array, Array], Array], start: Array, rows: Array) -> Array:
    """Add a chunk's first rows, then its second, and so on. XLA takes twice as long over all of them at once."""
    return jax.lax.scan(lambda total, row: (add(total, row), None), start, rows, unroll=ROWS_AT_ONCE)[0]


def draw_from(chances: Floats, rng: np.random.Generator) -> Ints:
    """Return one column for each row of chances."""
    columns: Ints = (chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)
    return columns
