"""Reads in the order in which they were made."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor._util.arrays import Bools, Ints
from monitor.ratings.rows import Rows


class Moment(NamedTuple):
    """A place in a timeline that holds when reads are added before it, and across restarts."""

    microseconds: int
    arrival: int


BEGINNING, END = Moment(int(np.iinfo(np.int64).min), -1), Moment(int(np.iinfo(np.int64).max), 0)


def ordering_times(rows: Rows, latest: int = BEGINNING.microseconds) -> Ints:
    """Return the times by which rows are put in order. One that has none follows all that arrived before it."""
    times, order = rows.rated_at.view(np.int64).copy(), np.argsort(rows.arrival, kind="stable")
    is_undated = np.isnat(rows.rated_at[order])
    times[order[is_undated]] = np.maximum.accumulate(np.maximum(times[order], latest))[is_undated]
    return times


@dataclass(frozen=True, eq=False)
class Timeline:
    """One entry for each of some reads, oldest first."""

    microseconds: Ints
    arrival: Ints

    def __len__(self) -> int:
        return len(self.arrival)

    def moment(self, index: int) -> Moment:
        """Return the place just before a read."""
        return Moment(int(self.microseconds[index]), int(self.arrival[index]))

    def since(self, moment: Moment) -> Bools:
        time = self.microseconds
        return np.asarray((time > moment[0]) | ((time == moment[0]) & (self.arrival >= moment[1])))

    def within(self, spans: list[tuple[Moment, Moment]]) -> Bools:
        inside = np.zeros(len(self), bool)
        for start, end in spans:
            inside |= self.since(start) & ~self.since(end)
        return inside
