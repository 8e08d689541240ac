"""Writes settings to start from, by looking at a file. What it had to guess is marked TO DO."""

import re
import textwrap
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit

from monitor._util.phrases import listed
from monitor.errors import IntakeError
from monitor.intake.database import is_database, with_retries
from monitor.intake.formats import first_bytes
from monitor.intake.meanings import number
from monitor.intake.reading import Reading, read_ratings
from monitor.intake.separate_reads import UnmappedColumnError
from monitor.intake.survey import Survey, survey
from monitor.intake.vocabulary import CONDITION_CODES, READ_TYPES, plain
from monitor.ratings.scales import infer_scale
from monitor.records.messages import one_line
from monitor.settings import Settings
from monitor.settings.intake import MAX_CATEGORIES, IntakeSections

MEANINGS = {
    "response_id": "the essay",
    "rater_id": "who scored it",
    "score": "a point on the scale",
    "domain": "the rubric trait",
    "group": "the writer's group, for the fairness detectors",
    "rated_at": "when it was scored; without it, the order of the scores is not known",
    "is_criterion": "true on the expert's scores",
    "pool": "raters are compared only within a pool",
    "team": "the rater's team, for routing alerts",
    "read_id": "tells a second read from a correction",
    "read_type": "first, second, check, resolution and so on",
    "is_void": "true on a score that no longer counts",
    "condition_code": "blank, off topic and so on",
    "criterion_score": "the expert's score, beside the rater's",
    "is_automated": "true on an automated scorer's scores",
    "read_reason": "why a second read was made: random, score or requested",
    "seconds": "how long the read took",
    "candidate_id": "the writer, who may have several responses",
    "raters": "each of these columns holds one rater's scores",
    "domains": "each of these columns holds one domain's scores",
    "responses": "each of these columns holds one response's scores",
}
IN_DOUBT = re.compile(r" rejected\b|taken as a correction")
"""Finds the warnings that other settings may answer. Unknown read types get a question of their own."""
OFFERED = ("response_id", "rater_id", "score", "domain", "group", "rated_at", "is_criterion", "pool", "team")


class Starter(NamedTuple):
    text: str
    reading: Reading | None
    """Of the file under these settings, if they can read it."""

    @property
    def questions(self) -> int:
        return self.text.count("TO DO:")


def starter_settings(path: Path, given: Settings) -> Starter:
    """Return commented TOML, which has been tried on the file. Whatever is `given` is kept, and the rest is guessed."""
    found, reading = with_retries(lambda: survey(path, given)), None
    try:
        try:
            reading = _try(path, found, given)
        except UnmappedColumnError as error:
            found = found.with_id_part(error.column)
            reading = _try(path, found, given)
        doubts = [text for text in reading.warnings if IN_DOUBT.search(text) and "[read_types]" not in text]
    except IntakeError as error:
        doubts = [str(error)] if found.layout.slots else []
    return Starter(_settings(path, replace(found, doubts=[*found.doubts, *doubts]), given), reading)


def _try(path: Path, found: Survey, given: Settings) -> Reading:
    table = tomllib.loads(_settings(path, found, given))
    sections = {name: keys for name, keys in table.items() if name in IntakeSections.model_fields}
    return read_ratings(path, IntakeSections.model_validate(sections))


def _settings(path: Path, found: Survey, given: Settings) -> str:
    automated = given.automated.raters or found.automated
    sections = [
        [f"# Settings for {path.name!r}, guessed from its header and values. Check them against the platform."],
        _column_lines(found),
        _scale_lines(given, found.values_of("score")),
        _read_type_lines(found.values_of("read_type")),
        ["[automated]", _line("raters", list(automated), "automated scorers, whose scores may be unrounded")]
        * bool(automated),
        _given_lines(
            "intake",
            given,
            date_order=("dmy", "only needed for dates such as 03/02/2026: dmy or mdy"),
            time_zone=("America/Chicago", "of times that state none; otherwise UTC"),
        ),
        _given_lines(
            "groups",
            given,
            reference=("A", "the group that others are compared with; otherwise the first"),
            file=("groups.csv", "if groups are kept apart from the ratings"),
        ),
        _given_lines(
            "expert",
            given,
            raters=(["EXPERT"], "rater ids whose scores are the expert's"),
            file=("expert.csv", "if the expert's scores are kept apart"),
        ),
        _given_lines("detection", given, in_order=(True, "if rows without times are in the order of scoring"))
        if given.detection.in_order or "rated_at" not in found.layout.fields
        else [],
        ["[store]", _line("path", "monitor.duckdb", "the monitor's own state")],
        _source_lines(path, given),
    ]
    return "\n\n".join(text for lines in sections if (text := "\n".join(lines))) + "\n"


def _line(key: str, value: Any, note: str = "", is_off: bool = False) -> str:
    text = f"{'# ' * is_off}{key} = {tomlkit.item(value).as_string()}"
    return f"{text:<38} # {note}" if note else text


def _comment(text: str) -> list[str]:
    shown = one_line(text)
    return textwrap.wrap(shown, 118, initial_indent="# ", subsequent_indent="#   ", break_long_words=False)


def _column_lines(found: Survey) -> Iterator[str]:
    columns = found.columns
    yield "[columns]"
    for doubt in found.doubts:
        yield from _comment(f"TO DO: {doubt}")
    for field, meaning in MEANINGS.items():
        if (name := getattr(columns, field)) not in (None, ()):
            yield _line(field, name, meaning)
    for field, name in columns.headers.items():
        if field not in MEANINGS:
            meaning = "an attribute of the writer" if field.startswith("group") else "predicts the response's quality"
            yield _line(tomlkit.key(field).as_string(), name, meaning)
    for field in OFFERED[3 * bool(found.layout.slots) :]:
        if getattr(columns, field) is None and field != columns.spread[0]:
            yield _line(field, "...", MEANINGS[field], is_off=True)
    if found.unused:
        yield from _comment(f"Columns that are not used: {listed(map(repr, found.unused), 40)}")


def _scale_lines(given: IntakeSections, scores: Counter[str]) -> Iterator[str]:
    numbers = np.array([value for text in scores.elements() if (value := number(text)) is not None])
    scale = infer_scale(numbers)
    words = [text for text, _ in scores.most_common() if number(text) is None and plain(text) not in CONDITION_CODES]
    offers: dict[str, tuple[Any, str]] = {}
    if not given.scale.points and sum(scores[word] for word in words) > scores.total() / 2:
        offers["labels"] = words[:MAX_CATEGORIES], "TO DO: put these in order, lowest first, and remove the #"
        words = []
    elif len(scale) > 1 and not given.scale.points:
        ends = scale.points[0], scale.points[-1], scale.step
        lowest, highest, step = (int(value) if float(value).is_integer() else value for value in ends)
        offers["lowest"] = lowest, "the scale is inferred unless these are set"
        offers["highest"] = highest, "once set, a score off the scale is rejected"
        offers["step"] = step, ""
    words = [word for word in words if word not in given.scale.labels]
    offers["condition_codes"] = words[:20] or ["B", "OT"], "marks that are counted but not scored"
    return _given_lines("scale", given, **offers)


def _read_type_lines(types: Counter[str]) -> Iterator[str]:
    known = {name for names in READ_TYPES.values() for name in names}
    if unknown := [name for name in types if plain(name) not in known]:
        yield "[read_types]"
        yield f"# TO DO: list each of these under its type, or its rows are rejected: {listed(map(repr, unknown), 40)}"
        yield from (_line(kind, []) for kind in READ_TYPES)


def _given_lines(section: str, given: IntakeSections, **offers: tuple[Any, str]) -> Iterator[str]:
    """Yield a section's given keys, and then as comments the `offers`: an example and a note for each other key."""
    keys = getattr(given, section).model_dump(
        mode="json", exclude_defaults=True, exclude={"columns", "domains", "pools"}
    )
    yield f"[{section}]"
    yield from (_line(key, value) for key, value in keys.items())
    yield from (_line(key, value, note, is_off=True) for key, (value, note) in offers.items() if key not in keys)


def _source_lines(path: Path, given: IntakeSections) -> Iterator[str]:
    if is_database(first_bytes(path)):
        yield from ("[source]", _line("kind", "duckdb"), _line("path", str(path.absolute()), "only ever read"))
        yield from (_line(key, value) for key in ("table", "query") if (value := getattr(given.intake, key)))
    else:
        yield "# To watch a folder in which the platform drops such files:"
        yield from ("# [source]", _line("kind", "folder", is_off=True), _line("path", "incoming", is_off=True))
