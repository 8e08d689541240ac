"""Gathers notices into as few messages as each channel can carry, and puts them in the outbox."""

import math
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal

from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.routing import configured
from monitor.records.messages import Event, Message, Notice, Table
from monitor.storage import outbox
from monitor.storage.outbox import Delivery


def new_message(event: Event, notices: Sequence[Notice], now: datetime) -> Message:
    # The id is random so that it cannot repeat one from an earlier window, which a receiver would drop.
    title = wording.title(event, notices)
    return Message(id=str(uuid.uuid4()), event=event, created_at=now, title=title, notices=tuple(notices))


class Messages:
    def __init__(self, context: Context, now: datetime) -> None:
        self._context, self._now = context, now
        self._deliveries: list[Delivery] = []
        self._batches: dict[tuple[str, Event], list[Notice]] = defaultdict(list)

    def add(self, channels: Iterable[str], event: Event, notice: Notice) -> None:
        """Send a notice together with the others of its kind."""
        for channel in configured(self._context.settings, channels):
            self._batches[channel, event].append(notice)

    def add_alone(self, channel: str | None, event: Event, notice: Notice, topic: str | None = None) -> None:
        """Send a notice in a message of its own, ahead of the batches."""
        for name in configured(self._context.settings, [channel]):
            self._deliveries.append(
                Delivery(channel=name, message=new_message(event, [notice], self._now), topic=topic)
            )

    def add_batch(
        self,
        channel: str,
        event: Event,
        notices: Sequence[Notice],
        table: Table | None = None,
        attachment: Table | None = None,
    ) -> None:
        """Send notices in as few messages as will hold them. The tables go with the last."""
        messages = [new_message(event, part, self._now) for part in self._parts(channel, notices)]
        messages[-1] = messages[-1].model_copy(update={"table": table, "attachment": attachment})
        self._deliveries += [Delivery(channel=channel, message=message) for message in messages]

    def queue(self) -> None:
        for (channel, event), notices in self._batches.items():
            self.add_batch(channel, event, notices)
        outbox.enqueue(self._context.store, self._deliveries)

    def limit(self, channel: str, name: Literal["max_notices", "max_characters"]) -> float:
        plugin = self._context.plugins.of("channel").get(self._context.settings.channels[channel].kind)
        return getattr(plugin and plugin.implementation, name, math.inf)

    def _parts(self, channel: str, notices: Sequence[Notice]) -> Iterator[list[Notice]]:
        max_notices, max_characters = self.limit(channel, "max_notices"), self.limit(channel, "max_characters")
        part: list[Notice] = []
        characters = 0
        for notice in notices:
            length = len(notice.heading) + len(notice.text) + len(notice.link or "")
            if part and (len(part) >= max_notices or characters + length > max_characters):
                yield part
                part, characters = [], 0
            part.append(notice)
            characters += length
        yield part
