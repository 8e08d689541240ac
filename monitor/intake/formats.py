"""Opens a file, a database table or a data frame as a table. A file's format is told by its content."""

import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from monitor._util.sql import literal
from monitor._util.text import decode
from monitor.intake import facets, workbooks
from monitor.intake.database import attached, is_database
from monitor.intake.delimited import SAMPLE_LETTERS, read_delimited
from monitor.intake.workspace import RawTable, Workspace, check_size
from monitor.records.batches import DatabaseTable
from monitor.settings.intake import IntakeSettings

FORMATS = "CSV, TSV, xlsx, Parquet, JSON Lines, DuckDB or a Facets specification"
JSON_LINES = re.compile(r'\s*(?:(?://|#|```).*\s+)?\{\s*["}]')
JSON_ARRAY = re.compile(r"\s*\[\s*\{")


@contextmanager
def open_table(space: Workspace, data: Any, settings: IntakeSettings, known: Collection[str]) -> Iterator[RawTable]:
    """Yield a table whose header probably has some `known` names."""
    if isinstance(data, Path):
        data = save_pipe(data, space.folder / "piped") if data.is_fifo() else data
        if is_database(first_bytes(data)):
            data = DatabaseTable(data, settings.table, settings.query)
    if isinstance(data, DatabaseTable):
        with attached(space, data) as relation:
            yield typed_table(space, relation)
    elif isinstance(data, Path):
        yield _read_file(space, data, settings, known)
    elif hasattr(data, "__arrow_c_stream__") or hasattr(data, "columns"):
        space.db.register("frame", data)
        yield typed_table(space, "frame")
    else:
        yield _read_records(space, data)


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(12)


def save_pipe(path: Path, copy: Path) -> Path:
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _read_file(space: Workspace, path: Path, settings: IntakeSettings, known: Collection[str]) -> RawTable:
    check_size(space.name, path.stat().st_size, settings)
    start = first_bytes(path)
    if start.startswith(b"PAR1"):
        return typed_table(space, f"read_parquet({literal(space.link(path))})")
    if start.startswith(workbooks.SIGNATURES):
        return workbooks.read_workbook(space, path, settings, known)

    text, encoding = decode(path.read_bytes(), settings.encoding)
    if not encoding or text[:1000].count("\0") > len(text[:1000]) / 10:
        raise space.error(f"this is not {FORMATS}. If it is text in an unusual encoding, set intake.encoding.")
    if JSON_LINES.match(text):
        return _read_json_lines(space, text)
    if JSON_ARRAY.match(text):
        try:
            return _read_records(space, from_json(text))
        except ValueError as error:
            raise space.error(f"this is not valid JSON: {error}.") from None
    if "=" in text[:10_000] and facets.is_specification(text[:SAMPLE_LETTERS].replace("\r", "\n")):
        return facets.read_specification(space, text)
    return read_delimited(space, text, known, settings.header_rows, path if encoding in ("ascii", "utf_8") else None)


def typed_table(space: Workspace, relation: str, rows_above: int = 0) -> RawTable:
    columns = space.db.sql(f"FROM {relation}")
    names = ", ".join(f"c{index}" for index in range(len(columns.columns)))
    row = f"row_number() OVER () + {rows_above:d}"
    numbered = f"(SELECT {row} AS row, NULL::VARCHAR AS flaw, * FROM {relation} AS found({names}))"
    return RawTable([name.strip() for name in columns.columns], numbered, [str(kind) for kind in columns.types], True)


def _read_records(space: Workspace, records: Any) -> RawTable:
    lines = b"\n".join(to_json(dict(record), inf_nan_mode="null", fallback=str) for record in records)
    return _read_json_lines(space, lines.decode())


def _read_json_lines(space: Workspace, text: str) -> RawTable:
    space.db.execute(
        """CREATE TABLE lines AS SELECT if(json_valid(line), line, NULL) AS object, trim(line) = '' AS is_blank
        FROM unnest(string_split(?, chr(10))) AS split(line)""",
        [text.replace("\r\n", "\n").replace("\r", "\n")],
    )
    shapes = space.all("SELECT json_keys(object) AS keys FROM lines WHERE keys NOT NULL GROUP BY 1 ORDER BY min(rowid)")
    header = list(dict.fromkeys(key for (keys,) in shapes for key in keys))
    if not header and text.strip():
        raise space.error("JSON Lines should have one whole object on each line.")
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in header]
    cells = "".join(f", cells[{index + 1}] AS c{index}" for index in range(len(header)))
    space.db.execute(
        f"""CREATE TABLE cells AS SELECT row, flaw{cells} FROM (
            SELECT rowid + 1 AS row, if(object IS NULL, 'the line is not valid JSON', NULL) AS flaw,
                json_extract_string(object, ?::VARCHAR[]) AS cells
            FROM lines WHERE NOT is_blank)""",
        [pointers],
    )
    return RawTable([name.strip() for name in header], "cells", ["VARCHAR"] * len(header))
