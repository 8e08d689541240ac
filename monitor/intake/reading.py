"""Reads a whole file, with its tables of groups and expert scores, into memory."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from monitor._util.phrases import counted, listed
from monitor.errors import IntakeError
from monitor.intake.checking import Checked, check
from monitor.ratings.rows import Rows
from monitor.settings.intake import IntakeSections
from monitor.storage.ratings import fetch_rows
from monitor.storage.versions import KEY


@dataclass(frozen=True)
class Reading:
    rows: Rows
    """In time order. A correction is here as well as the score that it replaces."""
    warnings: list[str]
    layout: str
    ignored_columns: list[str]
    rejected: int
    condition_codes: dict[str, int]


def read_ratings(data: Any, settings: IntakeSections) -> Reading:
    """Read a file or a data frame. Bad rows are left out and named in the warnings."""
    if isinstance(data, str | os.PathLike):
        data = Path(data)
    name = str(data) if isinstance(data, Path) else "The data"
    with check(name, data, settings) as checked:
        rows, warnings = _rows(checked), checked.warnings + _corrections(checked)
        codes = dict(
            checked.space.all(
                f"""SELECT code, count(*) FROM (
                    SELECT arg_max(condition_code, rank) AS code FROM ordered GROUP BY {KEY})
                WHERE code != '' GROUP BY code ORDER BY code"""
            )
            if np.isnan(rows.score).any()
            else []
        )
    if codes:
        counts = listed(f"{code} ({count:,})" for code, count in codes.items())
        warnings.append(f"Condition codes were counted, not scored: {counts}.")
    if sighted := int((~rows.is_independent).sum()):
        warnings.append(
            f"Not used as evidence: {counted(sighted, 'score')} from practice or reads that were not blind."
        )

    if path := settings.expert.file:
        with check(str(path), path, settings, "expert") as expert:
            rows, warnings = _with_expert(rows, _rows(expert), path), warnings + expert.warnings
    if path := settings.groups.file:
        with check(str(path), path, settings, "groups") as listing:
            groups = dict(listing.space.all("SELECT response_id, groups FROM listed_groups"))
            warnings += listing.warnings
        of_response = {
            key: np.array([groups.get(response, {}).get(key, "") for response in rows.response_id], object)
            for key in next(iter(groups.values()), ())
        }
        if not any(each.any() for each in of_response.values()):
            raise IntakeError(f"{path} gives a group to none of the responses in {name}. Do their ids match?")
        own = {key: np.where(each == "", of_response.get(key, ""), each) for key, each in rows.groups.items()}
        rows = replace(rows, groups=of_response | own)
    warnings += _unmatched_settings(rows, settings)
    return Reading(rows, warnings, checked.layout, checked.ignored_columns, checked.rejected, codes)


def _rows(checked: Checked) -> Rows:
    if not checked.accepted:
        raise IntakeError("\n".join([f"{checked.space.name} has no ratings that can be used.", *checked.warnings]))
    return fetch_rows(checked.view("ordered").project("*, rank AS arrival, 0 AS first_batch, false AS is_withdrawn"))


def _corrections(checked: Checked) -> list[str]:
    corrected, response, rater = checked.space.all(
        f"""SELECT count(*), arg_min(response_id, first), arg_min(rater_id, first) FROM (
            SELECT response_id, rater_id, min(position) AS first FROM accepted
            GROUP BY {KEY} HAVING min(score) != max(score))"""
    )[0]
    if not corrected:
        return []
    return [
        f"A rater scored the same response again, and the later score was taken as a correction: "
        f"{counted(corrected, 'time')}, first by rater {rater} on response {response}. If they are separate reads, "
        "map a read_id column."
    ]


def _unmatched_settings(rows: Rows, settings: IntakeSections) -> Iterator[str]:
    """A mistyped name would otherwise do nothing, unnoticed."""
    reference = settings.groups.reference or {}
    named: dict[str, tuple[Collection[str], Iterable[str]]] = (
        {"groups.reference": ([reference], chain(*rows.groups.values()))}
        if isinstance(reference, str)
        else {f"groups.reference.{key}": ([name], rows.groups.get(key, ())) for key, name in reference.items()}
    )
    named |= {
        "automated.raters": (settings.automated.raters, rows.rater_id),
        "expert.raters": (settings.expert.raters, rows.rater_id),
        "scale.domains": (settings.scale.domains, rows.domain),
        "scale.pools": (settings.scale.pools, rows.pool),
    }
    for key, (names, column) in named.items():
        if names and (absent := set(names).difference(column)):
            yield f"{key} names {listed(map(repr, sorted(absent)))}, which the ratings do not have."


def _with_expert(rows: Rows, expert: Rows, path: Path) -> Rows:
    """Merge in the expert's scores: by time if both have times, or else each just before its response's first read."""
    for field in ("pool", "domain"):
        if getattr(rows, field).all() and not getattr(expert, field).any():
            raise IntakeError(f"{path}: the ratings have a {field} column, so the expert's scores need one too.")
    first_read = dict(zip(rows.response_id[::-1], range(len(rows) - 1, -1, -1), strict=True))
    if first_read.keys().isdisjoint(expert.response_id):
        raise IntakeError(f"{path} scores none of the responses that the raters scored. Do their ids match?")
    place = np.array([first_read.get(response, len(rows)) for response in expert.response_id])
    if not np.isnat(rows.rated_at).any():
        place = np.where(np.isnat(expert.rated_at), place, np.searchsorted(rows.rated_at, expert.rated_at))
    order = np.insert(np.arange(len(rows)), place, len(rows) + np.arange(len(expert)))
    return replace(Rows.joined([rows, expert])[order], arrival=np.arange(len(rows) + len(expert)))
