"""The scorecards of earlier windows, which are read and checked with the settings."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PrivateAttr, ValidationError, model_validator

from monitor._util.text import decode
from monitor.records.scorecards import KEY_PREFIX, ScorecardEntry
from monitor.settings.base import LocalPath, Section

LARGEST_FILE = 50 * 2**20
REMEDY = "Give a CSV file that `rater-monitor scorecard` wrote"


class ScorecardSettings(Section):
    past: Annotated[
        tuple[LocalPath, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
    ] = ()
    """Oldest first."""
    _people: dict[str, dict[str, ScorecardEntry]] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _read(self) -> Self:
        self._people.clear()
        stems = [path.stem for path in self.past]
        for path in self.past:
            window = path.stem if stems.count(path.stem) == 1 else f"{path.parent.name}/{path.stem}"
            for entry in _entries(path):
                self._people.setdefault(entry.rater_id, {})[window] = entry
        return self

    def past_of(self, rater_id: str) -> dict[str, ScorecardEntry]:
        """Return a person's entries, oldest first, each under the name of its file."""
        return self._people.get(rater_id, {})

    def raters_to_read_early(self) -> set[str]:
        """Return who had an `act` alert, recovered from or not, in the last window that they scored in."""
        latest = (list(windows.values())[-1] for windows in self._people.values())
        return {entry.rater_id for entry in latest if entry.unresolved or entry.recovered}


def _entries(path: Path) -> Iterator[ScorecardEntry]:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError(f"{path} is over {LARGEST_FILE // 2**20} MB. {REMEDY}")
        lines = decode(path.read_bytes())[0].splitlines(keepends=True)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    separator = re.search(r"[,;\t]", "".join(lines[:1]))
    rows = csv.DictReader(lines, delimiter=separator[0] if separator else ",", skipinitialspace=True)
    try:
        if lines and lines[0].startswith("sep="):
            next(rows.reader)
        rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        if not {"key", "responses", "unresolved", "recovered", "about_groups"} <= set(rows.fieldnames):
            raise ValueError(f"{path} does not have a scorecard's columns. {REMEDY}")
        yield from (ScorecardEntry.model_validate(_fields(row)) for row in rows if row["key"])
    except (ValidationError, csv.Error) as error:
        column = f", column {error.errors()[0]['loc'][0]}," if isinstance(error, ValidationError) else ""
        raise ValueError(f"{path}, line {rows.line_num}{column} cannot be read. {REMEDY}") from None


def _fields(row: dict[str, str]) -> dict[str, Any]:
    def number(column: str) -> str | None:
        return (row.get(column) or "").replace(",", ".").replace("−", "-") or None

    def count(column: str) -> str | int:
        return re.sub(r"[,.\s'](?=\d{3}\b)", "", row.get(column) or "") or 0

    fields: dict[str, Any] = {"rater_id": row["key"].removeprefix(KEY_PREFIX), "team": row.get("team") or None}
    fields["has_enough_evidence"] = row.get("outcome") != "not enough evidence"
    fields |= {name: (row[name] or "").split() for name in ("unresolved", "recovered", "about_groups")}
    fields |= {name: count(name) for name in ("responses", "days", "retrainings")}
    fields |= {name: number(name) for name in ("median_seconds", "code_rate")}
    for name in ("severity", "centrality", "discrimination", "partners_exact", "expert_exact"):
        if number(name):
            fields[name] = {"mean": number(name), "lower": number(f"{name}_lower"), "upper": number(f"{name}_upper")}
    return fields
