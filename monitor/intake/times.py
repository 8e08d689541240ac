"""Reads times that are not in ISO 8601. A table has few distinct days, so only those are parsed in Python."""

import re
from datetime import date, datetime

from monitor.intake.workspace import Workspace

# DuckDB reads 03/02/26 as a day in the year 3, which is not plausible.
MACROS = r"""
CREATE MACRO plausible(moment) AS if(moment BETWEEN TIMESTAMP '1900-01-01' AND TIMESTAMP '2200-01-01', moment, NULL);
CREATE MACRO in_utc(text) AS plausible(make_timestamp(epoch_us(try_cast(text AS TIMESTAMPTZ))));
"""

PARTS = (
    r"(?i)^(.*?)(?:(?:T|,?\s+|,?\s+at\s+)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?"
    r"\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt)?\s*([+-]\d\d(?::?\d\d)?)?)?$"
)
NUMERIC_DAY = re.compile(r"(\d{1,4})([-/. ]) ?(\d\d?)\2 ?(\d{1,4})\.?")
ORDERS = ("dmy", "mdy", "ymd")


def read_other_times(space: Workspace, texts: str, order: str | None) -> str | None:
    """Make the table `other_times(text, moment, is_ambiguous)` for the relation `texts(text)`.

    Returns a day that could be read in two ways, if nothing settles the order of day and month.
    """
    space.db.execute(
        f"""CREATE TABLE time_parts AS SELECT text, unnest(regexp_extract(
            regexp_replace(text, '\\pZ', ' ', 'g'), ?, ['day', 'hour', 'minute', 'second', 'half', 'utc', 'zone']
        )) FROM {texts}""",
        [PARTS],
    )
    days = space.all(r"SELECT DISTINCT day FROM time_parts WHERE NOT regexp_full_match(day, '\d+[.,]\d+|\d{9,}')")
    readings = {day: _readings(day) for (day,) in days}
    orders = {order} if order else _possible_orders(list(readings.values()))
    dates = {day: {found[order] for order in orders if order in found} for day, found in readings.items()}
    space.create(
        "days",
        {"day": "VARCHAR", "date": "VARCHAR", "is_ambiguous": "BOOLEAN"},
        ((day, min(found) if len(found) == 1 else None, len(found) > 1) for day, found in dates.items()),
    )
    space.db.execute(
        r"""CREATE TABLE other_times AS
        SELECT text, coalesce(is_ambiguous, false) AS is_ambiguous, CASE
            WHEN amount BETWEEN 20000 AND 80000  -- a spreadsheet's count of days
                THEN in_utc((TIMESTAMP '1899-12-30' + to_milliseconds(round(amount * 86400000)))::VARCHAR)
            WHEN amount BETWEEN 3e8 AND 7e9 THEN make_timestamp(round(amount * 1e6)::BIGINT)
            WHEN amount BETWEEN 3e11 AND 7e12 THEN make_timestamp(round(amount * 1e3)::BIGINT)
            WHEN hour = '' THEN in_utc(date)
            WHEN half = '' OR hour::INT <= 12 THEN in_utc(
                date || ' ' || if(half = '', hour::INT, hour::INT % 12 + if(lower(half) = 'p', 12, 0)) || ':' || minute
                || ':' || if(second = '', '00', replace(second, ',', '.')) || if(zone = '' AND utc != '', 'Z', zone))
            END AS moment
        FROM (SELECT *, try_cast(replace(text, ',', '.') AS DOUBLE) AS amount FROM time_parts)
        LEFT JOIN days USING (day)"""
    )
    return min((day for day, found in dates.items() if len(found) > 1), default=None)


def _possible_orders(readings: list[dict[str, date]]) -> set[str]:
    """Return the orders that fit every day; if the days contradict one another, none is ruled out."""
    return set(ORDERS).intersection(*filter(None, readings)) or set(ORDERS)


def _readings(day: str) -> dict[str, date]:
    """Return the date that a day would be in each order that fits it."""
    match = NUMERIC_DAY.fullmatch(day)
    if not match or len(match[1]) == 4:
        certain = _spelled_out(day)
        return dict.fromkeys(ORDERS, certain) if certain else {}
    year = "%Y" if len(match[4]) == 4 else "%y"
    formats = {"dmy": f"%d %m {year}", "mdy": f"%m %d {year}"}
    if year == "%y" and match[2] == "-":
        formats["ymd"] = "%y %m %d"
    found = {}
    for order, form in formats.items():
        try:
            found[order] = datetime.strptime(f"{match[1]} {match[3]} {match[4]}", form).date()
        except ValueError:
            continue
    return found


def _spelled_out(day: str) -> date | None:
    """Return a date whose year comes first or whose month is named, if no part of it is left out."""
    from dateutil.parser import parse  # type: ignore[import-untyped]

    if ":" in day or len(day) > 40 or not re.match(r"\d{8}$|\d{4}\D|.*[A-Za-z]{3}", day):
        return None
    try:
        one, other = (parse(day, default=datetime(2000 + shift, shift, shift)).date() for shift in (1, 3))
    except (ValueError, OverflowError):
        return None
    return one if one == other else None
