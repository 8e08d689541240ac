"""Turns a table into checked ratings. Every file, data frame and source comes through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import duckdb

from monitor._util.phrases import counted, listed
from monitor.intake import times
from monitor.intake.entries import REJECTED_ID, Entries, Narrow, spread_entries
from monitor.intake.formats import open_table
from monitor.intake.layout import FIELDS, known_names
from monitor.intake.meanings import MEANING_TYPES, Cells, Interpreter
from monitor.intake.order import number_in_time_order
from monitor.intake.vocabulary import SUMMARY_ROWS
from monitor.intake.workspace import Workspace, literal, workspace
from monitor.records.batches import Holds
from monitor.settings.intake import IntakeSections

LONGEST_ID = 500
ASK_DATE_ORDER = "could be day first or month first; set intake.date_order (or --date-order) to dmy or mdy"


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
            _check_groups(checked, settings)
        else:
            _check_ratings(checked, entries, settings, can_ask=narrow is None)
        yield checked


def _present(column: str, settings: IntakeSections) -> str:
    """Return SQL for a cell's text, which is empty if it only says that it is missing."""
    if not (missing := settings.intake.missing):
        return column
    texts = ", ".join(literal(text.lower()) for text in missing)
    return f"if(lower({column}) IN ({texts}), '', {column})"


def _check_groups(checked: Checked, settings: IntakeSections) -> None:
    space, group = checked.space, _present('tidy("group")', settings)
    space.db.execute(
        f"""CREATE TABLE memberships AS SELECT response_id, min(named) AS "group", count(DISTINCT named) AS groups
        FROM (SELECT tidy(response_id) AS response_id, nullif({group}, '') AS named, flaw FROM entries)
        WHERE response_id != '' AND flaw IS NULL GROUP BY response_id;
        CREATE VIEW listed_groups AS SELECT response_id, if(groups = 1, "group", '') AS "group" FROM memberships"""
    )
    checked.accepted = space.one("SELECT count(*) FROM memberships WHERE groups = 1")
    if torn := space.all("SELECT response_id FROM memberships WHERE groups > 1 ORDER BY 1"):
        names = listed(name for (name,) in torn)
        checked.warnings.append(f"{space.name}: responses that are listed in two groups count in neither: {names}.")
    if flawed := space.all("SELECT position FROM entries WHERE flaw NOT NULL ORDER BY 1"):
        checked.warnings.append(f"{space.name}: these rows could not be read: {listed(row for (row,) in flawed)}.")


def _check_ratings(checked: Checked, entries: Entries, settings: IntakeSections, can_ask: bool) -> None:
    space = checked.space
    space.db.execute(times.MACROS)
    space.db.execute(f"SET TimeZone = {literal(settings.intake.time_zone or 'UTC')}")
    matching = _interpret(space, entries, settings)
    experts = ", ".join(map(literal, settings.expert.raters))
    summaries = ", ".join(map(literal, SUMMARY_ROWS if len(entries.layout.slots) > 1 else ()))

    def text(name: str) -> str:
        """Return SQL for an optional field. Most tables' few groups and teams need no tidying, which is slow."""
        cell = f'entries."{name}"'
        tidied = _present(f"tidy({cell})", settings)
        if name not in entries.fields:
            return "''"
        is_untidy = space.one(
            f'SELECT bool_or({cell} != {tidied}) FROM (SELECT DISTINCT "{name}" FROM entries) AS entries'
        )
        return tidied if is_untidy else f"coalesce({cell}, '')"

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
                tidy(entries.rater_id) AS rater_id, coalesce(nullif({text("read_id")}, ''), m.sighted) AS read_id,
                m.domain, m.score, m.condition_code, {text("group")} AS "group", {text("team")} AS team,
                in_utc(entries.rated_at) AS rated_at, entries.rated_at AS time_text,
                m.is_criterion{f" OR tidy(entries.rater_id) IN ({experts})" if experts else ""} AS is_criterion,
                m.sighted = '' AS is_independent, m.is_void, m.is_empty, m.problem AS meaning_problem
            FROM entries JOIN meanings AS m ON {matching})"""
    )
    _read_other_times(space, settings, can_ask)
    _publish(checked, entries)
    number_in_time_order(space)


def _interpret(space: Workspace, entries: Entries, settings: IntakeSections) -> str:
    """Make the table `meanings`, and return the condition that joins each entry to its row."""
    used = [name for name in Cells._fields if name in entries.fields]
    combinations = space.all(
        f"SELECT *, {', '.join(f'tidy({name})' for name in used)} FROM (SELECT DISTINCT {', '.join(used)} FROM entries)"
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
    return " AND ".join(f"entries.{name} IS NOT DISTINCT FROM found_{name}" for name in used)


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
