"""Reads the sheet of a workbook that holds the ratings."""

import csv
import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from monitor._util.phrases import listed
from monitor.intake.delimited import read_cells
from monitor.intake.headers import SAMPLE_ROWS, count_known
from monitor.intake.workspace import RawTable, Workspace, check_size
from monitor.settings.intake import IntakeSettings

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
SCRIPT = Path(__file__).with_name("workbook_process.py")
LEAST_MEMORY = 1_000_000_000
MEMORY_PER_BYTE = 10
"""What reading may take besides, for each byte of the unpacked workbook."""


def read_workbook(space: Workspace, path: Path, settings: IntakeSettings, known: Collection[str]) -> RawTable:
    def rows(index: int) -> Iterator[list[str]]:
        with (space.folder / f"{index}.csv").open(encoding="utf-8", newline="") as file:
            yield from csv.reader(file)

    def likeness(index: int) -> tuple[int, bool]:
        sample = list(islice(rows(index), SAMPLE_ROWS))
        return max((count_known(cells, known) for cells in sample), default=0), bool(sample)

    saved, sheets = _save_sheets(space, path, settings)
    merits = list(map(likeness, range(len(saved))))
    best = [name for name, merit in zip(saved, merits, strict=True) if merit == max(merits)]
    if len(best) != 1:
        raise space.error(f"say which sheet to read, with --sheet or intake.sheet: {listed(best or sheets)}.")
    return read_cells(space, rows(saved.index(best[0])), known, settings.header_rows)


def _save_sheets(space: Workspace, path: Path, settings: IntakeSettings) -> tuple[list[str], list[str]]:
    """Return the names of the sheets that were saved in the workspace's folder, and of all the sheets."""
    size = path.stat().st_size
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
    except zipfile.BadZipFile as error:
        raise space.error(f"this is not a workbook that can be opened ({error}).") from None
    check_size(f"{space.name}, unpacked,", size, settings)
    arguments = path, space.folder, LEAST_MEMORY + MEMORY_PER_BYTE * size, settings.sheet or ""
    done = subprocess.run([sys.executable, "-P", SCRIPT, *map(str, arguments)], capture_output=True, check=False)
    if done.returncode == 0:
        saved, sheets = json.loads(done.stdout)
        return saved, sheets
    if b"memory allocation" in done.stderr or b"MemoryError" in done.stderr:
        raise space.error(
            f"a sheet spans too many cells to be read{_extents(path)}. There is probably a stray value far from the "
            "ratings: Ctrl+End finds it. Delete it, or save the sheet as CSV."
        )
    reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise space.error(f"this is not a workbook that can be opened ({reason}).")


def _extents(path: Path) -> str:
    """Return the ranges that the sheets of an xlsx file say that they use, as a remark in brackets."""
    ranges: list[bytes] = []
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as part:
                    ranges += re.findall(rb'<dimension ref="([A-Z0-9:]+)"', part.read(4096))
    return f" ({listed(map(bytes.decode, ranges))})" if ranges else ""
