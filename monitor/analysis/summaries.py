"""Turns draws into estimates."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, product
from typing import Any

import numpy as np

from monitor._util.arrays import Floats
from monitor.analysis.results import ParameterEstimate
from monitor.errors import ModelError
from monitor.inference.diagnostics import bulk_ess, geweke_z, rhat
from monitor.inference.posterior import ModelPosterior
from monitor.inference.sampler import CHAINS
from monitor.inference.target import Quantity

DIRECTIONS_AT_ONCE = 256
COLUMNS_A_THREAD, MOST_THREADS = 20, 8


def summarise(posterior: ModelPosterior, pool: str | None) -> tuple[list[Quantity], list[ParameterEstimate]]:
    quantities = list(posterior.target.results(posterior.positions()))
    at_mode = _modes_and_errors(posterior) if posterior.target.log_jacobian else [{} for _ in quantities]
    estimates: list[ParameterEstimate] = []
    for quantity, extra in zip(quantities, at_mode, strict=True):
        shape = tuple(map(len, quantity.axes.values()))
        if quantity.draws.shape != (posterior.count, *shape):
            raise ModelError(f"The model's {quantity.name} has shape {quantity.draws.shape}, not draws × {shape}.")
        if quantity.optimum is not None:
            extra["optimum"] = np.broadcast_to(quantity.optimum, shape)
        estimates += _estimates(quantity, extra, pool)
    return quantities, estimates


def _estimates(quantity: Quantity, extra: dict[str, Floats], pool: str | None) -> Iterator[ParameterEstimate]:
    exists = np.broadcast_to(quantity.where, quantity.draws.shape[1:]).ravel()
    if not exists.any():
        return
    draws = quantity.draws.reshape(len(quantity.draws), -1)[:, exists]
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as threads:
        chunks = list(threads.map(_statistics, np.array_split(draws, -(-draws.shape[1] // COLUMNS_A_THREAD), axis=1)))
    columns: dict[str, Any] = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    columns |= {name: values.ravel()[exists] for name, values in extra.items()}
    if quantity.flagged_if_nonzero:
        columns["flagged"] = (columns["lower"] > 0) | (columns["upper"] < 0)
    keys = ["group" if axis == "focal_group" else axis for axis in quantity.axes]
    labels = compress(product(*quantity.axes.values()), exists)
    for label, *values in zip(labels, *(column.tolist() for column in columns.values()), strict=True):
        fields: dict[str, Any] = {key: None if its == "" else its for key, its in zip(keys, label, strict=True)}
        fields |= {name: None if value != value else value for name, value in zip(columns, values, strict=True)}
        yield ParameterEstimate(parameter=quantity.name, pool=pool, **fields)


def _statistics(draws: Floats) -> dict[str, Floats]:
    chains, fixed = draws.reshape(CHAINS, -1, draws.shape[1]), np.ptp(draws, axis=0) == 0
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    return {
        "mean": np.where(fixed, draws[0], draws.mean(axis=0)),
        "sd": np.where(fixed, 0, draws.std(axis=0, ddof=1)),
        "lower": lower,
        "upper": upper,
        "ess": np.where(fixed, len(draws), bulk_ess(chains)),
        "rhat": np.where(fixed, np.nan, rhat(chains)),
        "geweke_z": geweke_z(chains),
    }


def _modes_and_errors(posterior: ModelPosterior) -> list[dict[str, Floats]]:
    """Carry the normal approximation at the mode over to each result (the delta method)."""
    metric, size, nudge = posterior.curvature_at_mode(), len(posterior.mode), 1e-5

    def results(positions: Floats) -> list[Floats]:
        return [quantity.draws for quantity in posterior.target.results(posterior.layout.unflatten(positions))]

    modes = [values[0] for values in results(posterior.mode[None])]
    variances = [np.zeros(np.shape(mode)) for mode in modes]
    for first in range(0, size, DIRECTIONS_AT_ONCE):
        directions = metric.push(np.eye(min(DIRECTIONS_AT_ONCE, size - first), size, first))
        for variance, mode, moved in zip(variances, modes, results(posterior.mode + nudge * directions), strict=True):
            variance += (((moved - mode) / nudge) ** 2).sum(axis=0)
    return [
        {"mode": mode, "standard_error": np.sqrt(variance)} for mode, variance in zip(modes, variances, strict=True)
    ]
