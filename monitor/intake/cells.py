"""Writes the SQL that turns an entry's cells into values."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from monitor._util.phrases import counted, listed, quoted
from monitor._util.sql import identifier, known_map, literal, literals
from monitor.intake.layout import Layout
from monitor.intake.meanings import MEANING_TYPES, Cells, Interpreter
from monitor.intake.vocabulary import FORMULA_ERROR, READ_REASONS, TRUTHS
from monitor.intake.workspace import Workspace
from monitor.settings.intake import IntakeSections
from monitor.storage.conventions import Conventions

MACROS = rf"""
CREATE MACRO finite(value) AS if(isfinite(value), value, NULL);
CREATE MACRO as_number(text) AS finite(try_cast(translate(text, ',−', '.-') AS DOUBLE));
CREATE MACRO as_seconds(text) AS CASE
    WHEN as_number(text) >= 0 THEN as_number(text)
    WHEN regexp_full_match(text, '\d+:\d\d:\d\d(\.\d+)?') THEN epoch(try_cast(text AS INTERVAL)) END;
CREATE MACRO as_reason(text) AS if(lower(text) IN {literals(READ_REASONS)}, lower(text), NULL);
"""
DETAILS = {
    "number": "a number",
    "seconds": "a number of seconds, or a time such as 0:01:30",
    "reason": f"one of {listed(READ_REASONS)}",
}


@dataclass(frozen=True)
class CellReader:
    """Each method returns SQL over the view `entries`. It may add to the `conventions` and the `warnings`."""

    space: Workspace
    layout: Layout
    settings: IntakeSections
    conventions: Conventions
    warnings: list[str]

    def present(self, cell: str) -> str:
        """A cell's text, which is empty if it only says that it is missing."""
        return f"if(lower({cell}) IN {literals(text.lower() for text in self.settings.intake.missing)}, '', {cell})"

    def text(self, field: str) -> str:
        """A field's tidied text. Most columns need no tidying, which is slow."""
        if field not in self.layout.fields:
            return "''"
        cell = f"entries.{identifier(field)}"
        tidied = self.present(f"tidy({cell})")
        is_untidy = self.space.one(f"SELECT bool_or({cell} != {tidied}) FROM {_distinct(field)}")
        return tidied if is_untidy else f"coalesce({cell}, '')"

    def label(self, field: str, preferred: str | None = None) -> str:
        """A team or a group, in the one spelling that it has. Most tables' few labels need no change."""
        if field not in self.layout.fields:
            return "''"
        text = self.text(field)
        found = [each for (each,) in self.space.all(f"SELECT {text} FROM {_distinct(field)} ORDER BY n DESC, 1")]
        errors = sorted({each for each in found if re.fullmatch(FORMULA_ERROR, each)})
        if errors:
            self.warnings.append(f"{self.space.name}: {field} was left out where a formula gives {listed(errors)}.")
        spelt = self._spellings(field, (each for each in found if each not in errors), preferred)
        changes = {each: spelt.get(each, "") for each in found if each != spelt.get(each)}
        pairs = ", ".join(f"{literal(old)}: {literal(new)}" for old, new in changes.items())
        return f"coalesce((MAP {{{pairs}}})[{text}], {text})" if changes else text

    def groups(self) -> dict[str, str]:
        """The group by each attribute, or NULL."""
        reference = self.settings.groups.reference_of
        return {
            name: f"nullif({self.label(field, reference(name))}, '')"
            for name, field in self.layout.named("group").items()
        }

    def predictors(self) -> str:
        named = self.layout.named("predictor")
        return known_map({name: self.detail(field, "number") for name, field in named.items()}, "DOUBLE")

    def detail(self, field: str, kind: str) -> str:
        """A field that a score can do without, and so is NULL where it cannot be read."""
        if field not in self.layout.fields:
            return f"as_{kind}(NULL::VARCHAR)"
        cell = self.text(field)
        value = f"as_{kind}({cell if kind == 'reason' else self._plain_number(cell)})"
        unread = f"{cell} != '' AND {value} IS NULL"
        [(count, example)] = self.space.all(f"SELECT sum(n), min({cell}) FROM {_distinct(field)} WHERE {unread}")
        if count:
            self.warnings.append(
                f"{self.space.name}: {field} should be {DETAILS[kind]}. It was left out of "
                f"{counted(count, 'score')}, for values such as {quoted(example)}."
            )
        return value

    def _plain_number(self, cell: str) -> str:
        """A number without the marks between its thousands, and with any minus sign in front.

        Which mark is the decimal one is told by the column's other numbers, or else by the table's. If they do not
        tell, 1,200 is no number.
        """
        numbers = [identifier(x) for x in ("score", "seconds", *self.layout.named("predictor").values())]
        is_plain = f"{cell} = '' OR try_cast({cell} AS DOUBLE) NOT NULL"
        has_no_comma = f"NOT contains(concat({', '.join(numbers)}), ',')"
        if self.space.one(f"SELECT bool_and(({is_plain}) AND {has_no_comma}) FROM entries"):
            return cell
        has_point, has_comma = self._decimal_marks([cell])
        if not (has_point or has_comma):
            has_point, has_comma = self._decimal_marks(numbers)
        marks = r"\pZ’''" + ("" if has_point == has_comma else "," if has_point else ".")
        signed = rf"regexp_replace({cell}, '^\((.+)\)$|^(.+)-$', '-\1\2')"
        return rf"""CASE WHEN regexp_full_match({signed}, '-?[1-9]\d{{0,2}}([{marks}]\d{{3}})+([.,]\d+)?')
            THEN regexp_replace({signed}, '[{marks}]', '', 'g')
            WHEN NOT regexp_full_match({signed}, '-?[1-9]\d{{0,2}},\d{{3}}') OR {has_comma} THEN {signed} END"""

    def _decimal_marks(self, cells: list[str]) -> tuple[bool, bool]:
        """Return whether any of these cells shows that a point is the decimal mark, and the same for a comma."""

        def shows(mark: str) -> bool:
            pattern = rf"\b0{mark}|{mark}(\d\d?|\d{{4,}})\b|[.,]\d{{3}}{mark}\d+\b[^.,]*$"
            matches = " OR ".join(f"regexp_matches({cell}, '{pattern}')" for cell in cells)
            return bool(self.space.one(f"SELECT bool_or({matches}) FROM entries"))

        return shows(r"\."), shows(",")

    def meanings(self) -> tuple[str, str]:
        """Make the table `meanings`. Return the score, and the condition that joins each entry to its row `m`."""
        settings = self.settings
        cells = {name: f"entries.{name}" for name in Cells._fields if name in self.layout.fields}
        for flag, raters in (("is_criterion", settings.expert.raters), ("is_automated", settings.automated.raters)):
            if raters:
                cells[flag] = f"if(tidy(entries.rater_id) IN {literals(raters)}, 'true', entries.{flag})"
        score = "m.score"
        if automated := cells.get("is_automated"):  # unrounded scores all differ, so they are judged to two decimals
            is_long = rf"""lower({automated}) IN {literals(text for text, truth in TRUTHS.items() if truth)}
                AND regexp_full_match(entries.score, '-?\d{{1,9}}[.,]\d{{3,}}')"""
            cells["score"] = f"if({is_long}, round(as_number(entries.score), 2)::VARCHAR, entries.score)"
            score = f"if(m.score NOT NULL AND {is_long}, as_number(entries.score), m.score)"
        found = self.space.all(
            f"""SELECT [{", ".join(cells)}], [{", ".join(f"tidy({name})" for name in cells)}] FROM (
                SELECT {", ".join(f"{cell} AS {name}" for name, cell in cells.items())}, count(*) AS n
                FROM entries GROUP BY ALL) ORDER BY n DESC, 1"""
        )
        interpreter, absent = Interpreter(settings), dict.fromkeys(Cells._fields, "")
        meanings = [interpreter.meaning(Cells(**absent | dict(zip(cells, tidy, strict=True)))) for _, tidy in found]
        usable = [each for each in meanings if not each.problem]
        pools = self._spellings("pool", (each.pool for each in usable))
        domains = self._spellings("domain", (each.domain for each in usable))
        self.space.create(
            "meanings",
            {f"found_{name}": "VARCHAR" for name in cells} | MEANING_TYPES,
            (
                (*raw, *each._replace(pool=pools.get(each.pool, ""), domain=domains.get(each.domain, "")))
                for (raw, _), each in zip(found, meanings, strict=True)
            ),
        )
        return score, " AND ".join(f"{cell} IS NOT DISTINCT FROM found_{name}" for name, cell in cells.items())

    def _spellings(self, field: str, texts: Iterable[str], preferred: str | None = None) -> dict[str, str]:
        """Choose one spelling for labels that differ only in letter case: that in use, the preferred, or the first."""
        known, texts = self.conventions[field], list(dict.fromkeys(texts))
        chosen = {_folded(text): text for text in reversed([*sorted(known), preferred or "", *texts])}
        spelt = {text: text if text in known else chosen[_folded(text)] for text in texts}
        known.update(filter(None, spelt.values()))
        return spelt


def _distinct(field: str) -> str:
    """Return a relation like `entries` with a field's distinct cells, and the number `n` of each."""
    return f"(SELECT {identifier(field)}, count(*) AS n FROM entries GROUP BY 1) AS entries"


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
