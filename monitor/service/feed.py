"""Polls the source, outlasts one that hangs, and keeps the record of how the feed is doing."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime

from monitor._util.logs import mask
from monitor.context import Context
from monitor.intake.polling import Poller, PollResult
from monitor.storage.service import Feed, load_feed, save_feed


class FeedReader:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._timeouts = 0
        self._start_afresh()

    def poll(self, now: datetime) -> PollResult:
        # The limit doubles, so that a poll that is merely long gets done, and hung threads cannot pile up.
        limit = self.context.settings.health.poll_timeout_seconds * 2**self._timeouts
        polling = self._worker.submit(self._poller.poll, now)
        if wait([polling], limit).done:
            self._timeouts = 0
            return polling.result()
        self._timeouts += 1
        self.context.store.shut_out(self._thread)
        self._worker.shutdown(wait=False)
        self._start_afresh()
        return PollResult(problem=f"The source did not answer within {limit:g} seconds.")

    def record(self, result: PollResult, now: datetime) -> None:
        """This is written at every poll, which also shows whether the store can be written."""
        before = load_feed(self.context.store)
        after = Feed(
            first_poll_at=before.first_poll_at or now,
            last_poll_at=now,
            last_rows_at=now if result.taken else before.last_rows_at,
            problem=result.problem and mask(result.problem),
            locked=result.locked,
            failing_since=(before.failing_since or now) if result.problem else None,
        )
        save_feed(self.context.store, after)

    def _start_afresh(self) -> None:
        self._poller = Poller(self.context)
        # Unlike `call_with_timeout`, this keeps one thread, since a source's connection may be tied to it.
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="source")
        self._thread = self._worker.submit(threading.current_thread).result()
