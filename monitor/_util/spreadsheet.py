"""CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable, Sequence

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def csv_text(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Return a table as CSV. Text that would be run as a formula gets a leading apostrophe; numbers are untouched."""
    text = io.StringIO()
    # Quoting all text keeps a semicolon or tab from starting a new cell where that is the separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_inert, row) for row in (columns, *rows))
    return text.getvalue()


def _inert(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS)
    return f"'{value}" if is_formula else value
