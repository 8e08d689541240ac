"""Works out which cells of a row make up each score."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from monitor._util.phrases import listed
from monitor._util.sql import literal
from monitor.intake.headers import UNDER
from monitor.intake.vocabulary import HEADERS, RATER_STEMS, plain
from monitor.intake.workspace import RawTable
from monitor.settings.intake import NAMED_FIELD, ColumnSettings, field_name

FIELDS = tuple(field for field in HEADERS if field != "criterion_score")
NUMBER = "{n}"
EXPERT = "EXPERT"
"""The rater id of expert scores that come with none."""

Place = int | tuple[int, ...] | str
"""The index of a column, those of several columns that make one id, or a fixed value."""
Slot = Mapping[str, Place]
"""One score in a row, with the place of each field."""


class LayoutError(Exception):
    """The header does not have the columns that are asked for."""


@dataclass(frozen=True)
class Layout:
    description: str
    slots: list[Slot]

    @cached_property
    def fields(self) -> set[str]:
        return {field for slot in self.slots for field, place in slot.items() if place != ""}

    @cached_property
    def named_fields(self) -> list[str]:
        return sorted(filter(NAMED_FIELD.match, self.fields))

    def named(self, kind: str) -> dict[str, str]:
        """Return the fields of each `group` or `predictor`, by name. The plain `group` is called just that."""
        fields = [field for field in sorted(self.fields) if field.partition("_")[0] == kind]
        return {field.removeprefix(f"{kind}_"): field for field in fields}

    @cached_property
    def columns(self) -> set[int]:
        return {index for slot in self.slots for place in slot.values() for index in indexes(place)}


def indexes(place: Place) -> tuple[int, ...]:
    return () if isinstance(place, str) else place if isinstance(place, tuple) else (place,)


def as_text(table: RawTable, place: Place | None) -> str:
    """Return SQL for a place's text. The parts of an id are joined by `/`, and it is missing if any of them is."""
    if isinstance(place, tuple):
        return "(" + " || '/' || ".join(f"nullif(tidy({as_text(table, index)}), '')" for index in place) + ")"
    if not isinstance(place, int):
        return literal(place) if place else "NULL::VARCHAR"
    column, kind = f"c{place}", table.types[place]
    if kind == "TIMESTAMP WITH TIME ZONE":
        return f"make_timestamp(epoch_us({column}))::VARCHAR || 'Z'"
    if kind in ("DOUBLE", "FLOAT") or kind.startswith("DECIMAL"):  # an id of 7.0 is 7
        return rf"nullif(regexp_replace({column}::VARCHAR, '\.0+$', ''), 'nan')"
    return f"{column}::VARCHAR"


def known_names(*mappings: ColumnSettings) -> set[str]:
    """Return the names by which a header row can be recognised."""
    names = {name for names in HEADERS.values() for name in names}
    for columns in mappings:
        given = [*(part for name in columns.headers.values() for part in name.split("+")), *columns.spread[1]]
        names.update(plain(name.replace(NUMBER, "1")) for name in given)
    return {name for name in names if name and not name.isdigit()}


def find_layout(
    header: list[str], columns: ColumnSettings, fixed: Mapping[str, str], typed_reads: Collection[str] = ()
) -> Layout:
    """Return the layout. `fixed` gives values to fields that have no column.

    The number of a read that is among `typed_reads` is its read type.
    """
    places: dict[str, Mapping[str, Place]] = {}
    for field, name in (dict.fromkeys(HEADERS) | columns.headers).items():
        if found := find_places(header, field if name is None else name):
            places[field] = found
        elif name:
            raise LayoutError(f"there is no column called {name!r}, which is named as {field}")
    places |= {field: {"": index} for field, index in named_columns(header, columns).items()}
    numbers = sorted({number for found in places.values() for number in found} - {""}, key=int)
    if not numbers and any(NUMBER in name for name in columns.domains):
        raise LayoutError(f"numbered domain columns need numbered rater columns, such as rater_id = 'Rater_{NUMBER}'")
    taken = {index for found in places.values() for place in found.values() for index in indexes(place)}

    slots: list[Slot] = []
    for number in numbers or [""]:
        shared: dict[str, Place] = {**fixed, "read_type": number} if number in typed_reads else {**fixed}
        for field, found in places.items():
            if (index := found.get(number, found.get(""))) is not None:
                shared[field] = index
        key = shared.pop("criterion_score", None)
        own = [{**shared, **spread} for spread in _score_columns(header, columns, number, taken)]
        for slot in own:
            if lacking := [field for field in ("response_id", "rater_id", "score") if field not in slot]:
                raise LayoutError(
                    f"there is no column for {' or '.join(lacking)}" + f" in read {number}" * bool(number)
                )
        slots += own
        if key is not None and columns.domains:
            raise LayoutError("criterion_score cannot be used with a column for each domain; use expert.file")
        if key is not None and (expert := _expert_slot(shared, key)) not in slots:
            slots.append(expert)
    return Layout(_describe(columns, numbers), slots)


def named_columns(header: list[str], columns: ColumnSettings) -> dict[str, int]:
    """Return the `group_NAME` and `predictor_NAME` columns that the settings do not speak of."""
    mapped = columns.headers
    used = {i for name in mapped.values() for place in find_places(header, name).values() for i in indexes(place)}
    found: dict[str, int] = {}
    for index, text in enumerate(header):
        field = field_name(text)
        is_named = NAMED_FIELD.fullmatch(field) and index not in used and field not in mapped
        if is_named and found.setdefault(field, index) != index:
            raise LayoutError(f"more than one column could be {field!r}")
    return found


def find_places(header: list[str], name: str) -> Mapping[str, Place]:
    """Return what `find_columns` does, or under "" the columns of a name such as `id + wave`."""
    parts = [find_columns(header, part.strip()) for part in re.split("[+,]", name)] if name not in header else []
    if len(parts) > 1 and all("" in part for part in parts):
        return {"": tuple(part[""] for part in parts)}
    return find_columns(header, name) if len(parts) < 2 or not plain(name).isdigit() else {}


def find_columns(header: list[str], name: str) -> dict[str, int]:
    """Return the index of the column with this name under "", or of each numbered column under its number."""
    if NUMBER in name:
        pattern = re.compile(r"0*(\d+)".join(re.escape(plain(part)) for part in name.split(NUMBER, 1)))
        found = [(match[1], index) for index, text in enumerate(header) if (match := pattern.fullmatch(plain(text)))]
    else:
        found = [("", index) for index, text in enumerate(header) if name and text == name] or [
            ("", index) for index, text in enumerate(header) if plain(name) and plain(text) == plain(name)
        ]
    if len(dict(found)) < len(found):
        raise LayoutError(f"more than one column could be {name!r}: {listed(repr(header[i]) for _, i in found)}")
    return dict(found)


def _score_columns(header: list[str], columns: ColumnSettings, number: str, taken: set[int]) -> Iterator[Slot]:
    """Yield what differs between the scores of one read, or one row."""
    field, names = columns.spread
    if not names:
        yield {}
    chosen: dict[int, str] = {}
    for name in names:
        if NUMBER in name:
            found = find_columns(header, name)
            matches = {found[number]: _domain_of(name)} if number in found else {}
        elif found := {} if "*" in name else find_columns(header, name):
            matches = {found[""]: header[found[""]] if UNDER in header[found[""]] else name}
        else:
            pattern = "*".join(map(plain, name.split("*")))
            matches = {
                index: text
                for index, text in enumerate(header)
                if text
                and index not in taken
                and any(fnmatchcase(plain(x), pattern) for x in (text, *text.split(UNDER)))
            }
            scores = {i: text for i, text in matches.items() if plain(text.partition(UNDER)[2]) in HEADERS["score"]}
            matches = scores or matches
        if not matches and not found:
            raise LayoutError(f"there is no column called {name!r}")
        chosen.update(matches)
    if len(set(chosen.values())) < len(chosen):
        raise LayoutError("two columns of scores have the same name")
    # In a header of two rows, the upper names the rater or domain. The lower, if it varies, names a rater's domains.
    has_domains = len({label.partition(UNDER)[2] for label in chosen.values()} - {""}) > 1
    for index, label in chosen.items():
        upper, _, lower = label.partition(UNDER)
        if not has_domains:
            yield {field: upper, "score": index}
        else:
            yield {field: upper, "domain": label if field == "domain" else lower, "score": index}


def _domain_of(name: str) -> str:
    """Return `Style` for `Style_{n}` or `Rater{n} Style`."""
    before, _, after = name.partition(NUMBER)
    return (after if after and plain(before) in RATER_STEMS else before + after).strip(" _-.#()")


def _expert_slot(shared: Slot, score: Place) -> Slot:
    kept = ("response_id", "candidate_id", "pool", "domain", "group", "rated_at")
    of_response = {field: place for field, place in shared.items() if field in kept or NAMED_FIELD.match(field)}
    return {**of_response, "rater_id": EXPERT, "is_criterion": "true", "score": score}


def _describe(columns: ColumnSettings, numbers: list[str]) -> str:
    if columns.responses:
        return "one row per rater, with a column per response"
    if columns.raters:
        return "one row per response, with a column per rater"
    row = "one row per response, with numbered reads" if numbers else "one row per read"
    return f"{row}, with a column per domain" if columns.domains else row if numbers else "one row per score"


def columns_present(header: list[str], columns: ColumnSettings) -> ColumnSettings:
    """Return the part of the ratings' mapping that a table of groups or expert scores shares."""
    shared: dict[str, Any] = {field: name for field, name in columns.headers.items() if find_places(header, name)}
    domains = [_domain_of(name) for name in columns.domains]
    has_domains = "score" not in shared and not find_columns(header, "score")
    return ColumnSettings(**shared, domains=tuple(domains) if has_domains else ())
