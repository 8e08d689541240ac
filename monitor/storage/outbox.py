"""Messages on their way to channels, and the record of those that have gone."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import field_validator

from monitor.records.messages import Message
from monitor.records.results import Record
from monitor.storage.inserting import insert
from monitor.storage.store import Store

DeliveryState = Literal["waiting", "sent", "failed", "superseded", "given_up"]
UNDELIVERED: tuple[DeliveryState, ...] = ("waiting", "failed")
FAILED_REST = timedelta(minutes=15)
"""A channel with only failed deliveries is tried this often."""
CLOCK_SLACK = timedelta(minutes=1)
"""An attempt further ahead than this was timed by a clock that has since been put back."""


class Delivery(Record):
    channel: str
    message: Message
    topic: str | None = None
    """A channel's deliveries on one topic must arrive in order: a rater's hold and release."""
    state: DeliveryState = "waiting"
    attempts: int = 0
    next_attempt_at: datetime | None = None
    asked_to_wait: bool = False
    """The receiver itself set the time of the next attempt."""
    last_attempt_at: datetime | None = None
    error: str | None = None

    @field_validator("next_attempt_at", "last_attempt_at")
    @classmethod
    def _in_utc(cls, time: datetime | None) -> datetime | None:
        return time.replace(tzinfo=UTC) if time and not time.tzinfo else time


def enqueue(store: Store, new: Iterable[Delivery]) -> None:
    rows = [
        {"id": each.message.id, "channel": each.channel, "topic": each.topic, "message": each.message.model_dump_json()}
        for each in new
    ]
    insert(store, "deliveries", rows)


def deliveries(store: Store, states: Iterable[DeliveryState], channel: str | None = None) -> list[Delivery]:
    """Return deliveries in the order in which they were queued."""
    rows = store.query(
        "SELECT * EXCLUDE (number, id) FROM deliveries"
        " WHERE list_contains(?, state) AND channel = coalesce(?, channel) ORDER BY number",
        [list(states), channel],
    )
    return [Delivery(**row | {"message": Message.model_validate_json(row["message"])}) for row in rows]


def delivery_counts(store: Store) -> list[dict[str, Any]]:
    """Return the number of `deliveries` for each `channel` and `state`."""
    return store.query("SELECT channel, state, count(*) AS deliveries FROM deliveries GROUP BY ALL ORDER BY ALL")


def channels_due(store: Store, now: datetime, rest: timedelta = FAILED_REST) -> list[str]:
    """Return the channels that may be tried now."""
    rows = store.query(
        """
        SELECT channel FROM deliveries WHERE state IN ('waiting', 'failed') GROUP BY channel
        HAVING max(last_attempt_at) > $future
            OR (bool_and(state = 'failed') AND max(last_attempt_at) <= $rested)
            OR (
                bool_or(state = 'waiting' AND coalesce(next_attempt_at <= $now, true))
                AND NOT bool_or(asked_to_wait AND next_attempt_at > $now)
            )
        """,
        {"now": now, "future": now + CLOCK_SLACK, "rested": now - rest},
    )
    return [row["channel"] for row in rows]


def record_attempt(store: Store, delivery: Delivery) -> None:
    with store.transaction() as cursor:
        cursor.execute(
            "UPDATE deliveries SET state = $state, attempts = $attempts, last_attempt_at = $last_attempt_at,"
            " next_attempt_at = $next_attempt_at, asked_to_wait = $asked_to_wait, error = $error, message = $message"
            " WHERE id = $id AND (state <> 'given_up' OR $state = 'sent')",
            delivery.model_dump(exclude={"channel", "topic", "message"})
            | {"id": delivery.message.id, "message": delivery.message.model_dump_json()},
        )


def forget_future(store: Store, channel: str, now: datetime) -> None:
    """Drop the waits that were timed by a clock that has since been put back."""
    with store.transaction() as cursor:
        cursor.execute(
            "UPDATE deliveries SET last_attempt_at = $now, next_attempt_at = NULL, asked_to_wait = false"
            " WHERE channel = $channel AND state IN ('waiting', 'failed') AND last_attempt_at > $now",
            {"channel": channel, "now": now},
        )


def postpone(store: Store, channel: str, now: datetime, until: datetime) -> None:
    """Put off all of a channel's deliveries, but leave a time that the receiver asked for."""
    with store.transaction() as cursor:
        cursor.execute(
            "UPDATE deliveries SET next_attempt_at = ?, asked_to_wait = false"
            " WHERE channel = ? AND state = 'waiting' AND NOT (asked_to_wait AND next_attempt_at > ?)",
            [until, channel, now],
        )


def supersede(store: Store, delivery_id: str | None, channel: str | None) -> list[dict[str, Any]]:
    """Set aside the failed deliveries that a later one on their topic has overtaken: a hold that has been released."""
    overtaken = """state IN ('failed', 'given_up') AND EXISTS (
        FROM deliveries AS later
        WHERE later.channel = this.channel AND later.topic = this.topic AND later.number > this.number
    )"""
    return _move(store, "superseded", overtaken, delivery_id, channel)


def requeue(store: Store, delivery_id: str | None, channel: str | None) -> list[dict[str, Any]]:
    """Let failed deliveries wait again, unless they are superseded. One that was given up must be named by its id."""
    with store.transaction():
        superseded = supersede(store, delivery_id, channel)
        chosen = "state = 'failed' OR (state = 'given_up' AND id = $id)"
        return superseded + _move(store, "waiting", chosen, delivery_id, channel)


def give_up(store: Store, delivery_id: str | None, channel: str | None) -> list[dict[str, Any]]:
    return _move(store, "given_up", "state = 'failed'", delivery_id, channel)


def _move(
    store: Store, state: DeliveryState, condition: str, delivery_id: str | None, channel: str | None
) -> list[dict[str, Any]]:
    """Return the `id`, `channel` and new `state` of each delivery that was moved."""
    with store.transaction():
        return store.query(
            "UPDATE deliveries AS this SET state = $state, attempts = if($state = 'waiting', 0, attempts)"
            f" WHERE ({condition}) AND id = coalesce($id, id) AND channel = coalesce($channel, channel)"
            " RETURNING id, channel, state",
            {"state": state, "id": delivery_id, "channel": channel},
        )
