"""Reads text with separators, however it was saved."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import duckdb

from monitor._util.sql import literal
from monitor.intake.vocabulary import plain
from monitor.intake.workspace import Table, Workspace

SEPARATORS = ",;\t| "
SAMPLE_ROWS = 100
SAMPLE_LETTERS = 1_000_000
LONGEST_LINE = 2_000_000
OPEN_QUOTE = "\0"
"""Stands in for a row's last cell, to say that a quotation mark in the row is never closed."""

Cells = Sequence[str]


def read_delimited(space: Workspace, text: str, known: Collection[str], same_as: Path | None) -> Table:
    """Read a table whose header probably has some `known` names. `same_as` is a file that has this text in UTF-8."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    separator, sample = _choose_separator(text[:SAMPLE_LETTERS], known)
    header = sample[0] if sample else []
    # DuckDB is ten times quicker, but passes over empty lines uncounted, and takes a padded quote for text.
    is_regular = header and separator != " " and find_header(sample, known) == 0
    if is_regular and not _has_oddities(text):
        path = same_as or space.folder / "text.csv"
        if not same_as:
            path.write_text(text, encoding="utf-8", newline="")
        try:
            return _load(space, path, header, separator, first_row=2)
        except duckdb.InvalidInputException:
            pass
    return read_cells(space, _records(text, separator), known)


def _has_oddities(text: str) -> bool:
    patterns = {"\n": "\n[\n\r]", "\r": "\r\r", '"': '  "', "\0": "\0"}
    return any(letter in text and re.search(pattern, text) for letter, pattern in patterns.items())


def read_cells(space: Workspace, rows: Iterable[Cells], known: Collection[str]) -> Table:
    """Read rows that may follow a title, and may be blank, short or too long."""
    rows = iter(rows)
    sample = list(islice(rows, SAMPLE_ROWS))
    start = find_header(sample, known)
    if start is None:
        raise space.error("the file is empty.")
    header, path = sample[start], space.folder / "cells.csv"
    width = max(index + 1 for index, name in enumerate(header) if name.strip())
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(range(width + 1))
        for cells in chain(sample[start + 1 :], rows):
            flaw = ""
            if cells and cells[-1] == OPEN_QUOTE:
                cells, flaw = cells[:-1], "a quotation mark is never closed"
            elif len(cells) > len(header) and "".join(cells[len(header) :]).strip():
                flaw = "the row has more cells than the header; put quotes around a value that holds the separator"
            writer.writerow([*cells[:width], *[""] * (width - len(cells)), flaw])
    return _load(space, path, header[:width], ",", first_row=start + 2, with_flaws=True)


def find_header(rows: Sequence[Cells], known: Collection[str]) -> int | None:
    """Return the first row with the most known names or, failing that, the first that is about as full as any."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    if not any(filled):
        return None
    matches = [count_known(cells, known) for cells in rows]
    if max(matches) >= 2:
        return matches.index(max(matches))
    filled = [count + (count > 1 and not cells[0].strip()) for count, cells in zip(filled, rows, strict=True)]
    enough = max(max(filled) - 1, min(max(filled), 3))
    return next(index for index, count in enumerate(filled) if count >= enough)


def count_known(cells: Cells, known: Collection[str]) -> int:
    return len({name for name in map(plain, set(cells)) if name in known})


def _choose_separator(text: str, known: Collection[str]) -> tuple[str, list[Cells]]:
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


def _records(text: str, separator: str) -> Iterator[Cells]:
    """Yield each row's cells. A quote that is left open spoils its own line, and no other."""
    lines = io.StringIO(text.replace("\0", ""), newline=None).readlines()
    padded_quote = re.compile(rf'" +(?=[{re.escape(separator)}\n])')
    start = 0
    while start < len(lines):
        line, used = lines[start], 1
        if '"' not in line:
            cells = line.split() if separator == " " else line.rstrip("\n").split(separator)
        else:
            rest = (padded_quote.sub('"', lines[index]) for index in range(start, len(lines)))
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                cells, used = next(reader), reader.line_num
            except csv.Error:
                alone = line[:LONGEST_LINE].rstrip("\n")
                cells = next(csv.reader([alone], delimiter=separator, skipinitialspace=True))
                cells += [OPEN_QUOTE] * (line.count('"') % 2)
        yield cells if cells != [""] else []
        start += used


def _load(
    space: Workspace, path: Path, header: Cells, separator: str, first_row: int, with_flaws: bool = False
) -> Table:
    names = [f"c{index}" for index in range(len(header))] + ["flaw"] * with_flaws
    space.db.execute(
        f"""CREATE TABLE cells AS FROM read_csv(
            {literal(space.link(path))}, columns = {dict.fromkeys(names, "VARCHAR")}, delim = {literal(separator)},
            header = true, auto_detect = false, quote = '"', escape = '"', max_line_size = {4 * LONGEST_LINE})"""
    )
    flaw = "" if with_flaws else ", NULL::VARCHAR AS flaw"
    relation = f"(SELECT rowid + {first_row} AS row, *{flaw} FROM cells)"
    first, *others = (name.strip() for name in header)
    return Table([first or "(first column)", *others], relation, ["VARCHAR"] * len(header))
