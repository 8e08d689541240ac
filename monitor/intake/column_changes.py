"""Notices when a column in use goes from a followed table, or changes type.

Every row would otherwise be taken for a correction, and the ratings would lose what that column said.
"""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from monitor._util.phrases import listed
from monitor.errors import IntakeError
from monitor.intake.vocabulary import plain
from monitor.intake.workspace import RawTable, Workspace

FEW_CELLS = 10
"""Emptying this many cells is an ordinary correction, even if they are all that a column has."""


class Column(NamedTuple):
    type: str
    filled: Literal["none", "some", "most"]
    """How many of its cells have a value."""


Columns = dict[str, Column]


class ColumnChangeError(IntakeError):
    def __init__(self, name: str, changes: Mapping[str, str]) -> None:
        super().__init__(
            f"{describe_changes(name, changes)} The ratings are kept as they were, and nothing more is taken from "
            "this table until that is settled. Undo the change, or name the right column under [columns]. To let "
            f"the ratings follow the change, set intake.changed_columns = {list(changes)}."
        )


def describe_changes(name: str, changes: Mapping[str, str]) -> str:
    return f"In {name}, {listed(f'the column {column!r} {change}' for column, change in changes.items())}."


def survey(space: Workspace, table: RawTable, columns: list[int], types: list[str]) -> Columns | None:
    """Describe some of a table's columns, unless it has no rows to judge them by."""
    rows, *counts = space.all(f"SELECT count(*){''.join(f', count(c{i})' for i in columns)} FROM {table.relation}")[0]
    most = max(rows / 2, FEW_CELLS)
    described = {
        table.header[index]: Column(types[index], "most" if count > most else "some" if count else "none")
        for index, count in zip(columns, counts, strict=True)
    }
    return described if rows else None


def gone(before: Columns, header: Collection[str]) -> dict[str, str]:
    present = set(map(plain, header))
    return {name: "has gone" for name in before if plain(name) not in present}


def emptied(before: Columns, after: Columns) -> dict[str, str]:
    return {
        name: "has been emptied"
        for name in before
        if name in after and (before[name].filled, after[name].filled) == ("most", "none")
    }


def retyped(before: Columns, after: Columns) -> dict[str, str]:
    """A column with no values is left out, since its type is often only a guess."""
    return {
        name: f"has changed type from {old.type} to {new.type}"
        for name, old in before.items()
        if (new := after.get(name, old)).type != old.type and "none" not in (old.filled, new.filled)
    }
