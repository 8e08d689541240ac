"""Each rater's current fitted values in one pool, and the standard that they are measured from."""

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.detection.evidence.residuals import RaterValues
from monitor.detection.evidence.sequential import LEAST_READS
from monitor.live_fit.pool_fit import FACETS, PoolModel
from monitor.live_fit.protocol import OwnReads, Tracker
from monitor.ratings.comparisons import Comparisons
from monitor.ratings.ledger import Ledger, grown


class Roster:
    """Starts from a pool fit, and follows the rater refits made after it. A newcomer starts at the prior's mean."""

    def __init__(self, model: PoolModel, trackers: dict[str, Tracker], ledger: Ledger) -> None:
        self.model, self._trackers, self._ledger = model, trackers, ledger
        self.positions = {name: np.zeros((0, len(fit.prior_mean))) for name, fit in model.fits.items()}
        self.values = RaterValues(np.zeros(0), np.zeros(0), np.zeros(0))
        self.fitted_reads = np.zeros(0, np.int64)
        """How many compared reads each rater's values rest on."""
        self.is_expert = np.zeros(0, bool)
        self._linked = np.zeros(0, np.int64)
        self._standards: dict[int, dict[str, Floats]] = {}
        self.make_room()
        raters = ledger.raters.add(model.rater_ids)
        self._linked[raters] = model.linked
        for name, fit in model.fits.items():
            self.positions[name][raters] = fit.positions

    def make_room(self) -> None:
        """Allow for raters who have joined."""
        size, values = len(self._ledger.raters), self.values
        for name, fit in self.model.fits.items():
            self.positions[name] = grown(self.positions[name], size, fit.prior_mean)
        self.values = RaterValues(
            grown(values.severity, size, 0), grown(values.centrality, size, 0), grown(values.dispersion, size, 1)
        )
        self.fitted_reads, self._linked = grown(self.fitted_reads, size, 0), grown(self._linked, size, 0)
        self.is_expert = grown(self.is_expert, size, False)

    def settle(self, reads: Ints) -> None:
        """Bring the overall values of the raters of `reads`, which their positions rest on, up to date."""
        ledger, groups = self._ledger, max(len(self.model.groups), 1)
        raters, place = np.unique(ledger.rater[reads], return_inverse=True)
        counts = np.bincount(
            place * (groups + 1) + self.model_group(ledger.attribute().group[reads]) + 1,
            None,
            len(raters) * (groups + 1),
        )
        counts = counts.reshape(len(raters), groups + 1)
        share = counts[:, 1:] + self.model.fits[FACETS].shared["group_share"]
        share = (share / share.sum(axis=1, keepdims=True))[:, 1:]
        named = self.parameters(FACETS, self.positions[FACETS][raters])
        self.values.severity[raters] = named["severity"] + (share * named["drf_severity"]).sum(axis=1)
        self.values.centrality[raters] = named["centrality"] + (share * named["drf_centrality"]).sum(axis=1)
        self.fitted_reads[raters] = counts.sum(axis=1)
        self.is_expert[raters] = np.bincount(place, ledger.is_criterion[reads]) == counts.sum(axis=1)
        self._standards.clear()

    def model_group(self, group: Ints) -> Ints:
        """Turn the ledger's group numbers into the model's."""
        modelled = {label: number for number, label in enumerate(self.model.groups)}
        return np.array([*(modelled.get(label, -1) for label in self._ledger.attribute().groups.labels), -1])[group]

    def parameters(self, name: str, positions: Floats) -> dict[str, Floats]:
        return self._trackers[name].parameters(self.model.fits[name], positions)

    def own_reads(self, name: str, rater: int, comparisons: Comparisons) -> OwnReads:
        partner, positions = comparisons.others.rater, self.positions[name]
        trust = (self.fitted_reads[partner] + 1) / (self.fitted_reads[partner] + 2)
        return OwnReads(comparisons, self.model_group(comparisons.group), positions[rater], positions[partner], trust)

    def standard(self, rater: int) -> dict[str, Floats]:
        """Return the median of each facets parameter over the raters that this one is linked with."""
        if (linked := int(self._linked[rater])) not in self._standards:
            peers = (self._linked == linked) & ~self.is_expert
            peers &= self.fitted_reads >= min(LEAST_READS, self.fitted_reads[peers].max(initial=0))
            peers[len(self._ledger.raters) :] = False
            if not peers.any():
                peers[rater] = True
            named = self.parameters(FACETS, self.positions[FACETS][peers])
            named["overall"] = np.column_stack([self.values.severity[peers], self.values.centrality[peers]])
            middle = [(peers.sum() - 1) // 2, peers.sum() // 2]
            self._standards[linked] = {key: np.sort(v, axis=0)[middle].mean(axis=0) for key, v in named.items()}
        return self._standards[linked]

    def baseline(self, rater: int) -> tuple[float, float]:
        """Return a rater's fitted severity and centrality, in score points from the standard."""
        curves, standard = self.model.curves, self.standard(rater)["overall"]
        severity, centrality = self.values.severity[rater] - standard[0], self.values.centrality[rater] - standard[1]
        harshness = severity * curves.points_per_severity + centrality * curves.harshness_per_centrality
        return float(harshness), float(centrality * curves.points_per_centrality)
