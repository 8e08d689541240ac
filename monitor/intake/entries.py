"""Spreads a table of any layout into entries: one for each score, with every field as text."""

from collections.abc import Callable
from dataclasses import dataclass

from monitor._util.phrases import listed
from monitor._util.sql import identifier, literal
from monitor.intake.guessing import as_options, evident_columns, guess_columns
from monitor.intake.layout import (
    EXPERT,
    FIELDS,
    Layout,
    LayoutError,
    columns_present,
    find_columns,
    find_layout,
    named_columns,
)
from monitor.intake.vocabulary import HEADERS, plain
from monitor.intake.workspace import Table, Workspace
from monitor.records.batches import Holds
from monitor.settings.intake import ColumnSettings, IntakeSections

REJECTED_ID = "rejected_id"
"""The column that marks a file of rejected rows, which has the standard layout whatever the settings say."""

Narrow = Callable[[Workspace, Table, list[int]], Table]
"""Given a table and the columns in use, returns a copy of just the rows to check, with an `origin` for each."""


@dataclass(frozen=True)
class Entries:
    """Describes the view `entries`, in which `position` is the row's number times the slots in a row, plus the slot."""

    layout: Layout
    ignored: list[str]
    raters: list[str]
    """Those who are named by the header."""
    is_mended: bool
    warnings: list[str]


def spread_entries(
    space: Workspace, table: Table, settings: IntakeSections, holds: Holds, narrow: Narrow | None
) -> Entries:
    """Make the view `entries`, which no longer depends on whatever the table came from."""
    header, warnings = table.header, []
    try:
        layout = _layout(header, settings, holds)
    except LayoutError as error:
        unmapped = holds == "ratings" and settings.columns == ColumnSettings()
        if not (unmapped and (evident := evident_columns(header))):
            raise space.error(_advice(error, header, holds)) from None
        try:
            layout = find_layout(header, evident, {}, settings.read_types.names)
        except LayoutError as second:
            raise space.error(_advice(second, header, holds)) from None
        warnings.append(f"{space.name} was read as {layout.description} ({as_options(evident)}).")

    ignored = [name for index, name in enumerate(header) if name and index not in layout.columns]
    clue = _clue(header, layout, settings.columns) if holds == "ratings" else None
    columns = [*sorted(layout.columns), *([clue[1]] if clue else [])]
    if narrow:
        table = narrow(space, table, columns)
    elif table.is_borrowed:
        table = _copy(space, table, columns, settings)
    _create_view(space, table, layout, has_origin=narrow is not None)
    if clue:
        _refuse_hidden_dimension(space, table, layout, *clue)

    raters = [rater for slot in layout.slots if isinstance(rater := slot.get("rater_id"), str) and rater != EXPERT]
    return Entries(layout, ignored, raters, REJECTED_ID in header, warnings)


def _layout(header: list[str], settings: IntakeSections, holds: Holds) -> Layout:
    if not header:
        return Layout("no rows", [{"response_id": "", "score": "-"}])
    if REJECTED_ID in header:
        layout = find_layout(header, ColumnSettings(), {})
        return Layout(layout.description, [{**slot, REJECTED_ID: header.index(REJECTED_ID)} for slot in layout.slots])
    if holds == "ratings":
        return find_layout(header, settings.columns, {}, settings.read_types.names)
    own = getattr(settings, holds).columns.model_dump(exclude_defaults=True)
    shared = columns_present(header, settings.columns).model_dump(exclude_defaults=True)
    if own.keys() & {"score", "raters", "domains"}:
        shared = {field: name for field, name in shared.items() if field not in ("score", "domains")}
    if holds == "expert":
        layout = find_layout(header, ColumnSettings(**shared | own), {"rater_id": EXPERT})
        return Layout(layout.description, [{**slot, "is_criterion": "true"} for slot in layout.slots])
    columns, slot = ColumnSettings(**shared | own), {}
    mapped = {field: name for field, name in columns.headers.items() if name and field.startswith("group")}
    named = {field: index for field, index in named_columns(header, columns).items() if field.startswith("group")}
    if find_columns(header, "group") or not (mapped or named):
        mapped.setdefault("group", "group")
    for field, name in ({"response_id": columns.response_id or "response_id"} | mapped).items():
        if not (found := find_columns(header, name)).keys() == {""}:
            raise LayoutError(f"there is no column called {name!r}")
        slot[field] = found[""]
    return Layout("one row per response", [slot | named])


def _advice(error: LayoutError, header: list[str], holds: Holds) -> str:
    problem = f"{error}. Its columns are: {listed(map(repr, header), 30)}."
    if holds != "ratings":
        return f"{problem} Name its columns under [{holds}.columns] in the settings."
    guess = guess_columns(header)
    try:
        find_layout(header, guess, {})
    except LayoutError:
        return f"{problem} `rater-monitor init FILE` writes settings to start from."
    return f"{problem} `rater-monitor init FILE` writes settings to start from, or try: {as_options(guess)}"


def _copy(space: Workspace, table: Table, columns: list[int], settings: IntakeSections) -> Table:
    limit = settings.intake.max_rows
    if space.one(f"SELECT count(*) FROM (SELECT 1 FROM {table.relation} LIMIT {limit + 1})") > limit:
        raise space.error(f"there are more than {limit:,} rows. Split them, or raise intake.max_rows.")
    names = "".join(f", c{index}" for index in columns)
    space.db.execute(f"CREATE TABLE copied AS SELECT row, flaw{names} FROM {table.relation}")
    return Table(table.header, "copied", table.types)


def as_text(table: Table, place: int | str | None) -> str:
    """Return SQL for a fixed value or a column's text."""
    if not isinstance(place, int):
        return literal(place) if place else "NULL::VARCHAR"
    column, kind = f"c{place}", table.types[place]
    if kind == "TIMESTAMP WITH TIME ZONE":
        return f"make_timestamp(epoch_us({column}))::VARCHAR || 'Z'"
    if kind in ("DOUBLE", "FLOAT") or kind.startswith("DECIMAL"):  # an id of 7.0 is 7
        return rf"nullif(regexp_replace({column}::VARCHAR, '\.0+$', ''), 'nan')"
    return f"{column}::VARCHAR"


def _create_view(space: Workspace, table: Table, layout: Layout, has_origin: bool) -> None:
    slots = layout.slots
    selected = [f"row * {len(slots)}" + f" + unnest(range({len(slots)}))" * (len(slots) > 1) + " AS position"]
    for field in (*FIELDS, *layout.named_fields, REJECTED_ID):
        texts = [as_text(table, slot.get(field)) for slot in slots]
        text = texts[0] if len(set(texts)) == 1 else f"unnest([{', '.join(texts)}])"
        if REJECTED_ID in table.header:  # the apostrophe that kept a spreadsheet from running it
            text = f"regexp_replace({text}, '^''([=+@＝＋－＠-])', '\\1')"
        selected.append(f"{text} AS {identifier(field)}")
    kept = "coalesce(score, condition_code, is_void, flaw) NOT NULL" if len(slots) > 1 else "true"
    named = [index for index in sorted(layout.columns)[:3] if table.types[index] == "VARCHAR"]
    repeats_header = " AND ".join(f"c{index} = {literal(table.header[index])}" for index in named)
    space.db.execute(
        f"""CREATE {"TABLE" if len(slots) > 1 else "VIEW"} entries AS FROM (
            SELECT {", ".join(selected)}, flaw, {"origin" if has_origin else "NULL::UBIGINT AS origin"}
            FROM {table.relation} WHERE ({repeats_header if len(named) > 1 else "false"}) IS NOT true
        ) WHERE {kept}"""
    )


def _clue(header: list[str], layout: Layout, columns: ColumnSettings) -> tuple[str, int] | None:
    """Return a field that is not mapped, and an unused column whose name suggests it."""
    for field in ("domain", "pool"):
        if field not in layout.slots[0] and getattr(columns, field) is None:
            for index, name in enumerate(header):
                if index not in layout.columns and plain(name) in HEADERS[field]:
                    return field, index
    return None


def _refuse_hidden_dimension(space: Workspace, table: Table, layout: Layout, field: str, column: int) -> None:
    """Scores for several traits or prompts would otherwise be taken for corrections of one another."""
    slot = layout.slots[0]
    key = ", ".join(as_text(table, slot.get(name)) for name in ("pool", "response_id", "rater_id", "read_id", "domain"))
    share = space.one(
        f"""SELECT avg(varies::INT) FROM (
            SELECT min(c{column}) != max(c{column}) AS varies FROM {table.relation} GROUP BY hash({key}))"""
    )
    if share and share > 0.1:
        name = table.header[column]
        raise space.error(
            f"raters have several scores for one response, which differ in the column {name!r}. Map it, with "
            f"{as_options(ColumnSettings.model_validate({field: name}))} or under [columns]; or, if the later "
            f'scores are corrections, set {field} = "".'
        )
