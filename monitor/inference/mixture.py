"""The likelihood that every built-in model shares: a mixture over grid points or classes.

A response's log likelihood is log Σ_q exp(Σ_r table[r, q]), where r runs over a few rows of one small table.
Responses with the same rows are one pattern with a count. Row 0 of the table is zero, and pads short patterns.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from monitor._util.arrays import Floats, Ints

CHUNK_CELLS = 2**15
"""Patterns are worked through in chunks of about this many numbers, which stay in the processor's cache."""
IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

Table = Float[Array, "rows points"]


class Patterns(NamedTuple):
    """Patterns of about the same width. Only the first `chunks` chunks are worked on, so padding costs no time."""

    rows: Ints
    """Chunks × width × patterns."""
    counts: Floats
    """Chunks × patterns."""
    chunks: Ints
    refine: Floats | None
    """Points × finer points: interpolates the summed rows before they are integrated."""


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
) -> tuple[Patterns, ...]:
    """Return the patterns in (response, table row) pairs, for a table with `points` columns.

    `padded` takes widths, too, from a short ladder. `refine` is given the responses of one width, and returns their
    interpolation matrix, or None if the table's own points will do.
    """
    order = np.argsort(response * (int(row.max(initial=0)) + 1) + row)
    response, row = response[order], row[order]
    sizes = np.bincount(response)
    position = np.arange(len(row)) - (sizes.cumsum() - sizes)[response]
    tiers, narrower = [], 0
    while narrower < sizes.max(initial=0):
        width = 3 if narrower == 0 else 4 * narrower - 3  # a first row and 2, 8, 32, ... reads
        inside = (sizes > narrower) & (sizes <= width)
        narrower = width
        if not inside.any():
            continue
        pairs = inside[response]
        matrix = np.zeros((inside.sum(), width if padded else sizes[inside].max()), np.int64, order="F")
        matrix[(inside.cumsum() - 1)[response[pairs]], position[pairs]] = row[pairs]
        rows, place = distinct_rows(matrix)
        finer = refine(np.flatnonzero(inside)) if refine else None
        tiers.append(_in_chunks(rows, np.bincount(place), points, finer))
    return tuple(tiers)


def _in_chunks(rows: Ints, counts: Ints, points: int, refine: Floats | None) -> Patterns:
    patterns, width = rows.shape
    length = max(1, CHUNK_CELLS // (max(points, 16) * (width + 1)))
    chunks = -(-patterns // length)
    room = ladder(chunks, ratio=8, least=64)
    spare = room * length - patterns
    return Patterns(
        np.pad(rows, ((0, spare), (0, 0))).reshape(room, length, width).transpose(0, 2, 1).astype(np.int32, order="C"),
        np.pad(counts, (0, spare)).reshape(room, length).astype(float),
        np.array(chunks),
        refine,
    )


@jax.custom_jvp
def mixture_log_likelihood(table: Table, tiers: tuple[Patterns, ...]) -> Float[Array, ""]:
    """Return the sum of every response's log likelihood."""
    return _value_and_gradient(table, tiers)[0]


@partial(mixture_log_likelihood.defjvp, symbolic_zeros=True)
def _derivative(primals: tuple[Table, tuple[Patterns, ...]], tangents: tuple[Table, object]) -> tuple[Array, Array]:
    value, gradient = _value_and_gradient(*primals)
    return value, (gradient * tangents[0]).sum()


def _value_and_gradient(table: Table, tiers: tuple[Patterns, ...]) -> tuple[Array, Table]:
    """The gradient for a row is the posterior over the points, summed over the patterns that use the row."""

    def add_chunk(tier: Patterns, chunk: Array, totals: tuple[Array, Table]) -> tuple[Array, Table]:
        rows, counts = jnp.asarray(tier.rows)[chunk], jnp.asarray(tier.counts)[chunk]
        parts = list(rows[:, None]) if len(rows) <= 4 else [rows]  # XLA is quicker with a few rows taken one by one
        joint = reduce(jnp.add, (table.at[part].get(**IN_BOUNDS).sum(0) for part in parts))
        if tier.refine is not None:
            joint = joint @ tier.refine
        top = joint.max(1, keepdims=True)
        weights = jnp.exp(joint - top)
        total = weights.sum(1)
        value = (counts * (top[:, 0] + jnp.log(total * (table.shape[1] / joint.shape[1])))).sum()
        weights *= (counts / total)[:, None]
        if tier.refine is not None:
            weights = weights @ tier.refine.T
        gradient = totals[1].at[rows.T].add(weights[:, None], **IN_BOUNDS)  # neighbouring adds must not share a row
        return totals[0] + value, gradient

    totals = jnp.zeros(()), jnp.zeros_like(table)
    for tier in tiers:
        totals = jax.lax.fori_loop(0, tier.chunks, partial(add_chunk, tier), totals)
    return totals


def draw_from(chances: Floats, rng: np.random.Generator) -> Ints:
    """Return one column for each row of chances."""
    columns: Ints = (chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)
    return columns
