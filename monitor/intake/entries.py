"""Spreads a table of any layout into entries: one for each score, with every field as text."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from monitor._util.phrases import listed
from monitor._util.sql import identifier, literal
from monitor.intake.guessing import as_options, evident_columns, guess_columns, overlaid
from monitor.intake.headers import UNDER, numbered_names
from monitor.intake.layout import (
    EXPERT,
    FIELDS,
    Layout,
    LayoutError,
    as_text,
    columns_present,
    find_columns,
    find_layout,
    find_places,
    named_columns,
)
from monitor.intake.separate_reads import refuse_unmapped_column
from monitor.intake.workspace import MissingColumnError, RawTable, Workspace
from monitor.records.batches import Holds
from monitor.settings.intake import ColumnSettings, IntakeSections

REJECTED_ID = "rejected_id"
"""The column that marks a file of rejected rows, which has the standard layout whatever the settings say."""

Narrow = Callable[[Workspace, RawTable, list[int]], RawTable]
"""Given a table and the columns in use, returns a copy of just the rows to check, with an `origin` for each."""


@dataclass(frozen=True)
class EntryView:
    """Describes the view `entries`, in which `position` is the row's number times the slots in a row, plus the slot."""

    layout: Layout
    ignored: list[str]
    raters: list[str]
    """Those who are named by the header."""
    is_resubmitted: bool
    warnings: list[str]


def spread_entries(
    space: Workspace, table: RawTable, settings: IntakeSections, holds: Holds, narrow: Narrow | None
) -> EntryView:
    """Make the view `entries`, which no longer depends on whatever the table came from."""
    header, warnings = table.header, []
    if table.columns and holds == "ratings":
        given = settings.columns.model_dump(exclude_defaults=True)
        settings = settings.model_copy(update={"columns": ColumnSettings.model_validate({**table.columns, **given})})
    try:
        layout = _layout(header, settings, holds)
    except LayoutError as error:
        unmapped = holds == "ratings" and settings.columns == ColumnSettings()
        if not (unmapped and (evident := evident_columns(header))):
            raise MissingColumnError(f"{space.name}: {_advice(error, header, holds, settings.columns)}") from None
        try:
            layout = find_layout(header, evident, {}, settings.read_types.names)
        except LayoutError as second:
            raise MissingColumnError(f"{space.name}: {_advice(second, header, holds, settings.columns)}") from None
        warnings.append(f"{space.name} was read as {layout.description} ({as_options(evident)}).")

    ignored = [name for index, name in enumerate(header) if name and index not in layout.columns]
    columns, new = sorted(layout.columns), table
    if narrow:
        new = narrow(space, table, columns)
    elif table.is_borrowed:
        new = _copy(space, table, columns, settings)
    _create_view(space, new, layout, has_origin=narrow is not None)
    if holds == "ratings" and REJECTED_ID not in header:
        refuse_unmapped_column(space, new, table, layout, settings)

    raters = [rater for slot in layout.slots if isinstance(rater := slot.get("rater_id"), str) and rater != EXPERT]
    return EntryView(layout, ignored, raters, REJECTED_ID in header, warnings)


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
    if own.keys() & {"score", "raters", "domains", "responses"}:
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
        if not (found := find_places(header, name)).keys() == {""}:
            raise LayoutError(f"there is no column called {name!r}")
        slot[field] = found[""]
    return Layout("one row per response", [slot | named])


def _advice(error: LayoutError, header: list[str], holds: Holds, given: ColumnSettings) -> str:
    problem = f"{error}. Its columns are: {listed(map(repr, header), 30)}."
    if header == numbered_names(len(header)):
        problem = f"there is no header, so name its {len(header)} columns by number, as in --column rater_id=2."
    elif any(UNDER in name for name in header):
        problem += " The header has two rows."
    elif re.search(r"called '\d+'", str(error)):
        problem += " If that is no header, give --header-rows 0."
    if holds != "ratings":
        return f"{problem} Name its columns under [{holds}.columns] in the settings."
    guess = overlaid(guess_columns(header), given.model_dump(exclude_defaults=True))
    try:
        find_layout(header, guess, {})
    except LayoutError:
        return f"{problem} `rater-monitor init FILE` writes settings to start from."
    return f"{problem} `rater-monitor init FILE` writes settings to start from, or try: {as_options(guess)}"


def _copy(space: Workspace, table: RawTable, columns: list[int], settings: IntakeSections) -> RawTable:
    limit = settings.intake.max_rows
    if space.one(f"SELECT count(*) FROM (SELECT 1 FROM {table.relation} LIMIT {limit + 1})") > limit:
        raise space.error(f"there are more than {limit:,} rows. Split them, or raise intake.max_rows.")
    names = "".join(f", c{index}" for index in columns)
    space.db.execute(f"CREATE TABLE copied AS SELECT row, flaw{names} FROM {table.relation}")
    return RawTable(table.header, "copied", table.types)


def _create_view(space: Workspace, table: RawTable, layout: Layout, has_origin: bool) -> None:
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
