"""Reads in the order in which they were made."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

import numpy as np

from monitor._util.arrays import Bools, Ints, Times
from monitor.ratings.ledger import Ledger

Shape = Literal["change", "gap", "offset"]


class Moment(NamedTuple):
    """A place in a timeline that holds when reads are added before it, and across restarts."""

    microseconds: int
    arrival: int


class Pattern(NamedTuple):
    """Which reads a fault affects: those from `onset` on, and of one group if it is a gap."""

    shape: Shape
    onset: Moment
    group: str | None = None


BEGINNING = Moment(int(np.iinfo(np.int64).min), -1)


@dataclass(frozen=True, eq=False)
class Timeline:
    reads: Ints
    """The ledger's numbers."""
    rated_at: Times
    arrival: Ints

    @classmethod
    def of(cls, ledger: Ledger, reads: Ints) -> Self:
        rated_at, arrival = ledger.rated_at[reads], ledger.arrival[reads]
        order = np.lexsort((arrival, rated_at.view(np.int64)))
        return cls(reads[order], rated_at[order], arrival[order])

    def __len__(self) -> int:
        return len(self.reads)

    def __getitem__(self, which: Bools | slice) -> "Timeline":
        return Timeline(self.reads[which], self.rated_at[which], self.arrival[which])

    def moment(self, index: int) -> Moment:
        """Return the place just before a read."""
        return Moment(int(self.rated_at.view(np.int64)[index]), int(self.arrival[index]))

    def since(self, moment: Moment) -> Bools:
        time = self.rated_at.view(np.int64)
        return np.asarray((time > moment[0]) | ((time == moment[0]) & (self.arrival >= moment[1])))

    def within(self, spans: list[tuple[Moment, Moment]]) -> Bools:
        inside = np.zeros(len(self), bool)
        for start, end in spans:
            inside |= self.since(start) & ~self.since(end)
        return inside

    def time(self, index: int) -> datetime | None:
        time: datetime | None = self.rated_at[index].item()
        return time and time.replace(tzinfo=UTC)
