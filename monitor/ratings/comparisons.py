"""Sets each read beside the other reads of its response."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor._util.arrays import Bools, Floats, Ints, distinct
from monitor.ratings.ledger import Ledger, agreed_group, grown
from monitor.ratings.scales import Scale

SLOTS = 16
"""A read is compared with at most this many others, so that a check paper costs no more than a few responses."""


@dataclass(frozen=True)
class Entries:
    """Some reads, by their numbers in the ledger."""

    read: Ints
    rater: Ints
    category: Ints
    """Reads × domains; -1 where there is no usable score."""
    is_criterion: Bools


@dataclass(frozen=True)
class Comparisons:
    """Some reads, and for each the independent reads of the same response by other raters."""

    own: Entries
    others: Entries
    owner: Ints
    """For each of `others`, its position in `own`. It never falls."""
    group: Ints
    """For each of `own`, the ledger's number for the response's group, or -1."""

    def __len__(self) -> int:
        return len(self.group)

    def adder(self, weights: Floats) -> Any:
        """Return the sparse matrix that turns values for `others` into a weighted sum for each of `own`."""
        from scipy.sparse import csr_array  # slow to import, and every command loads the detectors

        starts = np.searchsorted(self.owner, np.arange(len(self) + 1))
        return csr_array((weights, np.arange(len(weights)), starts), shape=(len(self), len(weights)))


class References:
    """The reads that a response's other reads are compared with: its earliest, and always the expert's."""

    def __init__(self) -> None:
        self.slots: NDArray[Any] = np.zeros((0, SLOTS), np.int32)
        self.key = np.zeros(0, np.int64)
        """Each response's read by the expert, or -1."""
        self._listed = np.zeros(0, bool)

    def add(self, ledger: Ledger, reads: Ints) -> int:
        """List those of `reads` that have a score and are not yet listed. Return how many are a response's second."""
        self.slots, self.key = grown(self.slots, len(ledger.responses), -1), grown(self.key, len(ledger.responses), -1)
        self._listed = grown(self._listed, len(ledger), False)
        new = reads[~self._listed[reads] & ledger.is_scored[reads]]
        self._listed[new] = True
        new = new[np.argsort(ledger.response[new], kind="stable")]
        response = ledger.response[new]
        slot = (self.slots[response] >= 0).sum(axis=1) + np.arange(len(new)) - np.searchsorted(response, response)
        self.slots[response[slot < SLOTS], slot[slot < SLOTS]] = new[slot < SLOTS]

        keys = reads[ledger.is_criterion[reads] & self._listed[reads]]
        crowded_out = keys[(self.slots[ledger.response[keys]] != keys[:, None]).all(axis=1)]
        self.slots[ledger.response[crowded_out], -1] = crowded_out

        responses = distinct(ledger.response[reads])
        owner, place = np.nonzero(self.slots[responses] >= 0)
        listed = self.slots[responses[owner], place]
        keys = listed[ledger.is_criterion[listed] & ledger.is_scored[listed]]
        self.key[responses] = -1
        self.key[ledger.response[keys]] = keys
        return int((slot == 1).sum())

    def beside(self, ledger: Ledger, reads: Ints) -> Ints:
        """Return `reads` and the listed reads of the same responses."""
        listed = self.slots[ledger.response[reads]]
        return distinct(reads, listed[listed >= 0])

    def others(self, ledger: Ledger, reads: Ints, ignored: Bools) -> tuple[Ints, Ints]:
        """Return other raters' reads of the same responses, and the place in `reads` that each goes with."""
        listed = self.slots[ledger.response[reads]]
        owner, slot = np.nonzero(listed >= 0)
        other = listed[owner, slot]
        kept = (ledger.rater[other] != ledger.rater[reads[owner]]) & ~ignored[other]
        return other[kept], owner[kept]

    def groups(self, ledger: Ledger, responses: Ints, attribute: str | None = None) -> Ints:
        """Return the group that each response's reads agree on, or -1."""
        listed = self.slots[responses]
        owner, slot = np.nonzero(listed >= 0)
        return agreed_group(owner, ledger.attribute(attribute).group[listed[owner, slot]], len(responses))

    def compare(self, ledger: Ledger, reads: Ints, scales: tuple[Scale, ...], ignored: Bools) -> Comparisons:
        """Set `reads` beside the other people's reads of their responses."""
        other, owner = self.others(ledger, reads, ignored)
        other, owner = (each[~ledger.is_automated[other]] for each in (other, owner))
        group = self.groups(ledger, ledger.response[reads])
        category = ledger.categories(np.concatenate([reads, other]), scales)
        scored = (category[len(reads) :] >= 0).any(axis=1)
        owner, other = owner[scored], other[scored]
        return Comparisons(
            Entries(reads, ledger.rater[reads], category[: len(reads)], ledger.is_criterion[reads]),
            Entries(other, ledger.rater[other], category[len(reads) :][scored], ledger.is_criterion[other]),
            owner,
            group,
        )
