"""Hands draws to ArviZ."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from monitor.analysis.results import Part
from monitor.errors import MonitorError
from monitor.inference.sampler import CHAINS
from monitor.inference.target import Quantity


def _require_arviz() -> None:
    if not (find_spec("arviz") and find_spec("h5netcdf")):
        raise MonitorError("Saving draws needs ArviZ. Install it with: pip install 'rater-monitor[arviz]'")


def inference_data(parts: list[tuple[Part, list[Quantity]]]) -> Any:
    """Return one variable for each parameter, with axes of pools and attributes if needed. Missing entries are NaN."""
    _require_arviz()
    import arviz
    import xarray

    length = min(part.diagnostics.draws for part, _ in parts) // CHAINS
    pooled = any(part.pool for part, _ in parts)
    attributes = {quantity.attribute for _, quantities in parts for quantity in quantities} - {None}
    arrays = []
    for part, quantities in parts:
        for quantity in quantities:
            draws = np.where(quantity.where, quantity.draws, np.nan)
            draws = draws.reshape(CHAINS, len(draws) // CHAINS, *draws.shape[1:])[:, :length]
            axes: dict[str, Any] = {"chain": range(CHAINS), "draw": range(length)}
            axes |= {"step_number" if axis == "step" else axis: list(its) for axis, its in quantity.axes.items()}
            array = xarray.DataArray(draws, axes, list(axes), quantity.name)
            if quantity.attribute and len(attributes) > 1:
                array = array.expand_dims(attribute=[quantity.attribute], axis=2)
            if not np.isnan(draws).all():
                arrays.append(array.expand_dims(pool=[part.pool or ""], axis=2) if pooled else array)
    posterior = xarray.merge(arrays, compat="no_conflicts", join="outer")
    if arviz.__version__.startswith("0."):  # ArviZ 1 replaced InferenceData with xarray's DataTree
        return arviz.InferenceData(posterior=posterior)
    return xarray.DataTree.from_dict({"posterior": posterior})


def check_destination(path: Path, ratings: Path) -> None:
    """Refuse, before any time is spent on a fit, to save its draws where they cannot or must not go."""
    _require_arviz()
    if not path.parent.is_dir():
        raise MonitorError(f"The draws cannot be saved, because there is no folder {path.parent}.")
    if path.exists() and path.samefile(ratings):
        raise MonitorError(f"Saving the draws as {path} would overwrite the ratings.")


def save(draws: Any, path: Path) -> None:
    try:
        draws.to_netcdf(str(path))
    except OSError as error:
        raise MonitorError(f"The draws cannot be saved as {path}: {error}") from None
