"""Turns a table into checked ratings. Every file, data frame and source comes through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import duckdb

from monitor._util.phrases import counted, listed, quoted
from monitor._util.sql import identifier, known_map, literal, literals
from monitor.intake import times
from monitor.intake.entries import REJECTED_ID, Entries, Narrow, spread_entries
from monitor.intake.formats import open_table
from monitor.intake.layout import FIELDS, known_names
from monitor.intake.meanings import MEANING_TYPES, Cells, Interpreter
from monitor.intake.order import number_in_time_order
from monitor.intake.vocabulary import READ_REASONS, SIGHTED_READS, SUMMARY_ROWS, TRUTHS
from monitor.intake.workspace import Workspace, workspace
from monitor.records.batches import Holds
from monitor.settings.intake import IntakeSections

LONGEST_ID = 500
ASK_DATE_ORDER = "could be day first or month first; set intake.date_order (or --date-order) to dmy or mdy"
MACROS = rf"""
CREATE MACRO finite(value) AS if(isfinite(value), value, NULL);
CREATE MACRO as_number(text) AS finite(try_cast(translate(text, ',−', '.-') AS DOUBLE));
CREATE MACRO as_seconds(text) AS CASE
    WHEN as_number(text) >= 0 THEN as_number(text)
    WHEN regexp_full_match(text, '\d+:\d\d:\d\d(\.\d+)?') THEN epoch(try_cast(text AS INTERVAL)) END;
CREATE MACRO as_reason(text) AS if(lower(text) IN {literals(READ_REASONS)}, lower(text), NULL);
"""


@dataclass
class Checked:
    """The result lies in the workspace, as the views `accepted` and `rejected`; or for groups, `listed_groups`."""

    space: Workspace
    holds: Holds
    layout: str = ""
    ignored_columns: list[str] = field(default_factory=list)
    accepted: int = 0
    rejected: int = 0
    is_mended: bool = False
    """The rows are rejected ones, sent again."""
    warnings: list[str] = field(default_factory=list)

    def view(self, name: str) -> duckdb.DuckDBPyRelation:
        return self.space.db.sql(f"FROM {name}")


@contextmanager
def check(
    name: str, data: Any, settings: IntakeSections, holds: Holds = "ratings", narrow: Narrow | None = None
) -> Iterator[Checked]:
    """Read a table and check its rows. Raises IntakeError if it cannot be used at all."""
    known = known_names(settings.columns, settings.groups.columns, settings.expert.columns)
    with workspace(name) as space:
        with open_table(space, data, settings.intake, known) as table:
            entries = spread_entries(space, table, settings, holds, narrow)
        checked = Checked(space, holds, entries.layout.description, entries.ignored, is_mended=entries.is_mended)
        checked.warnings += entries.warnings
        if holds == "groups":
            _check_groups(checked, entries, settings)
        else:
            _check_ratings(checked, entries, settings, can_ask=narrow is None)
        yield checked


def _present(column: str, settings: IntakeSections) -> str:
    """Return SQL for a cell's text, which is empty if it only says that it is missing."""
    if not (missing := settings.intake.missing):
        return column
    texts = ", ".join(literal(text.lower()) for text in missing)
    return f"if(lower({column}) IN ({texts}), '', {column})"


def _check_groups(checked: Checked, entries: Entries, settings: IntakeSections) -> None:
    space, attributes = checked.space, entries.layout.named("group")
    cells = {name: f"tidy({identifier(field)})" for name, field in attributes.items()}
    named = {name: f"nullif({_present(cell, settings)}, '')" for name, cell in cells.items()}
    groups = {name: f"if(min({group}) = max({group}), min({group}), '')" for name, group in named.items()}
    space.db.execute(
        f"""CREATE TABLE listed_groups AS SELECT tidy(response_id) AS response_id,
            {known_map(groups, "VARCHAR")} AS groups,
            {" OR ".join(f"min({group}) != max({group})" for group in named.values()) or "false"} AS is_torn
        FROM entries WHERE tidy(response_id) != '' AND flaw IS NULL GROUP BY 1"""
    )
    checked.accepted = space.one("SELECT count(*) FROM listed_groups WHERE list_max(map_values(groups)) != ''")
    if torn := space.all("SELECT response_id FROM listed_groups WHERE is_torn ORDER BY 1"):
        names = listed(name for (name,) in torn)
        checked.warnings.append(f"{space.name}: responses that are listed in two groups count in neither: {names}.")
    if flawed := space.all("SELECT position FROM entries WHERE flaw NOT NULL ORDER BY 1"):
        checked.warnings.append(f"{space.name}: these rows could not be read: {listed(row for (row,) in flawed)}.")


def _check_ratings(checked: Checked, entries: Entries, settings: IntakeSections, can_ask: bool) -> None:
    space = checked.space
    space.db.execute(times.MACROS + MACROS)
    space.db.execute(f"SET TimeZone = {literal(settings.intake.time_zone or 'UTC')}")
    layout, (score, matching) = entries.layout, _interpret(space, entries, settings)
    summaries = ", ".join(map(literal, SUMMARY_ROWS if len(layout.slots) > 1 else ()))
    sighted = f"if(m.read_type IN {literals(SIGHTED_READS)}, m.read_type, '')"

    def text(name: str) -> str:
        """Return SQL for an optional field. Most tables' few groups and teams need no tidying, which is slow."""
        cell = f"entries.{identifier(name)}"
        tidied = _present(f"tidy({cell})", settings)
        if name not in layout.fields:
            return "''"
        distinct = f"(SELECT DISTINCT {cell} FROM entries) AS entries"
        is_untidy = space.one(f"SELECT bool_or({cell} != {tidied}) FROM {distinct}")
        return tidied if is_untidy else f"coalesce({cell}, '')"

    def detail(name: str, macro: str, wanted: str) -> str:
        """Return SQL for a field that a score can do without. A cell that cannot be read is left out."""
        if name not in layout.fields:
            return f"{macro}(NULL::VARCHAR)"
        cell = text(name)
        unread = f"{cell} != '' AND {macro}({cell}) IS NULL"
        [(count, example)] = space.all(f"SELECT count(*), min({cell}) FROM entries WHERE {unread}")
        if count:
            checked.warnings.append(
                f"{space.name}: {name} should be {wanted}. It was left out of {counted(count, 'score')}, "
                f"for values such as {quoted(example)}."
            )
        return f"{macro}({cell})"

    groups = {name: f"nullif({text(field)}, '')" for name, field in layout.named("group").items()}
    predictors = {name: detail(field, "as_number", "a number") for name, field in layout.named("predictor").items()}
    space.db.execute(
        f"""CREATE TABLE checked AS SELECT * EXCLUDE (time_text, flaw, meaning_problem),
            if(rated_at IS NULL AND time_text != '', nullif({_present("time_text", settings)}, ''), NULL) AS other_time,
            CASE
                WHEN flaw NOT NULL THEN flaw
                WHEN is_empty THEN NULL
                WHEN response_id = '' THEN 'there is no response id'
                WHEN rater_id = '' THEN 'there is no rater id'
                WHEN strlen(response_id) + strlen(rater_id) > {LONGEST_ID} THEN 'an id is too long to be one'
                {f"WHEN lower(response_id) IN ({summaries}) THEN 'the row is a summary'" if summaries else ""}
                ELSE meaning_problem END AS problem
        FROM (
            SELECT position, origin, flaw, m.pool, tidy(entries.response_id) AS response_id,
                tidy(entries.rater_id) AS rater_id, coalesce(nullif({text("read_id")}, ''), {sighted}) AS read_id,
                m.domain, {score} AS score, m.condition_code, {known_map(groups, "VARCHAR")} AS groups,
                {known_map(predictors, "DOUBLE")} AS predictors, {text("candidate_id")} AS candidate_id,
                {text("team")} AS team, in_utc(entries.rated_at) AS rated_at, entries.rated_at AS time_text,
                {detail("seconds", "as_seconds", "a number of seconds, or a time such as 0:01:30")} AS seconds,
                coalesce({detail("read_reason", "as_reason", f"one of {listed(READ_REASONS)}")}, '') AS read_reason,
                m.read_type, m.is_criterion, m.is_automated, {sighted} = '' AS is_independent, m.is_void, m.is_empty,
                m.problem AS meaning_problem
            FROM entries JOIN meanings AS m ON {matching})"""
    )
    _read_other_times(space, settings, can_ask)
    _publish(checked, entries)
    number_in_time_order(space)


def _interpret(space: Workspace, entries: Entries, settings: IntakeSections) -> tuple[str, str]:
    """Make the table `meanings`. Return SQL for the score, and the condition that joins each entry to its row."""
    cells = {name: f"entries.{name}" for name in Cells._fields if name in entries.layout.fields}
    for flag, raters in (("is_criterion", settings.expert.raters), ("is_automated", settings.automated.raters)):
        if raters:
            cells[flag] = f"if(tidy(entries.rater_id) IN {literals(raters)}, 'true', entries.{flag})"
    score = "m.score"
    if flag := cells.get("is_automated", ""):  # unrounded scores all differ, so they are judged to two decimals
        is_long = rf"""lower({flag}) IN {literals(text for text, truth in TRUTHS.items() if truth)}
            AND regexp_full_match(entries.score, '-?\d{{1,9}}[.,]\d{{3,}}')"""
        cells["score"] = f"if({is_long}, round(as_number(entries.score), 2)::VARCHAR, entries.score)"
        score = f"if(m.score NOT NULL AND {is_long}, as_number(entries.score), m.score)"
    used = list(cells)
    combinations = space.all(
        f"""SELECT *, {", ".join(f"tidy({name})" for name in used)}
        FROM (SELECT DISTINCT {", ".join(f"{cell} AS {name}" for name, cell in cells.items())} FROM entries)"""
    )
    interpreter, absent = Interpreter(settings), dict.fromkeys(Cells._fields, "")
    space.create(
        "meanings",
        {f"found_{name}": "VARCHAR" for name in used} | MEANING_TYPES,
        (
            (*row[: len(used)], *interpreter.meaning(Cells(**absent | dict(zip(used, row[len(used) :], strict=True)))))
            for row in combinations
        ),
    )
    return score, " AND ".join(f"{cell} IS NOT DISTINCT FROM found_{name}" for name, cell in cells.items())


def _read_other_times(space: Workspace, settings: IntakeSections, can_ask: bool) -> None:
    unread = "other_time NOT NULL AND problem IS NULL AND NOT is_empty"
    others, total = space.all(f"SELECT count(*) FILTER ({unread}), count(rated_at) FROM checked")[0]
    if not others:
        return
    space.db.execute(f"UPDATE checked SET other_time = {_present('tidy(other_time)', settings)} WHERE {unread}")
    texts = f"(SELECT DISTINCT other_time AS text FROM checked WHERE {unread})"
    ambiguous = times.read_other_times(space, texts, settings.intake.date_order)
    if ambiguous and can_ask and others > total:
        raise space.error(f"the date {ambiguous} {ASK_DATE_ORDER}.")
    space.db.execute(
        f"""UPDATE checked SET rated_at = coalesce(in_utc(text), moment), problem = CASE
            WHEN is_ambiguous THEN 'the date ''' || text || ''' {ASK_DATE_ORDER}'
            WHEN coalesce(in_utc(text), moment) IS NULL AND text != ''
                THEN 'the time ''' || text[:60] || ''' is not understood; write it as 2026-03-02 14:30' END
        FROM other_times WHERE other_time = text AND {unread}"""
    )


def _publish(checked: Checked, entries: Entries) -> None:
    """Make the views `accepted`, `rejected` and `mended`."""
    space, slots = checked.space, len(entries.layout.slots)
    texts = {name: f'tidy(entries."{name}")' for name in FIELDS}
    texts["score"] += " || if(flaw IS NULL, '', '?')"  # so that a broken row cannot pass until someone has looked
    named = ", ".join(f"{literal(name)}, tidy({identifier(name)})" for name in entries.layout.named_fields)
    texts["named"] = f"json_object({named})::VARCHAR"
    cells = ", ".join(f'{text} AS "{name}"' for name, text in texts.items())
    space.db.execute(
        f"""CREATE VIEW accepted AS SELECT * EXCLUDE (is_empty, other_time, problem), position // {slots} AS row
        FROM checked WHERE problem IS NULL AND NOT is_empty;
        CREATE VIEW rejected AS SELECT position // {slots} AS row, problem AS reason, checked.origin,
            try_cast({REJECTED_ID} AS BIGINT) AS id, {cells}
        FROM checked JOIN entries USING (position) WHERE problem NOT NULL ORDER BY position;
        CREATE VIEW mended AS SELECT try_cast({REJECTED_ID} AS BIGINT) AS id FROM entries"""
    )
    checked.accepted, checked.rejected, empty = space.all(
        """SELECT count(*) FILTER (problem IS NULL AND NOT is_empty), count(problem),
            count(*) FILTER (is_empty AND problem IS NULL AND rater_id != '') FROM checked"""
    )[0]
    if checked.rejected:
        reasons = space.all(
            f"""SELECT problem, count(*), min(position // {slots}, 5) FROM checked WHERE problem NOT NULL
            GROUP BY problem ORDER BY count(*) DESC, min(position) LIMIT 6"""
        )
        for reason, count, rows in reasons[:5]:
            where = f"row{'s' * (len(set(rows)) > 1)} {listed(dict.fromkeys(rows))}{', ...' * (count > len(rows))}"
            checked.warnings.append(f"{space.name}, {where}: {reason} ({counted(count, 'score')} rejected).")
        if len(reasons) > 5:
            checked.warnings.append(f"{space.name}: {counted(checked.rejected, 'score')} were rejected in all.")
    if empty and slots == 1:
        checked.warnings.append(f"{space.name}: {counted(empty, 'row')} with no score left out.")
    if empty or checked.rejected or entries.raters:
        silent = space.all(
            """(SELECT rater_id FROM checked UNION SELECT unnest(?::VARCHAR[]))
            EXCEPT SELECT rater_id FROM accepted ORDER BY 1""",
            [entries.raters],
        )
        if checked.accepted and (names := [name for (name,) in silent if name and name not in ("NA", "-")]):
            checked.warnings.append(f"{space.name}: these raters have no usable scores: {listed(names)}.")
