"""Chooses the responses whose second reads will settle the most."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from math import log

import numpy as np

from monitor._util.arrays import Bools
from monitor.detection.programme import Subject
from monitor.detection.residuals.reads import RaterReads
from monitor.detection.review.detectors import Look
from monitor.detection.review.schedule import Schedule
from monitor.detection.sequential.series import Disagreement

MOST_WAITING = 20
"""No more reads are awaited for one subject than this. Their answers may well settle it."""
ANSWERS_A_LOOK = 8
"""A subject whose responses are being read again is looked at after so many new reads."""
ENOUGH_COMPARED = 40
"""A suspicion that has had so many compared reads, and is still open, is worth half as much."""
WAITING_COST = 0.15
"""Each read that is awaited lowers the log value of another by this."""
ALREADY_FLAGGED = 4.0
"""A second fault in someone who has an alert is worth this much less: the first is being dealt with."""
ONLY_EVIDENCE = 1.2
"""A second read is worth this much more where single reads show nothing, and waiting would bring little."""
PRESSING = -4.5
"""A read that is worth this much may come out of the reserve."""
SETTLED_SURPLUS = -2.0
"""Beyond this log evidence, relative to an alert's, suspicions are alike: each is likelier true than not."""


@dataclass
class Suspicion:
    """The likeliest fault of a subject's that has no alert yet."""

    value: float
    """The log of what a second read is worth."""
    detector: str
    about_fairness: bool
    sides: list[list[tuple[str, int]]]
    """The single reads that it affects, and those that it is measured against: pool and response, the best last."""
    compared: list[float]
    """How many reads on each side are compared already, or have been asked for."""


class Suspicions:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self.asked = Counter[Subject]()
        """How many second reads have been asked for on account of each subject."""
        self._open: dict[Subject, Suspicion] = {}

    def note(self, subject: Subject, reads: RaterReads, looks: list[Look], acting: Collection[object]) -> None:
        """Keep the most pressing look that second reads bear on. `acting` has the identities of alerts already sent."""
        if (known := self._open.get(subject)) and known.detector in {"", *(each.detector.name for each in looks)}:
            del self._open[subject]
        leads = [each for each in looks if each.identity not in acting and _is_open_question(each, reads)]
        if subject.about == "pool" or not leads:
            return
        look = max(leads, key=_value)
        assert look.evidence and look.evidence.scan.pattern  # noqa: PT018
        pattern = look.evidence.scan.pattern
        affected, baseline = look.evidence.sets.split(pattern)
        value = _value(look) - ALREADY_FLAGGED * bool(acting)
        if subject not in self._open or self._open[subject].value < value:
            self._keep(subject, reads, value, [affected, baseline], look)

    def note_probation(self, subject: Subject, reads: RaterReads, fresh: Bools) -> None:
        """A verdict is as pressing as the firmest suspicion, however many reads it has had."""
        self._keep(subject, reads, 0.0, [fresh], None)

    def choose(
        self, waiting: Mapping[Subject, int], is_free: Callable[[str, int], bool], allowed: int, reserve: int
    ) -> Iterator[tuple[Subject, Suspicion, str, int]]:
        """Yield up to `allowed` responses that `is_free` allows, best first, each with the suspicion that it is for.

        The last `reserve` are kept for a pressing suspicion, so that it need not wait for more first reads.
        """
        awaited = Counter(waiting)
        queue = [(WAITING_COST * awaited[each] - it.value, each) for each, it in self._open.items()]
        heapq.heapify(queue)
        while queue and allowed > (0 if -queue[0][0] >= PRESSING else reserve):
            cost, subject = heapq.heappop(queue)
            suspicion = self._open[subject]
            # A contrast is surest when its sides have as many compared reads.
            for side in (
                sorted(range(len(suspicion.sides)), key=suspicion.compared.__getitem__)
                if awaited[subject] < MOST_WAITING
                else ()
            ):
                candidates = suspicion.sides[side]
                while candidates and not is_free(*candidates[-1]):
                    candidates.pop()
                if candidates:
                    suspicion.compared[side] += 1
                    awaited[subject] += 1
                    allowed -= 1
                    self._schedule.look_within(subject, ANSWERS_A_LOOK)
                    yield subject, suspicion, *candidates.pop()
                    heapq.heappush(queue, (cost + WAITING_COST, subject))
                    break

    def _keep(
        self,
        subject: Subject,
        reads: RaterReads,
        value: float,
        sides: list[Bools | None],
        look: Look | None,
    ) -> None:
        table, names = reads.table, [each.pool.name for each in reads.pool_scores]
        responses = reads.gather(lambda pool, each: pool.pool.ledger.response[each])
        is_alone = reads.gather(lambda pool, each: pool.is_read_once(pool.pool.ledger.response[each]))
        given = [side for side in sides if side is not None]
        single = [np.flatnonzero(side & table.is_first & is_alone)[-4 * MOST_WAITING :] for side in given]
        if look and look.tested and (worth := look.tested.worth_rereading) is not None:
            single = [each[worth[each].argsort(kind="stable")] for each in single]
        compared = [float((side & table.is_compared).sum()) for side in given]
        candidates = [
            [
                (names[pool], response)
                for pool, response in zip(table.pool[each].tolist(), responses[each].tolist(), strict=True)
            ]
            for each in single
        ]
        value -= log(1 + compared[0] / ENOUGH_COMPARED) * (value < 0)
        about_fairness = bool(look and look.evidence and (it := look.evidence.scan.pattern) and it.attribute)
        self._open[subject] = Suspicion(value, look.detector.name if look else "", about_fairness, candidates, compared)


def _value(look: Look) -> float:
    needs_rereads = isinstance(look.tested, Disagreement) or bool(look.tested and look.tested.compared is None)
    return min(look.surplus, SETTLED_SURPLUS) + ONLY_EVIDENCE * needs_rereads


def _is_open_question(look: Look, reads: RaterReads) -> bool:
    if not (look.evidence and look.evidence.scan.pattern and look.tested) or (look.alert and look.alert.good_news):
        return False
    if not look.tested.explains_scores:  # such as a quicker pace: a few second reads show whether it does harm
        return look.finding is not None and (look.finding.affected & reads.compared).sum() < ENOUGH_COMPARED
    # Ample evidence with no finding is of something too small to matter.
    return look.detector.common.level == "act" and (look.alert is not None or look.surplus < 0)
