"""Reads times that are not in ISO 8601. A table has few distinct days, so only those are parsed in Python."""

import re
from datetime import date, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from monitor.intake.workspace import Workspace
from monitor.settings.intake import IntakeSettings

# DuckDB reads 03/02/26 as a day in the year 3, and BST as the time in Bangladesh. So it is given no zone's name.
MACROS = r"""
CREATE MACRO plausible(moment) AS if(moment BETWEEN TIMESTAMP '1900-01-01' AND TIMESTAMP '2200-01-01', moment, NULL);
CREATE MACRO in_utc(text) AS plausible(make_timestamp(epoch_us(try_cast(text AS TIMESTAMPTZ))));
CREATE MACRO iso_time(text) AS CASE WHEN regexp_full_match(text, '[^A-Za-z]*(T[^A-Za-z]*)?Z?')
    THEN make_timestamp(epoch_us(try_cast(text AS TIMESTAMPTZ))) END;
"""

PARTS = (
    r"(?i)^(.*?\d.*?)(?:(?:T|:|,?\s+|,?\s+(?:at|-)\s+)(\d\d?)[:.h](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?"
    r"\s*(?:([ap])\.?m\b\.?)?([^\d./:].*)?)?$"
)
"""A day, a time of day, and the rest: a zone, and in some styles the year."""
COMPACT = r"^(\d{8})[T_ ]?(\d\d)(\d\d)(\d\d)($|\D)"
WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *", re.IGNORECASE)
NUMERIC_DAY = re.compile(r"(\d{1,4})([-/. ]) ?(\d\d?)\2 ?(\d{1,4})\.?")
ORDERS = ("dmy", "mdy", "ymd")
OFFSET = re.compile(r"(?:UTC?|GMT)? ?([+-])(\d\d?)(?::?(\d\d))?(?: ?[(\[]?[A-Za-z].*| [+-]\d+)?")
US_ZONE = re.compile(r"(?:Eastern|Central|Mountain|Pacific)(?: Standard| Daylight)? Time|[ECMP]T", re.IGNORECASE)
US_ZONES = {"E": "America/New_York", "C": "America/Chicago", "M": "America/Denver", "P": "America/Los_Angeles"}
"""Windows calls each of these Standard Time all the year round."""
HOURS_EAST = {
    **dict.fromkeys(("Z", "UT", "UTC", "GMT", "WET"), 0),
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AKST": -9,
    "AKDT": -8,
    "HST": -10,
    "BST": 1,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "SAST": 2,
    "HKT": 8,
    "SGT": 8,
    "JST": 9,
    "KST": 9,
    "AWST": 8,
    "ACST": 9.5,
    "ACDT": 10.5,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}
"""The North American ones are as in RFC 5322. The configured zone's own abbreviations come before these."""


def read_other_times(space: Workspace, texts: str, settings: IntakeSettings, shown: set[str]) -> str | None:
    """Make the table `other_times(text, moment, is_ambiguous)` for the relation `texts(text)`.

    `shown` has the orders of day and month that earlier dates have shown, and gains the one that these show.
    Returns a day that could be read in two ways, if nothing settles the order.
    """
    space.db.execute(
        rf"""CREATE TABLE time_parts AS SELECT * REPLACE (
            day || regexp_extract(rest, ' \d{{4}}$') AS day, trim(regexp_replace(rest, ' \d{{4}}$', '')) AS rest
        ) FROM (SELECT text, unnest(regexp_extract(
            regexp_replace(regexp_replace(text, '[\s\pZ]+', ' ', 'g'), ?, '\1 \2:\3:\4\5'),
            ?, ['day', 'hour', 'minute', 'second', 'half', 'rest']
        )) FROM {texts})""",
        [COMPACT, PARTS],
    )
    days = space.all(r"SELECT DISTINCT day FROM time_parts WHERE NOT regexp_full_match(day, '\d+[.,]\d+|\d{9,}')")
    readings = {day: _readings(WEEKDAY.sub("", day)) for (day,) in days}
    orders = {settings.date_order} if settings.date_order else _possible_orders(list(readings.values()), shown)
    dates = {day: {found[order] for order in orders if order in found} for day, found in readings.items()}
    space.create(
        "days",
        {"day": "VARCHAR", "date": "VARCHAR", "is_ambiguous": "BOOLEAN"},
        ((day, min(found) if len(found) == 1 else None, len(found) > 1) for day, found in dates.items()),
    )
    zones = ((rest, _zone(rest, settings.time_zone)) for (rest,) in space.all("SELECT DISTINCT rest FROM time_parts"))
    space.create("zones", {"rest": "VARCHAR", "zone": "VARCHAR"}, zones)
    space.db.execute(
        r"""CREATE TABLE other_times AS
        SELECT text, coalesce(is_ambiguous, false) AS is_ambiguous, CASE
            WHEN amount BETWEEN 20000 AND 80000  -- a spreadsheet's count of days
                THEN in_utc((TIMESTAMP '1899-12-30' + to_milliseconds(round(amount * 86400000)))::VARCHAR)
            WHEN amount BETWEEN 3e8 AND 7e9 THEN make_timestamp(round(amount * 1e6)::BIGINT)
            WHEN amount BETWEEN 3e11 AND 7e12 THEN make_timestamp(round(amount * 1e3)::BIGINT)
            WHEN amount BETWEEN 3e14 AND 7e15 THEN make_timestamp(amount::BIGINT)
            WHEN hour = '' THEN in_utc(date)
            WHEN half = '' OR hour::INT <= 12 THEN in_utc(
                date || ' ' || if(half = '', hour::INT, hour::INT % 12 + if(lower(half) = 'p', 12, 0)) || ':' || minute
                || ':' || if(second = '', '00', replace(second, ',', '.')) || zone)
            END AS moment
        FROM (SELECT *, try_cast(replace(text, ',', '.') AS DOUBLE) AS amount FROM time_parts)
        LEFT JOIN days USING (day) LEFT JOIN zones USING (rest)"""
    )
    return min((day for day, found in dates.items() if len(found) > 1), default=None)


def _zone(text: str, configured: str | None) -> str | None:
    """Return the ending that puts an ISO time in the zone that text states, or None if the zone is unknown."""
    name = text.strip("()[] ")
    if not name:
        return ""
    if offset := OFFSET.fullmatch(name):
        return f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
    if US_ZONE.fullmatch(name):
        return f" {US_ZONES[name[0].upper()]}"
    if "/" in name:
        return f" {name}" if name in _zone_names() else None
    seasons = [datetime(2026, month, 1, tzinfo=ZoneInfo(configured or "UTC")) for month in (1, 7)]
    own = {moment.tzname(): moment.isoformat()[-6:] for moment in seasons}
    usual = {key: f"{int(hours):+03}:{int(hours % 1 * 60):02}" for key, hours in HOURS_EAST.items()}
    return own.get(name.upper()) or usual.get(name.upper())


_zone_names = cache(available_timezones)


def _possible_orders(readings: list[dict[str, date]], shown: set[str]) -> set[str]:
    """Return the orders that fit every day and, if several do, those of them that earlier dates have shown.

    If the days contradict one another, none is ruled out.
    """
    fitting = set(ORDERS).intersection(*filter(None, readings))
    if len(fitting) == 1:
        shown |= fitting
    return fitting & shown or fitting or set(ORDERS)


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
