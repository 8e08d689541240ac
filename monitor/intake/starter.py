"""Writes settings to start from, by looking at a file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

from monitor._util.phrases import listed
from monitor.intake.database import is_database
from monitor.intake.entries import as_text
from monitor.intake.formats import first_bytes, open_table
from monitor.intake.guessing import guess_columns
from monitor.intake.layout import Layout, LayoutError, find_layout, known_names
from monitor.intake.meanings import number
from monitor.intake.vocabulary import CONDITION_CODES, READ_TYPES, TRUTHS, plain
from monitor.intake.workspace import workspace
from monitor.settings.intake import MAX_CATEGORIES, ColumnSettings, IntakeSections

SAMPLE_ROWS = 20_000
MEANINGS = {
    "response_id": "the essay",
    "rater_id": "who scored it",
    "score": "a point on the scale",
    "domain": "the rubric trait",
    "group": "the writer's group, for the fairness detectors",
    "rated_at": "when it was scored; without it, row order is time order",
    "is_criterion": "true on the expert's scores",
    "pool": "raters are compared only within a pool",
    "team": "the rater's team, for routing alerts",
    "read_id": "tells a second read from a correction",
    "read_type": "first, second, check, back-read, resolution or practice",
    "is_void": "true on a score that no longer counts",
    "condition_code": "blank, off topic and so on",
    "criterion_score": "the expert's score, beside the rater's",
    "is_automated": "true on an automated scorer's scores",
    "read_reason": "why a second read was made: random, score or requested",
    "seconds": "how long the read took",
    "candidate_id": "the writer, who may have several responses",
    "raters": "each of these columns holds one rater's scores",
    "domains": "each of these columns holds one domain's scores",
}
OFFERED = ("response_id", "rater_id", "score", "domain", "group", "rated_at", "is_criterion", "pool", "team")

Values = dict[str, Counter[str]]


def starter_settings(path: Path, given: IntakeSections) -> str:
    """Return commented TOML. Whatever is `given` is kept, and the rest is guessed."""
    header, values = _sample(path, given)
    columns = _guess(header, values, given.columns)
    try:
        layout = find_layout(header, columns, {})
    except LayoutError:
        layout = Layout("unknown", [])

    def found(field: str) -> Counter[str]:
        indexes = {index for slot in layout.slots if isinstance(index := slot.get(field), int)}
        return sum((values[header[index]] for index in indexes), Counter())

    unused = [name for index, name in enumerate(header) if name and index not in layout.columns]
    sections = [
        [f"# Settings for {path.name!r}, guessed from its header and values. Check them against the platform."],
        _column_lines(columns, unused, is_complete=bool(layout.slots)),
        _scale_lines(given, found("score")),
        _read_type_lines(found("read_type")),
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
        ["[store]", _line("path", "monitor.duckdb", "the monitor's own state")],
        _source_lines(path, given),
    ]
    return "\n\n".join(text for lines in sections if (text := "\n".join(lines))) + "\n"


def _sample(path: Path, settings: IntakeSections) -> tuple[list[str], Values]:
    known, missing = known_names(settings.columns), {"", *map(str.casefold, settings.intake.missing)}
    with workspace(str(path)) as space, open_table(space, path, settings.intake, known) as table:
        cells = ", ".join(f"tidy({as_text(table, index)})" for index in range(len(table.header)))
        rows = space.all(
            f"SELECT {cells} FROM {table.relation} LIMIT {min(SAMPLE_ROWS, 2_000_000 // len(table.header))}"
        )
    return table.header, {
        name: Counter(row[index] for row in rows if row[index].casefold() not in missing)
        for index, name in enumerate(table.header)
    }


def _guess(header: list[str], values: Values, given: ColumnSettings) -> ColumnSettings:
    like_scores = [name for name in header if name and _could_be_scores(values[name])]
    guess = guess_columns(header, like_scores).model_dump(exclude_defaults=True)
    for field in ("is_criterion", "is_void"):
        name = guess.get(field, "")
        if any(text.casefold() not in TRUTHS for text in values.get(name, ())) and plain(name) != plain(field):
            del guess[field]
            if field == "is_criterion" and name in like_scores and "domains" not in guess:
                guess.setdefault("criterion_score", name)
    chosen = given.model_dump(exclude_defaults=True)
    if chosen.keys() & {"score", "raters", "domains"}:
        guess = {field: name for field, name in guess.items() if field not in ("score", "raters", "domains")}
    if "rater_id" in chosen:
        guess.pop("raters", None)
    return ColumnSettings(**{field: name for field, name in guess.items() if name not in chosen.values()} | chosen)


def _could_be_scores(values: Counter[str]) -> bool:
    numbers = {text: count for text, count in values.items() if number(text) is not None}
    is_varied = len(numbers) > 20 and len(numbers) == values.total()  # a row number, say
    return 0 < len(numbers) <= MAX_CATEGORIES and sum(numbers.values()) >= 0.7 * values.total() and not is_varied


def _line(key: str, value: Any, note: str = "", is_off: bool = False) -> str:
    text = f"{'# ' * is_off}{key} = {tomlkit.item(value).as_string()}"
    return f"{text:<38} # {note}" if note else text


def _column_lines(columns: ColumnSettings, unused: list[str], is_complete: bool) -> Iterator[str]:
    yield "[columns]"
    if not is_complete:
        yield "# TO DO: the layout was not recognised. Name the response, rater and score columns."
    for field, meaning in MEANINGS.items():
        if (name := getattr(columns, field)) not in (None, ()):
            yield _line(field, name, meaning)
    for field in OFFERED[3 * is_complete :]:
        if getattr(columns, field) is None and not (field == "domain" and columns.domains):
            yield _line(field, "...", MEANINGS[field], is_off=True)
    if unused:
        yield f"# Columns that are not used: {listed(map(repr, unused), 40)}"


def _scale_lines(given: IntakeSections, scores: Counter[str]) -> Iterator[str]:
    numbers = sorted({value for text in scores if (value := number(text)) is not None})
    words = [text for text, _ in scores.most_common() if number(text) is None and plain(text) not in CONDITION_CODES]
    offers: dict[str, tuple[Any, str]] = {}
    if not given.scale.points and sum(scores[word] for word in words) > scores.total() / 2:
        offers["labels"] = words[:MAX_CATEGORIES], "TO DO: put these in order, lowest first, and remove the #"
        words = []
    elif numbers and not given.scale.points:
        lowest, highest = (int(value) if value.is_integer() else value for value in (numbers[0], numbers[-1]))
        offers["lowest"] = lowest, "the lowest and highest seen; the scale is inferred unless these are set"
        offers["highest"] = highest, "once set, a score off the scale is rejected"
        offers["step"] = 1 if all(value.is_integer() for value in numbers) else 0.5, ""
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
