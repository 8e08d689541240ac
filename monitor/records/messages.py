"""What is delivered to a channel, and how a send can fail."""

from datetime import datetime
from typing import Literal, Protocol

from pydantic import Field, JsonValue

from monitor._util.spreadsheet import csv_text
from monitor.records.results import Record

Event = Literal[
    "alert", "worsened", "reminder", "resolved", "withdrawn", "update", "digest",
    "hold", "release", "probation", "reread", "trouble", "trouble_cleared", "test",
]  # fmt: skip


def one_line(text: str) -> str:
    """Return text without line breaks, or anything else that could steer a terminal or end a header."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


class Notice(Record):
    """One thing to tell. Its text is plain, holds ids from the ratings, and must be escaped for any markup."""

    heading: str
    text: str
    link: str | None = None
    facts: dict[str, JsonValue] = Field(default_factory=dict)
    """The same for programs: `rater_id`, `pool`, `detector` and so on."""


class Table(Record):
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str | int | float | None, ...], ...]

    def as_csv(self) -> str:
        return csv_text(self.columns, self.rows)

    def as_text(self, most_rows: int = 20) -> str:
        """Return the first rows in aligned columns."""
        rows = (self.columns, *self.rows[:most_rows])
        cells = [[_cell(value) for value in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        left_out = len(self.rows) - most_rows
        return "\n".join([self.title, *lines, *([f"and {left_out} more rows"] if left_out > 0 else [])])


def _cell(value: str | float | None) -> str:
    return "" if value is None else f"{value:5.2f}" if isinstance(value, float) else one_line(str(value))


class Message(Record):
    """What one call of `send` delivers."""

    id: str
    """The same on every attempt, and different for every message and channel."""
    event: Event
    created_at: datetime
    title: str
    notices: tuple[Notice, ...]
    table: Table | None = None
    attachment: Table | None = None
    """A table too wide to print, for the channels that can carry data."""
    reached: tuple[str, ...] = ()
    """The recipients that earlier attempts reached, as the channel named them in `DeliveryError`."""

    @property
    def text(self) -> str:
        """Everything but the title and the attachment, as plain text."""
        notices = ("\n".join(filter(None, (notice.heading, notice.text, notice.link))) for notice in self.notices)
        return "\n\n".join([*notices, *([self.table.as_text()] if self.table else [])])


class DeliveryError(Exception):
    """Says what kind of failure a send was. Any other exception counts as a passing one."""

    def __init__(
        self, reason: str, *, permanent: bool = False, retry_after: float | None = None, reached: tuple[str, ...] = ()
    ) -> None:
        super().__init__(reason)
        self.permanent, self.retry_after, self.reached = permanent, retry_after, reached


class Channel(Protocol):
    """A class that is built from its settings. The monitor queues, retries and paces its messages.

    It may set `seconds_between` sends, and the `max_notices` and `max_characters` that one message can carry.
    """

    def send(self, message: Message) -> None:
        """Return once the message has been accepted, or raise."""
