"""Ratings on their way from a file or the store to the models."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitor._util.arrays import Bools, Floats, Ints, Texts, Times

ABSENT: dict[str, Any] = {
    "score": np.nan,
    "seconds": np.nan,
    "rated_at": np.datetime64("NaT", "us"),
    "is_criterion": False,
    "is_automated": False,
    "is_independent": True,
    "batch": 0,
    "groups": "",
    "predictors": np.nan,
}
"""What stands for a value that was not given, where that is not the empty string."""
NAMED = ("groups", "predictors")


@dataclass(frozen=True)
class Rows:
    """One entry for each score. Text that is absent is the empty string, and a number NaN.

    A row replaces any earlier one with the same pool, response, rater, read id and domain.
    """

    pool: Texts
    response_id: Texts
    rater_id: Texts
    read_id: Texts
    domain: Texts
    score: Floats
    """NaN when there is nothing to model: a condition code, or a row that was voided or deleted."""
    condition_code: Texts
    """Empty on a row that was voided or deleted."""
    groups: Mapping[str, Texts]
    """The writer's group, by attribute. A plain `group` column is the attribute `group`."""
    predictors: Mapping[str, Floats]
    candidate_id: Texts
    team: Texts
    """The rater's, at the time."""
    rated_at: Times
    """UTC, in microseconds; NaT when unknown."""
    seconds: Floats
    read_type: Texts
    """`first`, `second`, `check`, `resolution` and so on, whatever the platform calls them."""
    read_reason: Texts
    """Why a second read was made: `random`, `score` or `requested`."""
    is_criterion: Bools
    is_automated: Bools
    is_independent: Bools
    """False for practice, and for a read made in sight of another's scores."""
    arrival: Ints
    """Rises in the order in which ratings were first taken in. A correction keeps its number."""
    batch: Ints
    """The same for ratings that were first taken in together. Without times, those are in no known order."""

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Build rows from some of the fields. One value may stand for a whole column; `response_id` may not."""
        count = len(given["response_id"])
        given = {"arrival": np.arange(count)} | dict.fromkeys(NAMED, {}) | given  # noqa: RUF024

        def column(name: str, values: Any) -> Any:
            absent = ABSENT.get(name, 0 if name == "arrival" else "")
            kind = object if isinstance(absent, str) else np.asarray(absent).dtype
            values = np.asarray(absent if values is None else values, kind)
            return values if values.ndim else np.full(count, values, kind)

        plain = {each.name: column(each.name, given.get(each.name)) for each in fields(cls) if each.name not in NAMED}
        named: dict[str, Any] = {name: {k: column(name, v) for k, v in given[name].items()} for name in NAMED}
        return cls(**given | plain | named)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the parts one after another."""
        columns: dict[str, Any] = {}
        for name in (each.name for each in fields(cls)):
            if name in NAMED:
                keys = dict.fromkeys(key for part in parts for key in getattr(part, name))
                columns[name] = {key: np.concatenate([part._named(name, key) for part in parts]) for key in keys}
            else:
                columns[name] = np.concatenate([getattr(part, name) for part in parts])
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, which: slice | Ints | Bools) -> Self:
        return self._map(lambda column: column[which])

    def _map(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        columns: dict[str, Any] = {
            name: {key: change(column) for key, column in value.items()} if name in NAMED else change(value)
            for name, value in vars(self).items()
        }
        return type(self)(**columns)

    def _named(self, name: str, key: str) -> NDArray[Any]:
        absent = np.full(len(self), ABSENT[name], object if name == "groups" else float)
        return np.asarray(getattr(self, name).get(key, absent))


def attribute_order(attributes: Iterable[str]) -> list[str]:
    """Return the attributes in sort order, with the plain `group` first."""
    return sorted(attributes, key=lambda attribute: (attribute != "group", attribute))
