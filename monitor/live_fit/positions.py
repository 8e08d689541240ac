"""Each rater's current fitted values in one pool, and the standard that they are measured from."""

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.live_fit.pool_fit import FACETS, PoolModel
from monitor.live_fit.protocol import OwnReads, Tracker
from monitor.ratings.comparisons import Comparisons
from monitor.ratings.ledger import Ledger, grown

LEAST_FITTED_READS = 10
"""A rater with fewer is no part of the standard."""


class Positions:
    """Starts from a pool fit, and follows the rater refits made after it. A newcomer starts at the prior's mean."""

    def __init__(self, model: PoolModel, trackers: dict[str, Tracker], ledger: Ledger) -> None:
        self.model, self._trackers, self._ledger = model, trackers, ledger
        self.of = {name: np.zeros((0, len(fit.prior_mean))) for name, fit in model.fits.items()}
        """By model: raters × parameters."""
        self._fitted_reads = np.zeros(0, np.int64)
        self._is_expert = np.zeros(0, bool)
        self._linked = np.zeros(0, np.int64)
        self._standards: dict[int, dict[str, Floats]] = {}
        """By linked set, until a position next changes."""
        self.make_room()
        raters = ledger.raters.add(model.rater_ids)
        self._linked[raters] = model.linked
        for name, fit in model.fits.items():
            self.of[name][raters] = fit.positions

    def make_room(self) -> None:
        """Allow for raters who have joined."""
        size = len(self._ledger.raters)
        for name, fit in self.model.fits.items():
            self.of[name] = grown(self.of[name], size, fit.prior_mean)
        self._fitted_reads, self._linked = grown(self._fitted_reads, size, 0), grown(self._linked, size, 0)
        self._is_expert = grown(self._is_expert, size, False)

    def rest_on(self, reads: Ints) -> None:
        """Note that the positions of these reads' raters were fitted to them."""
        raters, place, counts = np.unique(self._ledger.rater[reads], return_inverse=True, return_counts=True)
        self._fitted_reads[raters] = counts
        self._is_expert[raters] = np.bincount(place, self._ledger.is_criterion[reads]) == counts
        self._standards.clear()

    def parameters(self, name: str, positions: Floats) -> dict[str, Floats]:
        return self._trackers[name].parameters(self.model.fits[name], positions)

    def own_reads(self, name: str, comparisons: Comparisons) -> OwnReads:
        """A partner with few reads counts for less, because their position is less certain."""
        partner, positions = comparisons.others.rater, self.of[name]
        trust = (self._fitted_reads[partner] + 1) / (self._fitted_reads[partner] + 2)
        modelled = {label: number for number, label in enumerate(self.model.groups)}
        group = np.array([*(modelled.get(label, -1) for label in self._ledger.attribute().groups.labels), -1])
        return OwnReads(
            comparisons, group[comparisons.group], positions[comparisons.own.rater], positions[partner], trust
        )

    def standard(self, rater: int) -> dict[str, Floats]:
        """Return the median of each facets parameter over the raters that this one is linked with."""
        if (linked := int(self._linked[rater])) not in self._standards:
            peers = (self._linked == linked) & (np.arange(len(self._linked)) < len(self._ledger.raters))
            peers &= ~self._is_expert | self._is_expert[peers].all()
            peers &= self._fitted_reads >= min(LEAST_FITTED_READS, self._fitted_reads[peers].max())
            named = self.parameters(FACETS, self.of[FACETS][peers])
            self._standards[linked] = {name: np.median(each, axis=0) for name, each in named.items()}
        return self._standards[linked]
