"""Says what a score and its flags mean. Rows repeat a few combinations, so each is worked out once."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from pydantic_core import from_json

from monitor._util.phrases import listed, quoted
from monitor.intake.vocabulary import CONDITION_CODES, FORMULA_ERROR, READ_TYPES, TRUTHS, plain
from monitor.settings.intake import IntakeSections

NUMERAL = re.compile(r"[+-]?(\d{1,15}\.?\d*|\.\d+)(e[+-]?\d\d?)?", re.IGNORECASE)
NO_CODE = ("", "0", "none", "ok", "valid", "scored", "scorable")


class Cells(NamedTuple):
    pool: str
    domain: str
    score: str
    condition_code: str
    is_criterion: str
    is_automated: str
    is_void: str
    read_type: str


class Meaning(NamedTuple):
    pool: str
    domain: str
    score: float | None = None
    condition_code: str = ""
    is_criterion: bool = False
    is_void: bool = False
    is_automated: bool = False
    read_type: str = ""
    is_empty: bool = False
    problem: str | None = None


MEANING_TYPES = {name: "BOOLEAN" if name.startswith("is_") else "VARCHAR" for name in Meaning._fields}
MEANING_TYPES["score"] = "DOUBLE"


def number(text: str) -> float | None:
    """Return the number that text spells, with a decimal point or comma."""
    text = unicodedata.normalize("NFKC", re.sub(r"\s*½$", ".5", text))
    text = text.replace(",", ".").replace("−", "-").replace("–", "-")
    return float(text) + 0.0 if NUMERAL.fullmatch(text) else None


def unwrapped(text: str) -> str:
    """Return the one value in JSON such as `[{"rating": 3}]`, as annotation tools write a score; or else the text."""
    try:
        value = from_json(text) if text.startswith(("[", "{")) else text
    except ValueError:
        return text
    while isinstance(value, list | dict) and len(value) == 1:
        [value] = value.values() if isinstance(value, dict) else value
    return text if isinstance(value, list | dict) and value else "" if value in (None, [], {}) else str(value)


class Interpreter:
    def __init__(self, settings: IntakeSections) -> None:
        self._missing = {text.casefold() for text in settings.intake.missing}
        self._codes = {_key(code) for code in settings.scale.condition_codes}
        self._rule = cache(settings.scale.rule)
        self._points = cache(lambda pool, domain: self._rule(pool, domain).points)
        self._types = {
            _key(name): kind for kind, names in (*READ_TYPES.items(), *settings.read_types) for name in names
        }

    def meaning(self, found: Cells) -> Meaning:
        found = found._replace(score=unwrapped(found.score))
        cells = Cells(*("" if text.casefold() in self._missing else text for text in found))
        if found.score.casefold() in map(str.casefold, self._rule(cells.pool, cells.domain).labels):
            cells = cells._replace(score=found.score)
        if _key(found.score) in self._codes:
            cells = cells._replace(score=found.score)
        try:
            if error := next((text for text in cells if re.fullmatch(FORMULA_ERROR, text)), None):
                raise ValueError(f"a formula gives the error {error}; correct it in the spreadsheet")
            is_void = _truth(cells.is_void, "is_void")
            is_automated = _truth(cells.is_automated, "is_automated")
            score, code = (None, "") if is_void else self._score(cells, is_automated)
            if score is None and not code and not is_void:
                return Meaning(cells.pool, cells.domain, is_empty=True)
            is_criterion = _truth(cells.is_criterion, "is_criterion")
            return Meaning(
                cells.pool, cells.domain, score, code, is_criterion, is_void, is_automated, self._type(cells)
            )
        except ValueError as problem:
            return Meaning(cells.pool, cells.domain, problem=str(problem))

    def _score(self, cells: Cells, is_automated: bool) -> tuple[float | None, str]:
        text, code = cells.score, cells.condition_code
        if code and (self._is_code(code) or (not text and code.casefold() not in NO_CODE)):
            return None, code
        if code.casefold() not in NO_CODE:
            raise ValueError(
                f"there is a score and also the unknown code {quoted(code)}; list it in scale.condition_codes"
            )
        if not text:
            return None, ""
        labels, points = self._rule(cells.pool, cells.domain).labels, self._points(cells.pool, cells.domain)
        for label, point in zip(labels, points, strict=False):
            if label.casefold().split() == text.casefold().split():
                return point, ""
        if self._is_code(text):
            return None, text
        if text.startswith(("[{", '{"', '["')):
            raise ValueError("the score's cell holds JSON with several values; export one score to a cell")
        if labels and not is_automated:
            raise ValueError(f"the score {quoted(text)} is not one of the labels {listed(labels)}")
        if (score := number(text)) is None:
            raise ValueError(
                f"the score {quoted(text)} is not a number; "
                "correct it, or list it in scale.labels or scale.condition_codes"
            )
        if points and min(abs(score - point) for point in points) > (points[1] - points[0] if is_automated else 1e-6):
            raise ValueError(
                f"the score {text} is not on the scale from {points[0]:g} to {points[-1]:g} in steps of "
                f"{points[1] - points[0]:g}; correct it, or change [scale] if the rubric allows it"
            )
        return score, ""

    def _is_code(self, text: str) -> bool:
        return _key(text) in self._codes or plain(text) in CONDITION_CODES

    def _type(self, cells: Cells) -> str:
        kind = self._types.get(_key(cells.read_type)) if cells.read_type else ""
        if kind is None:
            raise ValueError(f"the read type {quoted(cells.read_type)} is unknown; list it under [read_types]")
        return kind


def _key(text: str) -> float | str:
    """Return what two spellings of one code have in common. Unlike `plain`, it tells -9 from 9."""
    value = number(text)
    return plain(text) or text if value is None else value


def _truth(text: str, field: str) -> bool:
    if text.casefold() not in TRUTHS:
        raise ValueError(f"{field} is {quoted(text)}, and should be true or false")
    return TRUTHS[text.casefold()]
