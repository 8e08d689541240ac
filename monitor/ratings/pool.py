"""One pool's reads as monitoring follows them: whose each is, and which can be compared."""

from array import array

import numpy as np

from monitor._util.arrays import Bools, Ints
from monitor.ratings.comparisons import References
from monitor.ratings.ledger import Ledger, grown
from monitor.ratings.rows import Rows


class Pool:
    def __init__(self, name: str) -> None:
        self.name, self.ledger, self.references = name, Ledger(name), References()
        self.compared = 0
        """How many responses have been read more than once."""
        self.corrections = 0
        """How many times a read has been corrected."""
        self.is_set_aside = np.zeros(0, bool)
        """For each read, whether it is no evidence: a key that seems wrong, or a read under a fault that is over."""
        self._own_reads: list[array[int]] = []

    def absorb(self, rows: Rows, times: Ints | None = None, known_arrival: int = -1) -> tuple[Ints, Ints]:
        """Take in rows, as `Ledger.absorb` does."""
        ledger, known = self.ledger, len(self.ledger)
        touched, corrected = ledger.absorb(rows, times, known_arrival)
        self._own_reads += [array("q") for _ in range(len(self._own_reads), len(ledger.raters))]
        for read, rater in enumerate(ledger.rater[known : len(ledger)].tolist(), known):
            self._own_reads[rater].append(read)
        self.compared += self.references.add(ledger, touched)
        self.corrections += len(corrected)
        self.is_set_aside = grown(self.is_set_aside, len(ledger), False)
        return touched, corrected

    def reads_of(self, rater: int) -> Ints:
        """Return a rater's reads, in the order of their arrival."""
        return np.array(self._own_reads[rater], np.int64)

    def count(self, rater: int) -> int:
        return len(self._own_reads[rater])

    def is_expert(self, rater: int) -> bool:
        is_criterion = self.ledger.is_criterion
        return bool(is_criterion[self._own_reads[rater][0]] and is_criterion[self.reads_of(rater)].all())

    def is_automated(self, rater: int) -> bool:
        return bool(self.ledger.is_automated[self._own_reads[rater][-1]])

    def is_compared(self, reads: Ints) -> Bools:
        """Whether each read's response has been scored more than once."""
        return np.asarray(self.references.slots[self.ledger.response[reads], 1] >= 0)
