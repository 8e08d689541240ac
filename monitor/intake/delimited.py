"""Reads text with separators, however it was saved."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import duckdb

from monitor._util.sql import literal
from monitor.intake.headers import SAMPLE_ROWS, Row, count_known, find_header
from monitor.intake.workspace import RawTable, Workspace

SEPARATORS = ",;\t| "
SAMPLE_LETTERS = 1_000_000
LONGEST_LINE = 2_000_000
FLAW = "\0"
"""Starts an extra cell at the end of a row, which says what is wrong with that row."""
SHORT, WORD, PROSE = range(3)

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


def read_delimited(
    space: Workspace, text: str, known: Collection[str], header_rows: int | None, same_as: Path | None
) -> RawTable:
    """Read a table whose header probably has some `known` names. `same_as` is a file that has this text in UTF-8."""
    separator, sample = _choose_separator(text[:SAMPLE_LETTERS], known)
    header = find_header(sample, known, header_rows)
    if header is None:
        raise space.error("the file is empty.")
    # DuckDB is ten times quicker, but passes over empty lines uncounted, and takes a padded quote for text.
    if header.end == 1 and separator != " " and not _has_oddities(text):
        path = same_as or space.folder / "text.csv"
        if not same_as:
            path.write_text(text, encoding="utf-8", newline="")
        with suppress(duckdb.InvalidInputException):
            table = _load(space, path, header.names, separator, first_row=2)
            if '"' not in text or space.one("SELECT count(*) FROM cells") + 1 == _count_lines(text):
                return table
    kinds = _column_kinds(sample[header.end :], len(header.names))
    return read_rows(space, header.names, islice(_records(text, separator, kinds), header.end, None), header.end + 1)


def _has_oddities(text: str) -> bool:
    patterns = {"\n": "\n[\n\r]", "\r": "\r\r", '"': '  "', "\0": "\0"}
    return any(letter in text and re.search(pattern, text) for letter, pattern in patterns.items())


def _count_lines(text: str) -> int:
    return max(text.count("\n"), text.count("\r")) + (text[-1] not in "\r\n")


def read_cells(space: Workspace, rows: Iterable[Row], known: Collection[str], header_rows: int | None) -> RawTable:
    """Read rows that have the header somewhere among the first."""
    rows = iter(rows)
    sample = list(islice(rows, SAMPLE_ROWS))
    header = find_header(sample, known, header_rows)
    if header is None:
        raise space.error("the file is empty.")
    return read_rows(space, header.names, chain(sample[header.end :], rows), header.end + 1)


def read_rows(space: Workspace, header: Row, rows: Iterable[Row], first_row: int) -> RawTable:
    """Read the rows below a header. They may be blank, short or too long."""
    path, width = space.folder / "cells.csv", max(index + 1 for index, name in enumerate(header) if name)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(range(width + 1))
        for cells in rows:
            flaw = ""
            if cells and cells[-1].startswith(FLAW):
                cells, flaw = cells[:-1], cells[-1].removeprefix(FLAW)
            elif len(cells) > len(header) and "".join(cells[len(header) :]).strip():
                flaw = "the row has more cells than the header; put quotes around a value that holds the separator"
            writer.writerow([*cells[:width], *[""] * (width - len(cells)), flaw])
    return _load(space, path, header[:width], ",", first_row, with_flaws=True)


def _choose_separator(text: str, known: Collection[str]) -> tuple[str, list[Row]]:
    """Return the separator that splits out known names, or else gives the most rows of one width, and the rows."""

    def merit(separator: str) -> tuple[int, bool, int]:
        rows = samples[separator]
        matches = max((count_known(cells, known) for cells in rows), default=0)
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        evenness = max((count**2 * width for width, count in widths.items()), default=0)
        if separator == " ":
            return 0, False, evenness + 1
        return matches if matches >= 2 else 0, 2 * widths.total() > sum(map(bool, rows)), evenness

    samples = {separator: list(islice(_records(text, separator), SAMPLE_ROWS)) for separator in SEPARATORS}
    best = max(SEPARATORS, key=merit)
    return best, samples[best]


def _kind(cell: str) -> int:
    cell = cell.strip()
    if '"' not in cell and (len(cell) <= 3 or not any(map(str.isalpha, cell))):
        return SHORT
    return PROSE if '"' in cell or " " in cell else WORD


def _column_kinds(rows: Sequence[Row], width: int) -> list[int]:
    """Return the wordiest kind of cell in each column, or nothing if that would not tell a row from prose."""
    kinds = [max(map(_kind, column)) for column in zip(*(row for row in rows if len(row) == width), strict=True)]
    return kinds if min(kinds, default=PROSE) < PROSE else []


def _records(text: str, separator: str, kinds: Sequence[int] = ()) -> Iterator[Row]:
    """Yield each row's cells. A stray quotation mark affects its own line, and no other.

    A quoted cell may run over several lines, unless those lines are themselves rows with the columns' `kinds`.
    """

    def split(line: str) -> list[str]:
        return line.split() if separator == " " else line.rstrip("\n").split(separator)

    def is_row(line: str) -> bool:
        cells = split(line)
        return len(cells) == len(kinds) and all(_kind(cell) <= kind for cell, kind in zip(cells, kinds, strict=True))

    def alone(line: str) -> Row:
        if is_row(line):
            return split(line)
        cells = next(csv.reader([line[:LONGEST_LINE].rstrip("\n")], delimiter=separator, skipinitialspace=True))
        return cells + [f"{FLAW}a quotation mark is never closed"] * (line.count('"') % 2)

    lines = io.StringIO(text.replace("\0", ""), newline=None).readlines()
    padded_quote = re.compile(rf'" +(?=[{re.escape(separator)}\n])')
    start = 0
    while start < len(lines):
        line, used = lines[start], 1
        if '"' not in line:
            cells: Row = split(line)
        else:
            rest = (padded_quote.sub('"', lines[index]) for index in range(start, len(lines)))
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                cells, used = next(reader), reader.line_num
            except csv.Error:
                cells = alone(line)
            are_rows = (is_row(lines[index].replace('"', "")) for index in range(start, start + used))
            if used > 1 and next(are_rows) and any(are_rows):
                cells, used = alone(line), 1
        yield cells if cells != [""] else []
        start += used


def _load(
    space: Workspace, path: Path, header: Row, separator: str, first_row: int, with_flaws: bool = False
) -> RawTable:
    names = [f"c{index}" for index in range(len(header))] + ["flaw"] * with_flaws
    space.db.execute(
        f"""CREATE OR REPLACE TABLE cells AS FROM read_csv(
            {literal(space.link(path))}, columns = {dict.fromkeys(names, "VARCHAR")}, delim = {literal(separator)},
            header = true, auto_detect = false, quote = '"', escape = '"', max_line_size = {4 * LONGEST_LINE})"""
    )
    flaw = "" if with_flaws else ", NULL::VARCHAR AS flaw"
    relation = f"(SELECT rowid + {first_row} AS row, *{flaw} FROM cells)"
    return RawTable([header[0] or "(first column)", *header[1:]], relation, ["VARCHAR"] * len(header))
