"""Messages on their way to channels, and the record of those that have gone."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import field_validator

from monitor.records.messages import Message
from monitor.records.results import Record
from monitor.storage.inserting import insert
from monitor.storage.store import Store

DeliveryState = Literal["waiting", "sent", "failed", "superseded"]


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


def channels_waiting(store: Store, due_at: datetime | None = None) -> list[str]:
    """Return the channels with a waiting delivery or, given a time, with one that may be tried then."""
    rows = store.query(
        "SELECT channel FROM deliveries WHERE state = 'waiting' GROUP BY channel"
        " HAVING bool_or(coalesce(next_attempt_at <= $at, true))"
        " AND NOT bool_or(asked_to_wait AND coalesce(next_attempt_at > $at, false))",
        {"at": due_at},
    )
    return [row["channel"] for row in rows]


def record_attempt(store: Store, delivery: Delivery) -> None:
    with store.transaction() as cursor:
        cursor.execute(
            "UPDATE deliveries SET state = $state, attempts = $attempts, last_attempt_at = $last_attempt_at,"
            " next_attempt_at = $next_attempt_at, asked_to_wait = $asked_to_wait, error = $error, message = $message"
            " WHERE id = $id",
            delivery.model_dump(exclude={"channel", "topic", "message"})
            | {"id": delivery.message.id, "message": delivery.message.model_dump_json()},
        )


def postpone(store: Store, channel: str, now: datetime, until: datetime) -> None:
    """Put off all of a channel's deliveries, but leave a time that the receiver asked for."""
    with store.transaction() as cursor:
        cursor.execute(
            "UPDATE deliveries SET next_attempt_at = ?, asked_to_wait = false"
            " WHERE channel = ? AND state = 'waiting' AND NOT (asked_to_wait AND next_attempt_at > ?)",
            [until, channel, now],
        )


def requeue(store: Store, delivery_id: str | None, channel: str | None) -> list[dict[str, Any]]:
    """Let failed deliveries wait again, but not one that a later one on its topic has overtaken.

    Returns the `id`, `channel` and new `state` of each.
    """
    with store.transaction():
        return store.query(
            """
            UPDATE deliveries AS failed
            SET attempts = 0, next_attempt_at = NULL, asked_to_wait = false, state = CASE
                WHEN EXISTS (
                    FROM deliveries AS later
                    WHERE later.channel = failed.channel AND later.topic = failed.topic AND later.number > failed.number
                ) THEN 'superseded' ELSE 'waiting' END
            WHERE state = 'failed' AND id = coalesce(?, id) AND channel = coalesce(?, channel)
            RETURNING id, channel, state
            """,
            [delivery_id, channel],
        )
