"""What a detector is given about a whole pool: how its raters stand against the expert's scores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.detection.evidence.findings import Tester
from monitor.detection.evidence.rater import Alert
from monitor.detection.evidence.reads import Judged
from monitor.detection.evidence.signals import Signal
from monitor.detection.evidence.timeline import Timeline
from monitor.ratings.ledger import Ledger
from monitor.ratings.scales import Scale
from monitor.settings.detection import DetectionSettings

LEAST_READERS = 10
LEAST_OTHER_PAPERS = 4
STANDS_OUT = 3.5
"""Robust SDs from the other check papers."""
SD_PER_MAD = 1.4826


@dataclass(frozen=True)
class SuspectKey:
    """A check paper whose readers are much farther from the expert's score than those of other check papers."""

    response_id: str
    readers: int
    gap: float
    """How much lower the readers scored it than the expert, in score points."""
    usual_gap: float


@dataclass(frozen=True, eq=False)
class CheckedReads(Judged):
    """Raters' reads of the responses that the expert scored, oldest first."""

    gaps: Floats
    """The expert's score less the rater's, as a mean over the domains."""
    step: float
    """Score points from one category to the next."""

    @classmethod
    def of(cls, ledger: Ledger, timeline: Timeline, key: Ints, scales: tuple[Scale, ...]) -> Self:
        """`key` is each response's read by the expert."""
        own, expert = (ledger.categories(r, scales) for r in (timeline.reads, key[ledger.response[timeline.reads]]))
        both, steps = (own >= 0) & (expert >= 0), np.array([scale.step for scale in scales])
        usable = np.any(both, axis=1)
        gaps = ((expert - own) * both)[usable] @ steps / both[usable].sum(axis=1)
        return cls(timeline[usable], ledger, np.full(len(gaps), -1), gaps, float(steps.mean()))

    @cached_property
    def _papers(self) -> tuple[Ints, Ints, Ints]:
        """The distinct responses, which of them each read is of, and how many reads each has."""
        return np.unique(self.ledger.response[self.timeline.reads], return_inverse=True, return_counts=True)

    @cached_property
    def severity(self) -> Signal:
        """Reads of one response share the expert's error; their correlation says how large a part that is."""
        _, paper, readers = self._papers
        centred = self.gaps - self.gaps.sum() / max(len(self), 1)
        products = np.bincount(paper, centred) ** 2 - np.bincount(paper, centred**2)
        covariance = np.sum(products / np.maximum(readers - 1, 1)) / max(readers[readers > 1].sum(), 1)
        correlation = np.clip(covariance * len(self) / (centred @ centred + 1e-12), 0.25, 1)
        return Signal(self.gaps, None, paper, np.full(len(self), np.sqrt(correlation)), "against_expert")

    @cached_property
    def suspect_keys(self) -> tuple[SuspectKey, ...]:
        """A suspect stands out from all check papers, and from those read at about the same time."""
        responses, paper, readers = self._papers
        papers = np.flatnonzero(readers >= LEAST_READERS / 2)
        if len(papers) <= LEAST_OTHER_PAPERS:
            return ()
        papers = papers[np.argsort(np.bincount(paper, np.arange(len(self)))[papers] / readers[papers])]
        gaps = np.bincount(paper, self.gaps)[papers] / readers[papers]
        usual = float(np.median(gaps))
        spread = SD_PER_MAD * np.median(np.abs(gaps - usual)) * (1 + 3 / len(papers))
        limit = max(STANDS_OUT * spread, 0.6 * self.step)
        suspects = []
        for place in np.flatnonzero((np.abs(gaps - usual) > limit) & (readers[papers] >= LEAST_READERS)):
            nearest = np.argsort(np.abs(np.arange(len(papers)) - place), kind="stable")[1 : LEAST_OTHER_PAPERS + 1]
            if np.sum(np.abs(gaps[nearest] - gaps[place]) < limit / 2) < LEAST_OTHER_PAPERS / 2:
                response_id = self.ledger.responses.labels[responses[papers[place]]]
                suspects.append(SuspectKey(response_id, int(readers[papers[place]]), float(gaps[place]), usual))
        return tuple(suspects)


class PoolEvidence(Tester):
    """A pool's standing against the expert, with the sequential tests bound to the detector's share of the budget."""

    def __init__(self, reads: CheckedReads, detection: DetectionSettings, budget: float) -> None:
        super().__init__(reads, detection, budget)
        self.pool, self._reads = reads.ledger.pool, reads

    @property
    def severity(self) -> Signal:
        """How much lower each read scored its response than the expert did."""
        return self._reads.severity

    @property
    def suspect_keys(self) -> tuple[SuspectKey, ...]:
        """These keys are not held against raters."""
        return self._reads.suspect_keys


@dataclass(frozen=True)
class PoolDetector:
    """Marks a function as a detector of whole pools: it takes `PoolEvidence` and its settings, and yields alerts."""

    function: Callable[[PoolEvidence, Any], Iterable[Alert]]
