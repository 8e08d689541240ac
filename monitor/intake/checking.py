"""Turns a table into checked ratings. Every file, data frame and source comes through here."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import duckdb

from monitor._util.phrases import counted, listed
from monitor._util.sql import identifier, known_map, literal, literals
from monitor.intake import cells, times
from monitor.intake.cells import CellReader
from monitor.intake.entries import REJECTED_ID, EntryView, Narrow, spread_entries
from monitor.intake.formats import open_table
from monitor.intake.layout import FIELDS, known_names
from monitor.intake.order import number_in_time_order
from monitor.intake.separate_reads import number_check_reads
from monitor.intake.vocabulary import FORMULA_ERROR, SIGHTED_READS, SUMMARY_ROWS
from monitor.intake.workspace import Workspace, workspace
from monitor.records.batches import Holds
from monitor.settings.intake import IntakeSections
from monitor.storage import conventions
from monitor.storage.store import Store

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
    is_resubmitted: bool = False
    """The rows are rejected ones, sent again."""
    warnings: list[str] = field(default_factory=list)

    def view(self, name: str) -> duckdb.DuckDBPyRelation:
        return self.space.db.sql(f"FROM {name}")


@contextmanager
def check(
    name: str,
    data: Any,
    settings: IntakeSections,
    holds: Holds = "ratings",
    narrow: Narrow | None = None,
    store: Store | None = None,
) -> Iterator[Checked]:
    """Read a table and check its rows. Raises IntakeError if it cannot be used at all.

    Rows that are bound for a `store` are read in the light of those in it, and what they settle is saved there.
    """
    known = known_names(settings.columns, settings.groups.columns, settings.expert.columns)
    with workspace(name) as space:
        with open_table(space, data, settings.intake, known) as table:
            entries = spread_entries(space, table, settings, holds, narrow)
        checked = Checked(
            space, holds, entries.layout.description, entries.ignored, is_resubmitted=entries.is_resubmitted
        )
        checked.warnings += entries.warnings
        reader = CellReader(space, entries.layout, settings, conventions.load(store), checked.warnings)
        if holds == "groups":
            _check_groups(checked, reader)
        else:
            _check_ratings(reader)
            _read_other_times(reader, can_ask=narrow is None)
            _find_unrounded_raters(reader, can_ask=narrow is None)
            number_check_reads(space, store)
            _publish(checked, entries)
            number_in_time_order(space)
        if store:
            conventions.save(store, reader.conventions)
        yield checked


def _check_groups(checked: Checked, reader: CellReader) -> None:
    space, named = checked.space, reader.groups()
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


def _check_ratings(reader: CellReader) -> None:
    """Make the table `checked`, in which an entry that cannot be taken has a `problem`."""
    space = reader.space
    space.db.execute(times.MACROS + cells.MACROS)
    space.db.execute(f"SET TimeZone = {literal(reader.settings.intake.time_zone or 'UTC')}")
    score, matching = reader.meanings()
    # Where a row has only one id, a total under the table looks like any other row. Elsewhere SD is a rater's initials.
    has_one_id = all(str in (type(slot["response_id"]), type(slot["rater_id"])) for slot in reader.layout.slots)
    summaries = literals(SUMMARY_ROWS if has_one_id else ())
    sighted = f"if(m.read_type IN {literals(SIGHTED_READS)}, m.read_type, '')"
    space.db.execute(
        f"""CREATE TABLE checked AS SELECT * EXCLUDE (moment, time_text, flaw, meaning_problem),
            plausible(moment) AS rated_at,
            if(rated_at IS NULL AND time_text != '', nullif({reader.present("time_text")}, ''), NULL) AS other_time,
            CASE
                WHEN flaw NOT NULL THEN flaw
                WHEN is_empty THEN NULL
                WHEN response_id = '' THEN 'there is no response id'
                WHEN rater_id = '' THEN 'there is no rater id'
                WHEN strlen(response_id) + strlen(rater_id) > {LONGEST_ID} THEN 'an id is too long to be one'
                WHEN (contains(response_id, '#') OR contains(rater_id, '#'))
                    AND regexp_matches(response_id || rater_id, '{FORMULA_ERROR}') THEN 'an id is a formula''s error'
                WHEN lower(response_id) IN {summaries} OR lower(rater_id) IN {summaries} THEN 'the row is a summary'
                ELSE meaning_problem END AS problem
        FROM (
            SELECT position, origin, flaw, m.pool, tidy(entries.response_id) AS response_id,
                tidy(entries.rater_id) AS rater_id,
                coalesce(nullif({reader.text("read_id")}, ''), {sighted}) AS read_id,
                m.domain, {score} AS score, m.condition_code, {known_map(reader.groups(), "VARCHAR")} AS groups,
                {reader.predictors()} AS predictors, {reader.text("candidate_id")} AS candidate_id,
                {reader.label("team")} AS team, iso_time(entries.rated_at) AS moment, entries.rated_at AS time_text,
                {reader.detail("seconds", "seconds")} AS seconds,
                coalesce({reader.detail("read_reason", "reason")}, '') AS read_reason,
                m.read_type, m.is_criterion, m.is_automated, {sighted} = '' AS is_independent, m.is_void, m.is_empty,
                m.problem AS meaning_problem
            FROM entries JOIN meanings AS m ON {matching})"""
    )


def _find_unrounded_raters(reader: CellReader, can_ask: bool) -> None:
    """An automated scorer that is not marked as one would make everyone's scale as fine as its own scores."""
    space, is_fine = reader.space, "(as_number(entries.score) * 2 % 1 != 0)"
    if space.one("SELECT count(*) FROM meanings AS entries WHERE as_number(found_score) * 2 % 1 != 0") < 8:
        return
    raters = space.all(
        f"""SELECT checked.rater_id, avg({is_fine}::INT), count(DISTINCT entries.score) FILTER ({is_fine})
        FROM checked JOIN entries USING (position)
        WHERE NOT checked.is_automated AND {is_fine} NOT NULL GROUP BY 1 ORDER BY 1"""
    )
    unrounded = [rater for rater, share, values in raters if share > 0.5 and values >= 8]
    if unrounded and 2 * sum(share <= 0.02 for _, share, _ in raters) >= len(raters):
        problem = (
            f"the scores of {listed(map(repr, unrounded))} are unrounded, unlike the others'. Mark an automated "
            f"scorer with --automated-rater {shlex.quote(','.join(unrounded[:10]))} or in automated.raters."
        )
        if can_ask:
            raise space.error(problem)
        reader.warnings.append(f"{space.name}: {problem}")


def _read_other_times(reader: CellReader, can_ask: bool) -> None:
    space, unread = reader.space, "other_time NOT NULL AND problem IS NULL AND NOT is_empty"
    others, total = space.all(f"SELECT count(*) FILTER ({unread}), count(rated_at) FROM checked")[0]
    if not others:
        return
    space.db.execute(f"UPDATE checked SET other_time = {reader.present('tidy(other_time)')} WHERE {unread}")
    texts = f"(SELECT DISTINCT other_time AS text FROM checked WHERE {unread})"
    ambiguous = times.read_other_times(space, texts, reader.settings.intake, reader.conventions["date_order"])
    if ambiguous and can_ask and others > total:
        raise space.error(f"the date {ambiguous} {ASK_DATE_ORDER}.")
    space.db.execute(
        f"""UPDATE checked SET rated_at = coalesce(plausible(iso_time(text)), moment), problem = CASE
            WHEN is_ambiguous THEN 'the date ''' || text || ''' {ASK_DATE_ORDER}'
            WHEN coalesce(plausible(iso_time(text)), moment) IS NULL AND text != ''
                THEN 'the time ''' || text[:60] || ''' is not understood; write it as 2026-03-02 14:30+01:00' END
        FROM other_times WHERE other_time = text AND {unread}"""
    )


def _publish(checked: Checked, entries: EntryView) -> None:
    """Make the views `accepted`, `rejected` and `resubmitted`."""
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
        CREATE VIEW resubmitted AS SELECT try_cast({REJECTED_ID} AS BIGINT) AS id FROM entries"""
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
