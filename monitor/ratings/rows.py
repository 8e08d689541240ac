"""Ratings on their way from a file or the store to the models."""

from dataclasses import dataclass, fields
from typing import Self

from monitor._util.arrays import Bools, Floats, Ints, Texts, Times


@dataclass(frozen=True)
class Rows:
    """One entry for each score. Text that is absent is the empty string.

    A row replaces any earlier one with the same pool, response, rater, read id and domain.
    """

    pool: Texts
    response_id: Texts
    rater_id: Texts
    read_id: Texts
    domain: Texts
    score: Floats
    """NaN when there is nothing to model: a condition code, or a row that was voided or deleted."""
    group: Texts
    team: Texts
    rated_at: Times
    """UTC, in microseconds; NaT when unknown."""
    is_criterion: Bools
    is_independent: Bools
    """False for practice, and for a read made in sight of another's scores."""
    arrival: Ints
    """Rises in the order in which ratings were first taken in. A correction keeps its number."""

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, which: slice | Ints | Bools) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[which] for field in fields(self)})
