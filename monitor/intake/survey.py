"""Guesses a file's columns from its header and a sample of its values, and says which guesses are doubtful."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from monitor._util.phrases import listed, quoted
from monitor.intake.formats import open_table
from monitor.intake.guessing import NOT_SCORES, SCORE_FIELDS, guess_columns, overlaid
from monitor.intake.headers import numbered_names
from monitor.intake.layout import NUMBER, Layout, LayoutError, as_text, find_layout, indexes, known_names
from monitor.intake.meanings import number, unwrapped
from monitor.intake.vocabulary import DOUBTFUL, HEADERS, RATER_STEMS, TRUTHS, plain
from monitor.intake.workspace import workspace
from monitor.settings.intake import MAX_CATEGORIES, ColumnSettings, IntakeSections

SAMPLE_ROWS = 20_000
SAMPLE_CELLS = 2_000_000
MOST_GROUPS = 12
ENGINE_NAME = re.compile(r"system|machine|engine|auto|model|erater|gpt|llm|^ai|^aes")

Values = dict[str, Counter[str]]
"""How often each column has each value."""


@dataclass(frozen=True)
class Survey:
    header: list[str]
    values: Values
    columns: ColumnSettings
    automated: list[str]
    doubts: list[str]

    @cached_property
    def layout(self) -> Layout:
        """It has no slots if the columns do not make a layout."""
        try:
            return find_layout(self.header, self.columns, {})
        except LayoutError:
            return Layout("unknown", [])

    @property
    def unused(self) -> list[str]:
        return [name for index, name in enumerate(self.header) if name and index not in self.layout.columns]

    def values_of(self, field: str) -> Counter[str]:
        found = {index for slot in self.layout.slots for index in indexes(slot.get(field, ""))}
        return sum((self.values[self.header[index]] for index in found), Counter())

    def with_id_part(self, column: str) -> Self:
        """Return the survey with a column that tells reads apart made part of the response's id."""
        field, first = (
            ("read_id", []) if self.columns.responses else ("response_id", [self.columns.response_id or "response_id"])
        )
        doubt = (
            f"raters have several scores for one response, which differ in {column!r}, so that was made part of "
            f"{field}. If it names a trait or a prompt, map it as domain or pool. If it numbers one rater's reads of "
            "the same response, map it as read_id."
        )
        columns = self.columns.model_copy(update={field: " + ".join([*first, column])})
        return replace(self, columns=columns, doubts=[*self.doubts, doubt])


def survey(path: Path, given: IntakeSections) -> Survey:
    known, missing = known_names(given.columns), {"", *map(str.casefold, given.intake.missing)}
    with workspace(str(path)) as space, open_table(space, path, given.intake, known) as table:
        header = table.header
        cells = ", ".join(f"tidy({as_text(table, index)})" for index in range(len(header)))
        rows = space.all(f"SELECT {cells} FROM {table.relation} LIMIT {min(SAMPLE_ROWS, SAMPLE_CELLS // len(header))}")
    values = {
        name: Counter(unwrapped(row[index]) for row in rows if row[index].casefold() not in missing)
        for index, name in enumerate(header)
    }
    chosen = {**table.columns, **given.columns.model_dump(exclude_defaults=True)}
    like_scores = [name for name in header if name and _could_be_scores(values[name])]
    has_header = header != numbered_names(len(header))
    columns = overlaid(_guess(header, values, like_scores) if has_header else ColumnSettings(), chosen)
    automated = []
    if columns.raters and "raters" not in chosen:
        automated = [name for name in header if ENGINE_NAME.search(plain(name)) and _are_numbers(values[name])]
        columns = columns.model_copy(update={"raters": tuple(dict.fromkeys([*columns.raters, *automated]))})
    found = Survey(header, values, columns, automated, [])
    if found.layout.slots:
        guess = {key: name for key, name in columns.model_dump(exclude_defaults=True).items() if key not in chosen}
        return replace(found, doubts=list(_doubts(found, guess, like_scores, _like_attributes(found, rows))))
    problem = (
        "the layout was not recognised"
        if has_header
        else "the file has no header, so its columns are called 1, 2, 3 and so on"
    )
    examples = "; ".join(f"{name}: {listed(map(quoted, list(values[name])[:2]))}" for name in header[:20])
    return replace(found, doubts=[f"{problem}. Name the response, rater and score columns. They hold {examples}."])


def _guess(header: list[str], values: Values, like_scores: list[str]) -> ColumnSettings:
    guess = guess_columns(header, like_scores).model_dump(exclude_defaults=True)
    for field in guess.keys() & {"is_criterion", "is_void", "is_automated"}:
        name = guess[field]
        if any(text.casefold() not in TRUTHS for text in values.get(name, ())) and plain(name) != plain(field):
            del guess[field]
            if field == "is_criterion" and name in like_scores and "domains" not in guess:
                guess.setdefault("criterion_score", name)
    if plain(guess.get("pool", "")) == "item" and not guess.keys() & {"domain", "domains"}:
        guess["domain"] = guess.pop("pool")  # as in the Rasch literature
    return ColumnSettings(**guess)


def _are_numbers(values: Counter[str]) -> bool:
    return sum(count for text, count in values.items() if number(text) is not None) >= max(1, 0.7 * values.total())


def _could_be_scores(values: Counter[str]) -> bool:
    is_constant = len(values) == 1 and values.total() > 10
    is_varied = len(values) > 20 and len(values) == values.total()  # a row number, say
    return _are_numbers(values) and len(values) <= MAX_CATEGORIES + 10 and not (is_constant or is_varied)


def _like_attributes(found: Survey, rows: list[tuple[str, ...]]) -> list[str]:
    """Return the unused columns that sort the responses into a few groups."""
    ids = [tuple(row[index] for index in indexes(found.layout.slots[0]["response_id"])) for row in rows]
    responses = len(set(ids))

    def is_steady(name: str) -> bool:
        index = found.header.index(name)
        return len({(key, row[index]) for key, row in zip(ids, rows, strict=True)}) == responses

    few = [name for name in found.unused if 2 <= len(found.values[name]) <= min(MOST_GROUPS, responses / 5)]
    return list(filter(is_steady, few))


def _doubts(found: Survey, guess: dict[str, Any], like_scores: list[str], like_attributes: list[str]) -> Iterator[str]:
    """Yield a question about each guess that the header does not bear out."""
    field, names = found.columns.spread
    stems = RATER_STEMS if field == "rater_id" else HEADERS.get(field, ())
    is_evident = all(NUMBER in name or re.sub(r"\d", "", plain(name)) in stems for name in names)
    if guess.keys() & (SCORE_FIELDS - {"score"}) and not is_evident:
        yield f"check that each holds one {field.removesuffix('_id')}'s scores: {listed(map(repr, names), 40)}."
    for field, name in ColumnSettings(**guess).headers.items():
        is_named = field not in HEADERS or NUMBER in name or plain(name) in HEADERS[field]
        if plain(name) in DOUBTFUL or not (is_named or plain(name).startswith("answer")):
            yield f"check that {name!r} is the {field}; it holds {listed(map(quoted, list(found.values[name])[:3]))}."
    scores = found.values_of("score")
    others = [
        x
        for x in found.unused
        if x in like_scores and not NOT_SCORES.search(plain(x)) and found.values[x].keys() & scores.keys()
    ]
    if others and guess.keys() & SCORE_FIELDS:
        yield f"these columns were left out, but could be scores: {listed(map(repr, others), 40)}."
    if names := tuple(name for name in like_attributes if name not in others):
        yield f"if any of these divides the writers into groups, map it as group_NAME: {listed(map(repr, names), 40)}."
