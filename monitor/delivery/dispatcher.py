"""Empties the outbox. Each channel has a thread of its own, so that none waits for another."""

import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import structlog

from monitor._util.logs import describe_error
from monitor._util.phrases import counted
from monitor._util.threads import in_thread
from monitor.context import Context
from monitor.delivery.alarms import clear_alarm, raise_alarm
from monitor.delivery.sender import Outcome, Sender
from monitor.records.messages import DeliveryError, Message
from monitor.storage import outbox
from monitor.storage.outbox import CLOCK_SLACK, FAILED_REST, UNDELIVERED, Delivery

LONGEST_BACK_OFF = 60
LONGEST_RETRY_AFTER = 24 * 60 * 60
ATTEMPTS_BEFORE_ALARM = 4
MOST_ATTEMPTS = 5000
"""About three and a half days of back-off."""
KEEP_FAILED = timedelta(days=7)
"""A failed delivery is given up once its message is this old."""
ABANDON_SECONDS = 600
"""A send that has hung this long is taken to have failed, and is made again."""
SHORT_WAIT = 10
"""`flush` sits out a Retry-After of up to this many seconds."""
FLUSH_SECONDS = 20
"""After this long, `flush` leaves the rest of a failing channel's deliveries for the next time."""
CLOSING_SECONDS = 5

log = structlog.get_logger()


class Dispatcher:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._dispatched_with: Context | None = None
        self._workers: dict[str, _ChannelWorker] = {}
        self._closing = threading.Event()
        self._lock = threading.Lock()

    def reconfigure(self, context: Context) -> None:
        """Use new settings from each channel's next round on."""
        self._context = context

    def dispatch(self, now: datetime) -> None:
        """Start on each channel that has a delivery due, and return at once."""
        context = self._context
        rest = FAILED_REST if context is self._dispatched_with else timedelta(0)  # new settings may fix a channel
        self._start(outbox.channels_due(context.store, now, rest), now, insist=False)
        self._dispatched_with = context

    def flush(self, now: datetime) -> None:
        """Try the undelivered messages whatever their back-off, and any alarms that this raises, and wait."""
        self.wait()
        self._start({each.channel for each in outbox.deliveries(self._context.store, UNDELIVERED)}, now, insist=True)
        self.wait()
        untried = (each for each in outbox.deliveries(self._context.store, ["waiting"]) if not each.next_attempt_at)
        self._start({delivery.channel for delivery in untried}, now, insist=False)
        self.wait()

    def wait(self, seconds: float | None = None) -> None:
        """Wait for the rounds under way to end."""
        start = time.monotonic()
        for worker in list(self._workers.values()):
            worker.thread.join(None if seconds is None else max(0, start + seconds - time.monotonic()))

    def close(self) -> None:
        """Start no more sends, and give those under way a moment to finish and be recorded."""
        with self._lock:
            self._closing.set()
        self.wait(CLOSING_SECONDS)

    def _start(self, channels: Iterable[str], now: datetime, insist: bool) -> None:
        with self._lock:
            for name in channels:
                worker = self._workers.get(name) or _ChannelWorker(name, self._closing)
                if not worker.thread.is_alive() and not self._closing.is_set():
                    worker.start(self._context, now, insist)
                    self._workers[name] = worker


@dataclass(frozen=True)
class _Send:
    outcome: Future[Outcome]
    started_at: datetime


class _ChannelWorker:
    """Delivers one channel's messages in order, a round at a time."""

    def __init__(self, name: str, closing: threading.Event) -> None:
        self.thread = threading.Thread()
        self._name, self._closing = name, closing
        self._sender: Sender | None = None
        self._free_at = 0.0
        # Sends that are still hanging, or whose outcome a full disk refused, must not be made again.
        self._unrecorded: dict[str, _Send] = {}

    def start(self, context: Context, now: datetime, insist: bool) -> None:
        if self._sender is None or self._sender.choice is not context.settings.channels.get(self._name):
            self._sender = Sender(context.settings, context.plugins, self._name)
        self._context, self._began_at, self._began = context, now, time.monotonic()
        self.thread = threading.Thread(target=self._run, args=(self._sender, insist), name=self._name, daemon=True)
        self.thread.start()

    def _now(self) -> datetime:
        return self._began_at + timedelta(seconds=time.monotonic() - self._began)

    def _run(self, sender: Sender, insist: bool) -> None:
        try:
            self._round(sender, insist)
        except Exception as error:
            log.error("deliveries could not be recorded", channel=self._name, error=describe_error(error))

    def _round(self, sender: Sender, insist: bool) -> None:
        queue = self._undelivered()
        asked = [each.next_attempt_at for each in queue if each.asked_to_wait and each.next_attempt_at]
        if not self._sit_out(max(asked, default=None), insist):
            return
        tried: list[Delivery] = []
        passed_over: list[Delivery] = []
        held_up: set[str | None] = set()
        while queue and not self._closing.is_set():
            delivery = queue.pop(0)
            if delivery.topic and delivery.topic in held_up:
                continue
            if delivery.state == "failed" and [each.state for each in tried[-2:]] == ["failed", "failed"]:
                passed_over.append(delivery)  # the channel still refuses, unless a new message shows otherwise
                continue
            delivery = self._attempt(sender, delivery)
            if insist and delivery.asked_to_wait and self._sit_out(delivery.next_attempt_at, insist):
                delivery = self._attempt(sender, delivery)
            tried.append(delivery)
            if delivery.state == "sent":
                queue, passed_over = passed_over + queue, []
            elif delivery.state == "waiting":
                held_up.add(delivery.topic)
                patient = insist and time.monotonic() - self._began < FLUSH_SECONDS
                if delivery.asked_to_wait or not (patient or _may_be_the_message(tried)):
                    break
                queue = _least_tried_first(queue)
        if due := [each.next_attempt_at for each in tried if each.next_attempt_at]:
            outbox.postpone(self._context.store, self._name, self._now(), max(due))
        self._review_alarm(tried)

    def _undelivered(self) -> list[Delivery]:
        """Return what is still to be sent, after setting aside the failed deliveries that are overtaken or too old."""
        store, now = self._context.store, self._now()
        found = outbox.deliveries(store, UNDELIVERED, self._name)
        if any(each.last_attempt_at and each.last_attempt_at > now + CLOCK_SLACK for each in found):
            outbox.forget_future(store, self._name, now)
        if failed := [each.message for each in found if each.state == "failed"]:
            outbox.supersede(store, None, self._name)
            for message in failed:
                if now - message.created_at > KEEP_FAILED and outbox.give_up(store, message.id, self._name):
                    log.warning("given up", channel=self._name, id=message.id, kind=message.event)
        return outbox.deliveries(store, UNDELIVERED, self._name)

    def _sit_out(self, until: datetime | None, insist: bool) -> bool:
        """Return whether the time that the receiver asked for has come, waiting for it in a flush if it is near."""
        seconds = (until - self._now()).total_seconds() if until else 0
        return seconds <= 0 or (insist and seconds <= SHORT_WAIT and not self._closing.wait(seconds))

    def _attempt(self, sender: Sender, delivery: Delivery) -> Delivery:
        message = delivery.message
        send = self._send(sender, message)
        seconds = self._context.settings.alerting.send_timeout_seconds
        finished = bool(wait([send.outcome], seconds).done)
        failure = send.outcome.result() if finished else DeliveryError(f"no answer within {seconds:g} seconds")
        self._free_at = time.monotonic() + sender.seconds_between
        delivery = _after_attempt(delivery, failure, self._now())
        outbox.record_attempt(self._context.store, delivery)
        if finished:
            del self._unrecorded[message.id]
        if failure is None:
            log.info("delivered", channel=self._name, id=message.id, kind=message.event)
        else:
            log.warning("not delivered", channel=self._name, id=message.id, state=delivery.state, error=delivery.error)
        return delivery

    def _send(self, sender: Sender, message: Message) -> _Send:
        send = self._unrecorded.get(message.id)
        if send is None or (
            not send.outcome.done() and (self._now() - send.started_at).total_seconds() > ABANDON_SECONDS
        ):
            self._closing.wait(self._free_at - time.monotonic())
            self._unrecorded[message.id] = send = _Send(in_thread(lambda: sender.send(message)), self._now())
        return send

    def _review_alarm(self, tried: list[Delivery]) -> None:
        """The alarm stands until a message has got through and none is left failed."""
        context, now, key = self._context, self._now(), f"channel:{self._name}"
        left = self._undelivered()
        failed = [each for each in left if each.state == "failed"]
        if stuck := [each for each in left if each.state == "waiting" and each.attempts >= ATTEMPTS_BEFORE_ALARM]:
            news = f"is not delivering: {stuck[0].error}. Its messages are kept, and tried again."
        elif failed:
            news = (
                f"has not taken {counted(len(failed), 'message')}: {failed[0].error}. "
                "Each is sent when the channel works again, or given up after a week or by `give-up`."
            )
        else:
            if any(each.state == "sent" for each in tried) and not any(each.error for each in left):
                lost = len(outbox.deliveries(context.store, ["given_up"], self._name))
                clear_alarm(context, key, now, f"Given up so far: {counted(lost, 'message')}." if lost else "")
            return
        raise_alarm(context, key, f"The channel {self._name} {news}", now, silent_channel=self._name)


def _may_be_the_message(tried: list[Delivery]) -> bool:
    """Say whether the last failure could be the fault of one message. Two in a row are the channel's."""
    *earlier, last = tried
    return last.attempts >= ATTEMPTS_BEFORE_ALARM and not (earlier and earlier[-1].state == "waiting")


def _least_tried_first(queue: list[Delivery]) -> list[Delivery]:
    """Put first the delivery that has failed least often, to tell a bad message from a bad channel.

    It may not overtake an earlier one on its own topic.
    """
    first_on_topic = {each.topic or each.message.id: each for each in reversed(queue)}.values()
    eligible = {each.message.id for each in first_on_topic}
    probe = min((each for each in queue if each.message.id in eligible), key=lambda each: each.attempts, default=None)
    return sorted(queue, key=lambda each: each is not probe)


def _after_attempt(delivery: Delivery, failure: DeliveryError | None, now: datetime) -> Delivery:
    attempts = delivery.attempts + 1
    changes: dict[str, Any] = {"state": "sent", "error": None, "next_attempt_at": None, "asked_to_wait": False}
    if failure is not None:
        reached = (*delivery.message.reached, *failure.reached)
        changes |= {
            "state": "failed",
            "error": str(failure),
            "message": delivery.message.model_copy(update={"reached": reached}),
        }
        if not failure.permanent and attempts < MOST_ATTEMPTS:
            back_off = min(2 ** (attempts - 1), LONGEST_BACK_OFF)
            seconds = max(1, min(failure.retry_after, LONGEST_RETRY_AFTER)) if failure.retry_after else back_off
            changes |= {
                "state": "waiting",
                "next_attempt_at": now + timedelta(seconds=seconds),
                "asked_to_wait": bool(failure.retry_after),
            }
    return delivery.model_copy(update=changes | {"attempts": attempts, "last_attempt_at": now})
