"""Finds the header among a table's first rows. It may follow a title, take two rows, or be absent."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from monitor.intake.vocabulary import plain

SAMPLE_ROWS = 100
UNDER = " › "
"""Joins the two parts of a name in a header of two rows."""
NUMERAL = re.compile(r"[+-]?\d+([.,]\d+)?")

Row = Sequence[str]


class Header(NamedTuple):
    names: list[str]
    end: int
    """The index of the first row below it."""


def numbered_names(width: int) -> list[str]:
    """Return the names of columns that have no header."""
    return [str(number + 1) for number in range(width)]


def count_known(cells: Row, known: Collection[str]) -> int:
    return len({name for name in map(plain, set(cells)) if name in known})


def find_header(rows: Sequence[Row], known: Collection[str], height: int | None = None) -> Header | None:
    """Return the header, or None if the rows are blank. Its `height` in rows is worked out unless given."""
    rows = [[cell.strip() for cell in cells] for cells in rows]
    first = next((index for index, cells in enumerate(rows) if any(cells)), None)
    if first is None:
        return None
    start = _likeliest_row(rows, known)
    if height == 0 or (height is None and _is_data(rows[start], rows[start + 1 :])):
        return Header(numbered_names(max(map(len, rows))), first)
    for top in (start - 1, start) if height != 1 else ():
        if first <= top < len(rows) - 1 and (names := _joined(rows[top], rows[top + 1], is_certain=height == 2)):
            return Header(names, top + 2)
    return Header(list(rows[start]), start + 1)


def _likeliest_row(rows: Sequence[Row], known: Collection[str]) -> int:
    """Return the first row with the most known names or, failing that, the first that is about as full as any."""
    matches = [count_known(cells, known) for cells in rows]
    if max(matches) >= 2:
        return matches.index(max(matches))
    filled = [sum(map(bool, cells)) for cells in rows]
    filled = [count + (count > 1 and not cells[0]) for count, cells in zip(filled, rows, strict=True)]
    enough = max(max(filled) - 1, min(max(filled), 3))
    return next(index for index, count in enumerate(filled) if count >= enough)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Return whether a row has numbers wherever those below it do, and most of its other cells are like theirs."""

    def shape(cell: str) -> str:
        return "0" if NUMERAL.fullmatch(cell) else re.sub(r"\d+", "0", cell)

    shapes = [Counter(shape(cells[i]) for cells in below if len(cells) > i and cells[i]) for i in range(len(row))]
    numbers = [cell for cell, seen in zip(row, shapes, strict=True) if cell and 2 * seen["0"] > seen.total()]
    is_alike = [shape(cell) in seen for cell, seen in zip(row, shapes, strict=True)]
    counts_from_zero = list(row) == [str(index) for index in range(len(row))]  # as pandas names columns
    has_numbers = bool(numbers) and all(map(NUMERAL.fullmatch, numbers))
    return has_numbers and is_alike[0] and 2 * sum(is_alike) > sum(map(bool, row)) and not counts_from_zero


def _joined(upper: Row, lower: Row, is_certain: bool) -> list[str] | None:
    """Return the names in two rows, if headings that span several columns tell apart names that repeat below them."""
    upper, lower = ([*cells, *[""] * (max(len(upper), len(lower)) - len(cells))] for cells in (upper, lower))
    repeated = {name for name, count in Counter(lower).items() if name and count > 1}
    spanning: Iterator[str] = accumulate(upper, lambda left, cell: cell or left)
    names = [
        f"{heading}{UNDER}{name}" if name in repeated else name or own
        for own, heading, name in zip(upper, spanning, lower, strict=True)
    ]
    named = list(filter(None, names))
    spans = any(name and not heading for heading, name in zip(upper, lower, strict=True))
    is_evident = repeated and spans and not any(map(NUMERAL.fullmatch, lower))
    return names if (is_certain or is_evident) and len(set(named)) == len(named) else None
