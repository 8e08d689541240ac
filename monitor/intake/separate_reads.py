"""Tells separate reads from corrections, when a rater has scored a response more than once."""

import shlex

from monitor._util.sql import literal, literals
from monitor.errors import IntakeError
from monitor.intake.layout import Layout, as_text, indexes
from monitor.intake.vocabulary import HEADERS, READ_TYPES, plain
from monitor.intake.workspace import RawTable, Workspace
from monitor.settings.intake import IntakeSections
from monitor.storage import ratings
from monitor.storage.store import Store

MOST_CORRECTED = 0.1
"""When more of the ratings than this are repeated, the repeats are probably not corrections."""
LATER_CHECK = "check "
"""The read id of a rater's second read of a check paper is `check 2`, and so on. The first has none."""


class UnmappedColumnError(IntakeError):
    """A column that is not part of any id tells one read from another."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


def refuse_unmapped_column(
    space: Workspace, new: RawTable, whole: RawTable, layout: Layout, settings: IntakeSections
) -> None:
    """Scores for several traits, prompts or occasions would otherwise be taken for corrections of one another.

    The `whole` table is looked at only if its `new` rows repeat ratings.
    """
    slot, header, columns = layout.slots[0], whole.header, settings.columns
    unused = [i for i, name in enumerate(header) if name and (i not in layout.columns or i == slot.get("candidate_id"))]
    if not unused or "" in (columns.read_id, columns.domain, columns.pool):
        return
    groups = _by_rating(whole, layout, settings)
    [(count, repeated)] = space.all(
        f"SELECT count(*), avg(n) FROM (SELECT (count(*) > 1)::INT AS n FROM {new.relation} {groups})"
    )
    if not count or repeated <= MOST_CORRECTED:
        return
    scores = ", ".join(dict.fromkeys(as_text(whole, each.get("score")) for each in layout.slots))
    varies = ", ".join(f"(min(hash({x})) != max(hash({x})))::INT" for x in (scores, *(f"c{i}" for i in unused)))
    [(rescored, *shares)] = space.all(f"SELECT avg(COLUMNS(*)) FROM (SELECT {varies} FROM {whole.relation} {groups})")
    distinct = ", ".join(f"count(DISTINCT hash(c{i}))" for i in unused)
    [(rows, *values)] = space.all(f"SELECT count(*), {distinct} FROM {whole.relation}")
    suspects = []
    for index, share, value_count in zip(unused, shares, values, strict=True):
        field = next((x for x in ("domain", "pool") if x not in slot and plain(header[index]) in HEADERS[x]), "")
        if not rows and field and count >= 10:  # of a remote table, only the columns in use are here
            share = rescored = 1
        if rescored and share and share > MOST_CORRECTED and (field or 3 * value_count <= rows):  # no row number
            suspects.append((-share, not field, value_count, header[index], field))
    if suspects:
        *_, name, field = min(suspects)
        parts = [header[index] for index in indexes(slot["response_id"])]
        remedy = f"{field or 'read_id'}={name}" if field or not parts else f"response_id={'+'.join([*parts, name])}"
        raise UnmappedColumnError(
            f"{space.name}: raters have several scores for one response, which differ in the column {name!r}. If "
            f"these are different {field or 'response'}s, map it with --column {shlex.quote(remedy)} or under "
            "[columns]. If they are separate reads of one response, map it as read_id. If the later scores are "
            'corrections, set read_id = "".',
            name,
        )


def _by_rating(table: RawTable, layout: Layout, settings: IntakeSections) -> str:
    """Return the clauses that group a table's rows by the rating in their first slot."""
    cells = {field: as_text(table, layout.slots[0].get(field)) for field in HEADERS}
    key = ", ".join(cells[field] for field in ("pool", "response_id", "rater_id", "read_id", "domain"))
    if "read_type" in layout.slots[0]:
        checks = literals(map(plain, (*READ_TYPES["check"], *settings.read_types.check)))
        kind = rf"regexp_replace(lower({cells['read_type']}), '[\W_]', '', 'g')"
        key += f", if({kind} IN {checks}, {cells['rated_at']}, '')"
    return f"WHERE {cells['response_id']} != '' AND {cells['rater_id']} != '' GROUP BY hash({key})"


def number_check_reads(space: Workspace, store: Store | None) -> None:
    """In the table `checked`, give a read id to each further time at which a rater read the same check paper.

    A row with no time, or one that voids a score at a time that is new, is about the latest of those reads.
    """
    is_new = "problem IS NULL AND NOT (is_empty OR is_criterion) AND read_id = ''"
    papers = space.one(f"SELECT list(DISTINCT response_id) FROM checked WHERE {is_new} AND read_type = 'check'")
    if not papers:
        return
    rating = "pool, response_id, rater_id, domain"
    earlier = ratings.timed_reads(store, papers, LATER_CHECK) if store else []
    texts = dict.fromkeys([*rating.split(", "), "read_id"], "VARCHAR")
    space.create("earlier", texts | {"rated_at": "TIMESTAMP"}, earlier)
    space.db.execute(
        f"""WITH stored AS (
            SELECT {rating}, rated_at, max(coalesce(try_cast(read_id[{len(LATER_CHECK) + 1}:] AS INT), 1)) AS n
            FROM earlier GROUP BY ALL
        ), fresh AS (
            SELECT {rating}, rated_at, bool_or(read_type = 'check') AS is_check FROM checked
            ANTI JOIN stored USING ({rating}, rated_at)
            WHERE {is_new} AND rated_at NOT NULL AND NOT is_void
                AND response_id IN (SELECT response_id FROM checked WHERE read_type = 'check') GROUP BY ALL
        ), reads AS (
            FROM stored UNION ALL
            SELECT {rating}, rated_at, coalesce(last, 0) + row_number() OVER (PARTITION BY {rating} ORDER BY rated_at)
            FROM (FROM fresh QUALIFY is_check OR rated_at = min(rated_at) OVER (PARTITION BY {rating}))
            LEFT JOIN (SELECT {rating}, max(n) AS last FROM stored GROUP BY ALL) USING ({rating})
        ), numbered AS (
            SELECT position, coalesce(same.n, latest.n) AS n FROM checked
            LEFT JOIN reads AS same USING ({rating}, rated_at)
            JOIN (SELECT {rating}, max(n) AS n FROM reads GROUP BY ALL) AS latest USING ({rating})
            WHERE {is_new} AND read_type = 'check'
        )
        UPDATE checked SET read_id = {literal(LATER_CHECK)} || n FROM numbered
        WHERE checked.position = numbered.position AND n > 1"""
    )
