"""Saves a workbook's sheets as CSV files. This is run as a script, in a process of its own with limited memory.

Calamine allocates every cell of the rectangle that a sheet's values span, and aborts the process if it cannot. One
stray cell in a far corner makes that gigabytes.

Arguments: the workbook, a folder, the most bytes to use, and the sheet that is wanted or "". It prints as JSON the
names of the sheets that it saved as 0.csv, 1.csv and so on, and the names of all the sheets.
"""

import csv
import json
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum


def save_sheets(path: Path, folder: Path, wanted: str) -> tuple[list[str], list[str]]:
    with path.open("rb") as file:
        is_excel = b"opendocument" not in file.read(100)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted:
        names = [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()]
    else:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    for index, name in enumerate(names):
        sheet = book.get_sheet_by_name(name, load_merged_cells=is_excel)
        merged = sheet.merged_cell_ranges if is_excel else []
        with (folder / f"{index}.csv").open("w", encoding="utf-8", newline="") as saved:
            csv.writer(saved).writerows(_rows(sheet, merged))
    return names, [sheet.name for sheet in sheets]


def _rows(sheet: CalamineSheet, merged: list[tuple[tuple[int, int], tuple[int, int]]]) -> Iterator[list[str]]:
    """Yield each row's text. A cell that is merged over several rows, such as an id, belongs to each of them."""
    if sheet.start is None:
        return
    left, above = sheet.start[1], list[str]()
    continued: dict[int, list[int]] = {}
    for (top, column), (bottom, _) in merged:
        for row in range(top + 1, min(bottom + 1, sheet.start[0] + sheet.height)):
            continued.setdefault(row, []).append(column - left)
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for row, cells in enumerate(rows):
        texts = [_text(cell) for cell in cells] if row in continued or cells.count("") < len(cells) else []
        for column in continued.get(row, ()):
            if 0 <= column < len(above):
                texts[column] = above[column]
        yield (above := texts)


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.value if isinstance(cell, CellError) else cell.isoformat() if isinstance(cell, date) else str(cell)


if __name__ == "__main__":
    workbook, into, most_bytes, sheet_name = sys.argv[1:]
    for kind, limit in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, int(most_bytes))):
        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(kind, (limit, limit))
    try:
        json.dump(save_sheets(Path(workbook), Path(into), sheet_name), sys.stdout)
    except CalamineError as error:
        sys.exit(str(error))
