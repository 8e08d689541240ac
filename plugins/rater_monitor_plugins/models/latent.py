"""Each response's own posterior over grid points or classes, in NumPy."""

from typing import Any

import numpy as np

from monitor.api.models import Floats, Ints


def row_summer(response: Ints, row: Ints, shape: tuple[int, int]) -> Any:
    """Return the sparse matrix that, multiplied by a table, sums each response's rows."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(row)), (response, row)), shape)


def chances_from(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    chances: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return chances
