"""Turns draws into estimates."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor._util.arrays import Bools, Floats
from monitor.analysis.results import ParameterEstimate
from monitor.errors import ModelError
from monitor.inference.diagnostics import PARAMETERS_A_CALL, bulk_ess_and_rhat, geweke_z, quantiles, tail_ess
from monitor.inference.posterior import ModelPosterior
from monitor.inference.sampler import CHAINS
from monitor.inference.target import Quantity

DIRECTIONS_AT_ONCE = 256
MOST_THREADS = 8

Columns = dict[str, NDArray[Any]]
"""Fields of `ParameterEstimate`, each in the shape of a quantity. NaN stands for a value that does not apply."""


def summarise(posterior: ModelPosterior) -> list[tuple[Quantity, Columns]]:
    """Return each of the model's quantities, with its posterior statistics and convergence checks."""
    quantities = list(posterior.target.results(posterior.positions()))
    for quantity in quantities:
        if quantity.draws.shape != (posterior.count, *(shape := tuple(map(len, quantity.axes.values())))):
            raise ModelError(f"The model's {quantity.name} has shape {quantity.draws.shape}, not draws × {shape}.")
    draws = np.concatenate([quantity.draws[:, _exists(quantity)] for quantity in quantities], axis=1)
    parts = np.split(draws, range(PARAMETERS_A_CALL, draws.shape[1], PARAMETERS_A_CALL), axis=1)
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as threads:
        chunks = [_statistics(parts[0]), *threads.map(_statistics, parts[1:])]  # the first compiles for the rest
    ends = np.cumsum([_exists(quantity).sum() for quantity in quantities])
    summaries: list[tuple[Quantity, Columns]] = [(quantity, {}) for quantity in quantities]
    for name in chunks[0]:
        by_quantity = np.split(np.concatenate([chunk[name] for chunk in chunks]), ends[:-1])
        for (quantity, columns), values in zip(summaries, by_quantity, strict=True):
            columns[name] = np.full(quantity.draws.shape[1:], np.nan)
            columns[name][_exists(quantity)] = values
    return summaries


def add_modes(posterior: ModelPosterior, summaries: list[tuple[Quantity, Columns]]) -> None:
    """Add each quantity's value f at the mode, and its standard error by the delta method.

    Where the normal approximation has covariance L Lᵀ, the variance of f is Σ_j (∂f / ∂ column j of L)².
    """
    metric, size, nudge = posterior.curvature_at_mode(), len(posterior.mode), 1e-5

    def results(positions: Floats) -> list[Floats]:
        return [quantity.draws for quantity in posterior.target.results(posterior.layout.unflatten(positions))]

    modes = [values[0] for values in results(posterior.mode[None])]
    variances = [np.zeros(np.shape(mode)) for mode in modes]
    for first in range(0, size, DIRECTIONS_AT_ONCE):
        directions = metric.push(np.eye(min(DIRECTIONS_AT_ONCE, size - first), size, first))
        for variance, mode, moved in zip(variances, modes, results(posterior.mode + nudge * directions), strict=True):
            variance += (((moved - mode) / nudge) ** 2).sum(axis=0)
    for (_, columns), mode, variance in zip(summaries, modes, variances, strict=True):
        columns |= {"mode": mode, "standard_error": np.sqrt(variance)}


def estimates(quantity: Quantity, columns: Columns, pool: str | None) -> Iterator[ParameterEstimate]:
    exists = _exists(quantity)
    if quantity.optimum is not None:
        columns = columns | {"optimum": np.broadcast_to(quantity.optimum, exists.shape)}
    keys = ["group" if axis == "focal_group" else axis for axis in quantity.axes]
    labels = compress(product(*quantity.axes.values()), exists.flat)
    for label, *values in zip(labels, *(column[exists].tolist() for column in columns.values()), strict=True):
        fields: dict[str, Any] = {key: None if its == "" else its for key, its in zip(keys, label, strict=True)}
        fields |= {name: None if value != value else value for name, value in zip(columns, values, strict=True)}
        yield ParameterEstimate(parameter=quantity.name, pool=pool, attribute=quantity.attribute, **fields)


def _exists(quantity: Quantity) -> Bools:
    return np.broadcast_to(quantity.where, quantity.draws.shape[1:])


def _statistics(draws: Floats) -> dict[str, Floats]:
    chains, fixed = draws.reshape(CHAINS, -1, draws.shape[1]), np.ptp(draws, axis=0) == 0
    lower, upper = quantiles(np.ascontiguousarray(draws.T), [0.025, 0.975])
    ess, rhat = bulk_ess_and_rhat(chains)
    return {
        "mean": np.where(fixed, draws[0], draws.mean(axis=0)),
        "sd": np.where(fixed, 0, draws.std(axis=0, ddof=1)),
        "lower": lower,
        "upper": upper,
        "ess": np.where(fixed, len(draws), ess),
        "tail_ess": np.where(fixed, len(draws), tail_ess(chains)),
        "rhat": np.where(fixed, np.nan, rhat),
        "geweke_z": np.where(fixed, np.nan, geweke_z(chains)),
    }
