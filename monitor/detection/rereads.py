"""Asks for second reads within the programme's share, and matches them to the reads that come back."""

import hashlib
from collections import Counter, deque
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import takewhile

import numpy as np

from monitor._util.arrays import Ints
from monitor.detection.programme import MonitoredPool, Programme, Subject
from monitor.detection.review.suspicions import Suspicions
from monitor.records.rereads import Reread

EARLY_READS = 20
"""A person who had an alert in their last window has their first responses read again, up to so many requests."""
RESERVE, RESERVE_SHARE = 1.0, 0.1
"""Requests that are held back for a pressing suspicion: so many for each rater, but at most this share of them all."""


class Rereads:
    def __init__(self, programme: Programme, suspicions: Suspicions, saved: Iterable[Reread] = ()) -> None:
        self._programme, self._suspicions = programme, suspicions
        self._asked = {(each.pool, each.response_id): each for each in saved}
        self._waiting = {key: each for key, each in self._asked.items() if each.state == "waiting"}
        self._drawn: deque[tuple[str, int]] = deque()
        """The responses that chance has picked, and that have not been asked for yet."""
        self._early: deque[tuple[Subject, str, int]] = deque()
        """Likewise those that an earlier window's scorecard has picked, with their raters."""
        self.changed: dict[tuple[str, str], Reread] = {}
        """What has not been saved."""
        suspicions.asked.update(
            Subject(each.about, each.name) for each in self._asked.values() if each.about and each.name
        )

    def note(self, monitored: MonitoredPool, touched: Ints) -> None:
        """Match new reads to requests, and draw from new responses. The draw depends on nothing but a response's id."""
        settings, ledger = self._programme.settings.rereads, monitored.pool.ledger
        if not (settings or self._waiting):
            return
        touched = touched[~ledger.is_automated[touched]]
        is_first = monitored.scores.queue.first[ledger.response[touched]] == touched
        to_read_early = self._programme.settings.scorecard.raters_to_read_early()
        for response, rater, first in zip(
            ledger.response[touched].tolist(), ledger.rater[touched].tolist(), is_first, strict=True
        ):
            key = monitored.name, ledger.responses.labels[response]
            if request := self._asked.get(key):
                if request.state != "answered" and (name := ledger.raters.labels[rater]) not in request.not_by:
                    self._keep(request.model_copy(update={"state": "answered", "answered_by": name}))
            elif settings and first and _chance(key[1]) < settings.share * settings.random_share:
                self._drawn.append((monitored.name, response))
            elif settings and first and (name := ledger.raters.labels[rater]) in to_read_early:
                self._early.append((Subject("person", name), monitored.name, response))

    def ask(self, now: datetime) -> list[Reread]:
        """Give up requests that are overdue, and return new ones: as many as the first reads so far allow."""
        if (settings := self._programme.settings.rereads) is None:
            return []
        overdue = now - timedelta(hours=settings.lapse_hours)
        for request in list(takewhile(lambda each: each.requested_at <= overdue, self._waiting.values())):
            self._keep(request.model_copy(update={"state": "lapsed"}))

        first_reads = sum(len(pool.scores.queue.reads) for pool in self._programme.pools.values())
        allowed, new = int(settings.share * first_reads + 1e-9) - len(self._asked), list[Reread]()
        while self._drawn and len(new) < allowed:
            if self._is_free(*(drawn := self._drawn.popleft())):
                new.append(self._request(*drawn, now))
        while self._early and len(new) < allowed:
            subject, pool, response = self._early.popleft()
            if self._suspicions.asked[subject] < EARLY_READS and self._is_free(pool, response):
                past = self._programme.settings.scorecard.past_of(subject.name).values()
                new.append(self._direct(subject, pool, response, now, any(each.about_groups for each in past)))
        if len(new) < allowed:
            waiting = Counter(
                Subject(each.about, each.name) for each in self._waiting.values() if each.about and each.name
            )
            reserve = int(min(RESERVE_SHARE * settings.share * first_reads, RESERVE * len(self._programme.members)))
            chosen = self._suspicions.choose(waiting, self._is_free, allowed - len(new), reserve)
            for subject, suspicion, pool, response in chosen:
                new.append(self._direct(subject, pool, response, now, suspicion.about_fairness))
        return sorted(new, key=lambda each: _chance(each.response_id[::-1]))

    def _is_free(self, pool: str, response: int) -> bool:
        monitored = self._programme.pools[pool]
        is_asked = (pool, monitored.pool.ledger.responses.labels[response]) in self._asked
        return not is_asked and bool(monitored.scores.is_read_once(np.array([response]))[0])

    def _direct(self, subject: Subject, pool: str, response: int, now: datetime, about_fairness: bool) -> Reread:
        self._suspicions.asked[subject] += 1
        return self._request(pool, response, now, about=subject.about, name=subject.name, about_fairness=about_fairness)

    def _request(self, pool: str, response: int, now: datetime, **reason: object) -> Reread:
        its = self._programme.pools[pool].pool
        readers = (
            its.ledger.raters.labels[its.ledger.rater[read]] for read in its.references.slots[response] if read >= 0
        )
        given = {"pool": pool, "response_id": its.ledger.responses.labels[response], "not_by": sorted(readers)}
        return self._keep(Reread.model_validate(given | {"requested_at": now} | reason))

    def _keep(self, request: Reread) -> Reread:
        key = request.pool, request.response_id
        self._asked[key] = self.changed[key] = self._waiting[key] = request
        if request.state != "waiting":
            del self._waiting[key]
        return request


def _chance(text: str) -> float:
    """Return a number from 0 to 1 that is as good as random, and the same after a restart."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest()) / 2**48
