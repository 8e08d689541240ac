"""Brings the store up to date with the source."""

from dataclasses import dataclass
from datetime import datetime

from monitor.operations import Context


@dataclass(frozen=True)
class PollResult:
    taken: int = 0
    """Ratings that were added, changed or deleted."""
    rejected: int = 0
    problem: str | None = None
    """Why the source could not be read this time."""
    locked: bool = False
    """The problem is that the platform has its file open, which is normal for a moment."""


class Poller:
    def __init__(self, context: Context) -> None:
        self._context = context

    def poll(self, now: datetime) -> PollResult:
        return PollResult()

    def check(self) -> str:
        """Reach the source without taking anything, and say what is there."""
        return ""
