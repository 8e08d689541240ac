"""What a model needs in order to be refitted one rater at a time."""

from dataclasses import dataclass
from typing import Any, Protocol

from jax import Array

from monitor._util.arrays import Floats, Ints
from monitor.ratings.comparisons import Comparisons
from monitor.ratings.reads import Reads


@dataclass(frozen=True)
class PoolFit:
    """A model's posterior mode for one pool."""

    shared: dict[str, Any]
    """The arrays that all raters have in common."""
    positions: Floats
    """Raters × parameters, unconstrained."""
    prior_mean: Floats
    prior_sd: Floats
    """The normal prior on one rater's position."""
    converged: bool


@dataclass(frozen=True)
class OwnReads:
    """Some raters' reads, rater by rater and oldest first, with what others say of the same responses."""

    comparisons: Comparisons
    group: Ints
    """The model's number for each response's group, or -1."""
    start: Floats
    """The last position of each read's rater."""
    partners: Floats
    """The position of each other read's rater."""
    trust: Floats
    """The power, below 1, that allows for the doubt about that position."""


class Tracker(Protocol):
    def fit_pool(self, reads: Reads, cut_score: float | None, previous: PoolFit | None) -> PoolFit:
        """Find the mode for the whole pool, starting from `previous`, which has the same shapes."""

    def rater_data(self, fit: PoolFit, own: OwnReads) -> tuple[Any, Any]:
        """Return two pytrees for `log_likelihood`: constants, and arrays whose last axis is the reads."""

    def log_likelihood(self, position: Array, constants: Any, reads: Any) -> Array:
        """Return each read's log likelihood, given the other reads of its response."""

    def parameters(self, fit: PoolFit, positions: Floats) -> dict[str, Floats]:
        """Return the named parameters at positions with any leading axes."""
