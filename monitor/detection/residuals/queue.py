"""What raters were getting at the time: running means over a pool's first reads, in the order of scoring."""

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.ratings.ledger import Ledger, grown

LONG_RUN, SHORT_RUN, OWN_RUN = 256, 16, 16
"""How many first reads make the queue's level, its very latest level, and the level of one rater's own responses."""


class Queue:
    """Each response's first read by a person. Check papers have none, since they are not drawn from the queue."""

    def __init__(self) -> None:
        self.first = np.zeros(0, np.int64)
        """For each response, that read or -1."""
        self._reads, self._times = np.zeros((2, 0), np.int64)
        self.reads = self._reads
        """Those reads, oldest first."""
        self._previous = np.zeros(0, np.int64)
        """For each response, the one that its first reader read before it, or -1."""
        self._latest: dict[int, int] = {}

    def add(self, ledger: Ledger, reads: Ints) -> int:
        """Take in those of `reads` that are their response's first. Return how many at the start of the queue stay."""
        count = len(ledger.responses)
        self.first, self._previous = grown(self.first, count, -1), grown(self._previous, count, -1)
        other = (
            ledger.is_criterion[reads] | ledger.is_automated[reads] | ledger.is_check[reads] | ledger.is_second[reads]
        )
        reads = reads[ledger.is_scored[reads] & ~other & (self.first[ledger.response[reads]] < 0)]
        reads = reads[np.unique(ledger.response[reads], return_index=True)[1]]
        reads = reads[np.lexsort((ledger.arrival[reads], ledger.time[reads]))]
        responses = ledger.response[reads]
        self.first[responses], previous = reads, []
        for rater, response in zip(ledger.rater[reads].tolist(), responses.tolist(), strict=True):
            previous.append(self._latest.get(rater, -1))
            self._latest[rater] = response
        self._previous[responses] = previous
        known, count = len(self.reads), len(self.reads) + len(reads)
        settled = int(self._times[:known].searchsorted(ledger.time[reads], side="right").min(initial=known))
        self._reads, self._times = grown(self._reads, count, 0), grown(self._times, count, 0)
        self._reads[known:count], self._times[known:count] = reads, ledger.time[reads]
        order = settled + self._times[settled:count].argsort(kind="stable")
        self._reads[settled:count], self._times[settled:count] = self._reads[order], self._times[order]
        self.reads = self._reads[:count]
        return settled

    def own_run(self, responses: Ints, values: Floats) -> tuple[Floats, Ints]:
        """Return the sum of `values` over each first reader's previous responses, and how many those are."""
        earlier = np.empty((OWN_RUN, len(responses)), np.int64)
        for step in range(OWN_RUN):
            earlier[step] = responses = np.where(responses >= 0, self._previous[responses], -1)
        return (values[earlier] * (earlier >= 0)).sum(axis=0), (earlier >= 0).sum(axis=0)


def others_before(values: Floats, rater: Ints, runs: tuple[int, ...]) -> list[Floats]:
    """Return, for each length of run, the mean of the values just before each one that are other raters'.

    It is drawn towards zero where they are few. Leaving a rater's own out keeps their drift from excusing itself.
    """
    place, known = np.arange(len(values)), ~np.isnan(values)
    order = np.argsort(rater.astype(np.min_scalar_type(rater.max(initial=0))), kind="stable")
    key, terms = rater[order] * len(values) + order, np.stack([np.where(known, values, 0), known])
    everyone, own = (np.hstack([np.zeros((2, 1)), each.cumsum(axis=1)]) for each in (terms, terms.take(order, axis=1)))
    means, rank = [], np.empty_like(order)
    rank[order] = place
    for run in runs:
        theirs = own[:, :-1] - own.take(key.searchsorted(key - order.clip(max=run)), axis=1)
        total, count = everyone[:, :-1] - everyone.take((place - run).clip(min=0), axis=1) - theirs.take(rank, axis=1)
        means.append(total / (count + 2))
    return means
