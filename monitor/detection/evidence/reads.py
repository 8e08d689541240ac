"""A rater's reads, and the signals drawn from their residuals."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor._util.arrays import Bools, Floats, Ints, Texts, Times
from monitor.detection.evidence.calibration import Calibration, blur, own_flatness
from monitor.detection.evidence.residuals import Residuals
from monitor.detection.evidence.signals import Disagreement, Series, Signal
from monitor.detection.evidence.timeline import Pattern, Timeline
from monitor.live_fit.curves import PoolCurves
from monitor.ratings.ledger import Ledger

Array = TypeVar("Array", bound=NDArray[Any])


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Judged:
    """Reads that a sequential test can be run on."""

    timeline: Timeline
    ledger: Ledger
    group_numbers: Ints

    def __len__(self) -> int:
        return len(self.timeline)

    def split(self, pattern: Pattern) -> tuple[Bools, Bools | None]:
        """Return the reads that a fault affects, and those that it is measured against, if any."""
        affected = self.timeline.since(pattern.onset)
        if pattern.shape == "offset":
            return affected, None
        if pattern.group is None:
            return affected, ~affected
        affected &= self.group_numbers == self.ledger.attribute().groups.numbers.get(pattern.group, -2)
        return affected, (self.group_numbers >= 0) & ~affected

    def count(self, series: Series, reads: Bools) -> int:
        """Return how many responses are among those `reads` that bear on the series."""
        return len(np.unique(self.ledger.response[self.timeline.reads[reads & series.informative]]))


@dataclass(frozen=True, eq=False)
class RaterReads(Judged):
    """One rater's reads, oldest first. Plugins use the properties, which are read-only."""

    table: Residuals
    curves: PoolCurves
    calibration: Calibration
    partner_counts: Ints
    """For each read, how many reads its main partner's fit rests on."""
    baseline: tuple[float, float]
    """The rater's fitted severity and centrality, in points from the standard; residuals are measured from these."""

    @property
    def domains(self) -> tuple[str, ...]:
        return tuple(self.ledger.domains.labels[: len(self.curves.scales)])

    @cached_property
    def response_ids(self) -> Texts:
        labels = self.ledger.responses.labels
        return _read_only(np.array([labels[number] for number in self.ledger.response[self.timeline.reads]], object))

    @property
    def rated_at(self) -> Times:
        return _read_only(self.timeline.rated_at.view())

    @cached_property
    def groups(self) -> Texts:
        """Each response's group, or the empty string."""
        return _read_only(np.array([*self.ledger.attribute().groups.labels, ""], object)[self.group_numbers])

    @cached_property
    def scores(self) -> Floats:
        """Reads × domains; NaN where there is no usable score."""
        return self._scores_of(self.timeline.reads)

    @cached_property
    def partner_scores(self) -> Floats:
        """The scores of the weightiest other read of each response; NaN where there is none."""
        return self._scores_of(self.table["partner_read"])

    @cached_property
    def residuals(self) -> Floats:
        """Reads × domains: how far each score is above what the other reads suggest that this rater would give."""
        return _read_only(np.where(self.table["usual"][:, 1:] > 0, self.table["gap"][:, 1:], np.nan))

    @cached_property
    def compared(self) -> Bools:
        """Whether another rater or the expert also scored the response."""
        return _read_only(self.table["partner_read"] >= 0)

    @cached_property
    def partners(self) -> Ints:
        return _read_only(self.ledger.rater.take(self.table["partner_read"]))

    @cached_property
    def severity(self) -> Signal:
        return self._signal("severity", self.baseline[0] + self.table["severity"], self.table["severity_weight"])

    @cached_property
    def centrality(self) -> Signal:
        table = self.table
        by_total = table["lean"] * table["severity_weight"] / self.calibration.severity
        by_spread = table["flatness_weight"] / self.calibration.flatness
        flatness = own_flatness(table, self.calibration.by_cause, self.calibration.by_group)
        weight = table["lean"] * by_total + by_spread
        residual = (by_total * table["severity"] + by_spread * flatness) / (weight + 1e-300)
        useful = weight > 1e-6 * table["severity_weight"]
        return self._signal("centrality", self.baseline[1] + residual, weight * useful)

    @cached_property
    def disagreement(self) -> Disagreement:
        usual, noise = self.table["usual"] * self.calibration.gap, blur(self.timeline.reads, self.curves)
        return Disagreement(self.table["gap"], usual, noise, self.calibration.quantiles)

    def only(self, which: Bools) -> Self:
        table, counts = self.table[which], self.partner_counts[which]
        return replace(
            self, timeline=self.timeline[which], group_numbers=table["group"], table=table, partner_counts=counts
        )

    def shifted(self, name: str, points: Floats) -> Self:
        """Return these reads as they would be with `points` less severity or centrality on each."""
        table = self.table.copy()
        harshness = points * (table["lean"] if name == "centrality" else 1)
        table["severity"] -= harshness
        table["gap"] += (harshness * table["slope"])[:, None] * (table["usual"] > 0)
        if name == "centrality":
            table["flatness"] -= points
        return replace(self, table=table)

    def steadied(self, ratio: Floats) -> Self:
        """Return these reads, allowing for so many times the usual variance: reads × series, or reads × 1."""
        table = self.table.copy()
        table["severity_weight"] /= ratio[:, 0]
        table["flatness_weight"] /= ratio[:, 0]
        table["usual"] *= ratio
        return replace(self, table=table)

    def _signal(self, name: str, values: Floats, weights: Floats) -> Signal:
        usual_weight = weights.sum() / max(np.count_nonzero(weights), 1) + 1e-12
        shared = self.table["partner_share"] / np.sqrt(usual_weight * (self.partner_counts + 2))
        values = _read_only(np.where(weights > 0, values, np.nan))
        return Signal(values, _read_only(weights.view()), self.partners, shared, name)

    def _scores_of(self, reads: Ints) -> Floats:
        usable = (self.ledger.categories(reads, self.curves.scales) >= 0) & (reads >= 0)[:, None]
        return _read_only(np.where(usable, self.ledger.scores[reads, : len(self.curves.scales)], np.nan))
