"""Reads a whole file, with its tables of groups and expert scores, into memory."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from monitor._util.arrays import Ints
from monitor._util.phrases import counted, listed
from monitor.errors import IntakeError
from monitor.intake.checking import Checked, check
from monitor.intake.database import with_retries
from monitor.intake.taking import take
from monitor.ratings.rows import Rows
from monitor.ratings.scales import likely_code
from monitor.settings.intake import IntakeSections
from monitor.storage import arrivals, ratings
from monitor.storage.store import Store
from monitor.storage.versions import KEY


@dataclass(frozen=True)
class Reading:
    rows: Rows
    """In time order. A correction is here as well as the score that it replaces."""
    warnings: list[str]
    layout: str
    ignored_columns: list[str]
    rejected: int
    corrected: int
    condition_codes: dict[str, int]


def read_ratings(data: Any, settings: IntakeSections) -> Reading:
    """Read a file or a data frame. Bad rows are left out and named in the warnings."""
    if isinstance(data, str | os.PathLike):
        data = Path(data)
    return with_retries(lambda: _read(data, settings))


def _read(data: Any, settings: IntakeSections) -> Reading:
    name = str(data) if isinstance(data, Path) else "The data"
    with Store(None) as store, check(name, data, settings, store=store) as checked:
        _require_ratings(checked)
        warnings, corrected, codes = checked.warnings, _count_corrections(checked), _count_codes(checked)
        if settings.expert.file or settings.groups.file:
            rows = _with_side_files(store, checked, settings)
        else:
            states = checked.view("ordered").project("*, rank AS arrival, 0 AS first_batch, false AS is_withdrawn")
            rows = ratings.fetch_rows(states)
    warnings += [*_about_scores(rows, codes, settings), *_unmatched_settings(rows, settings)]
    return Reading(rows, warnings, checked.layout, checked.ignored_columns, checked.rejected, corrected, codes)


def _require_ratings(checked: Checked) -> None:
    if not checked.accepted:
        raise IntakeError("\n".join([f"{checked.space.name} has no ratings that can be used.", *checked.warnings]))


def _with_side_files(store: Store, checked: Checked, settings: IntakeSections) -> Rows:
    """Merge the files in a store, just as the service does. Their warnings are added to those of `checked`."""
    now = datetime.now(UTC)
    take(store, checked, now)
    own_batch = arrivals.latest(store)
    if path := settings.expert.file:
        with check(str(path), path, settings, "expert", store=store) as expert:
            _require_ratings(expert)
            checked.warnings.extend(take(store, expert, now).warnings)
    if path := settings.groups.file:
        with check(str(path), path, settings, "groups", store=store) as listing:
            checked.warnings.extend(take(store, listing, now).warnings)
        if not ratings.any_listed(store):
            raise IntakeError(
                f"{path} gives a group to none of the responses in {checked.space.name}. Do their ids match?"
            )
    rows = ratings.every_version(store)
    order = _playing_order(rows[rows.batch == own_batch], rows[rows.batch != own_batch], settings.expert.file)
    return replace(rows[order], arrival=np.arange(len(rows)), batch=np.zeros(len(rows), np.int64))


def _playing_order(rows: Rows, expert: Rows, path: Path | None) -> Ints:
    """Place the expert's scores: by time if both have times, or else each just before its response's first read."""
    first_read = dict(zip(rows.response_id[::-1], range(len(rows) - 1, -1, -1), strict=True))
    if len(expert) and first_read.keys().isdisjoint(expert.response_id):
        raise IntakeError(f"{path} scores none of the responses that the raters scored. Do their ids match?")
    place = np.array([first_read.get(response, len(rows)) for response in expert.response_id], np.int64)
    if not np.isnat(rows.rated_at).any():
        place = np.where(np.isnat(expert.rated_at), place, np.searchsorted(rows.rated_at, expert.rated_at))
    return np.insert(np.arange(len(rows)), place, len(rows) + np.arange(len(expert)))


def _count_corrections(checked: Checked) -> int:
    """Return how many ratings were corrected, and warn of them."""
    corrected, response, rater = checked.space.all(
        f"""SELECT count(*), arg_min(response_id, first), arg_min(rater_id, first) FROM (
            SELECT response_id, rater_id, min(position) AS first FROM accepted
            GROUP BY {KEY} HAVING min(score) != max(score))"""
    )[0]
    if corrected:
        checked.warnings.append(
            f"A rater scored the same response again, and the later score was taken as a correction: "
            f"{counted(corrected, 'time')}, first by rater {rater} on response {response}. If they are separate "
            "reads, map a read_id column."
        )
    return int(corrected)


def _count_codes(checked: Checked) -> dict[str, int]:
    if not checked.space.one("SELECT max(condition_code) FROM accepted"):
        return {}
    return dict(
        checked.space.all(
            f"""SELECT code, count(*) FROM (SELECT arg_max(condition_code, rank) AS code FROM ordered GROUP BY {KEY})
            WHERE code != '' GROUP BY code ORDER BY code"""
        )
    )


def _about_scores(rows: Rows, codes: dict[str, int], settings: IntakeSections) -> Iterator[str]:
    if codes:
        yield f"Condition codes were counted, not scored: {listed(f'{code} ({n:,})' for code, n in codes.items())}."
    if sighted := int((~rows.is_independent).sum()):
        yield f"Not used as evidence: {counted(sighted, 'score')} from practice or reads that were not blind."
    if not settings.scale.points and (code := likely_code(rows.score[~rows.is_automated])) is not None:
        yield (
            f"The score {code:g} is far commoner than the one next to it. If it means that a response was not rated, "
            "list it in scale.condition_codes; if it is a real score, set [scale]."
        )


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
        "scale.domains": ([name.lower() for name in settings.scale.domains], map(str.lower, rows.domain)),
        "scale.pools": ([name.lower() for name in settings.scale.pools], map(str.lower, rows.pool)),
    }
    for key, (names, column) in named.items():
        if names and (absent := set(names).difference(column)):
            yield f"{key} names {listed(map(repr, sorted(absent)))}, which the ratings do not have."
