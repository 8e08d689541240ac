"""The options that say how a ratings file is laid out. Each stands for a setting."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from monitor.cli.common import EXISTING_FILE

if TYPE_CHECKING:
    from monitor.settings import Settings

Reading = Callable[["Settings"], "Settings"]


def _list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _pair(text: str) -> tuple[str, str]:
    field, equals, header = text.partition("=")
    if not equals:
        raise ValueError("write it as FIELD=HEADER, such as rater_id=Marker")
    return field.strip(), header.strip()


def _range(text: str) -> dict[str, Any]:
    numbers = text.split(":")
    if len(numbers) not in (2, 3):
        raise ValueError("write it as LOWEST:HIGHEST or LOWEST:HIGHEST:STEP, such as 0:10:0.5")
    return {"labels": [], "step": None} | dict(zip(("lowest", "highest", "step"), map(float, numbers), strict=False))


def _absolute(ctx: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    return path and path.absolute()


OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "--column": (
        "columns",
        {
            "type": _pair,
            "multiple": True,
            "metavar": "FIELD=HEADER",
            "help": "A field's column, as in rater_id=Marker or response_id=Pupil+Task. {n} is a read's number.",
        },
    ),
    "--rater-columns": (
        "columns.raters",
        {
            "type": _list,
            "metavar": "A,B,...",
            "help": "Columns that each hold one rater's scores. * stands for any text.",
        },
    ),
    "--domain-columns": (
        "columns.domains",
        {"type": _list, "metavar": "A,B,...", "help": "Columns that each hold one domain's scores."},
    ),
    "--response-columns": (
        "columns.responses",
        {"type": _list, "metavar": "A,B,...", "help": "Columns that each hold one response's scores."},
    ),
    "--header-rows": (
        "intake.header_rows",
        {"type": click.IntRange(0, 2), "help": "The rows that the header takes. With 0, columns are called 1, 2, 3..."},
    ),
    "--in-order": (
        "detection.in_order",
        {"is_flag": True, "default": None, "help": "Rows without times are in the order in which they were scored."},
    ),
    "--sheet": ("intake.sheet", {"help": "The sheet of a workbook."}),
    "--table": ("intake.table", {"help": "The table of a DuckDB file."}),
    "--query": ("intake.query", {"help": "A query on a DuckDB file."}),
    "--scale": (
        "scale",
        {"type": _range, "metavar": "LOW:HIGH[:STEP]", "help": "The scale; otherwise it is inferred."},
    ),
    "--labels": ("scale.labels", {"type": _list, "metavar": "A,B,...", "help": "Scores that are words, lowest first."}),
    "--condition-codes": (
        "scale.condition_codes",
        {"type": _list, "metavar": "A,B,...", "help": "Marks that are counted but not scored."},
    ),
    "--date-order": (
        "intake.date_order",
        {"type": click.Choice(["dmy", "mdy", "ymd"]), "help": "How to read 03/02/2026."},
    ),
    "--time-zone": ("intake.time_zone", {"help": "The zone of times that state none; otherwise UTC."}),
    "--groups": (
        "groups.file",
        {"type": EXISTING_FILE, "callback": _absolute, "help": "A file that lists each response's group."},
    ),
    "--expert": (
        "expert.file",
        {"type": EXISTING_FILE, "callback": _absolute, "help": "A file of the expert's scores."},
    ),
    "--expert-rater": (
        "expert.raters",
        {"type": _list, "metavar": "ID,...", "help": "Rater ids whose scores are the expert's."},
    ),
    "--automated-rater": (
        "automated.raters",
        {"type": _list, "metavar": "ID,...", "help": "Rater ids that are automated scorers."},
    ),
}
"""For each option, the key that it sets and how click reads it."""


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which is given `reading`: a function that lays them over its settings."""

    @wraps(command)
    def with_reading(**arguments: Any) -> None:
        changes: dict[str, dict[str, Any]] = {}
        for key, _ in OPTIONS.values():
            if (value := arguments.pop(_parameter(key))) not in (None, (), [], ""):
                section, _, name = key.partition(".")
                changes.setdefault(section, {}).update({name: value} if name else value)
        command(reading=partial(_lay_over, changes), **arguments)

    decorated: Callable[..., None] = with_reading
    for option, (key, details) in reversed(OPTIONS.items()):
        decorated = click.option(option, _parameter(key), **details)(decorated)
    return decorated


def _parameter(key: str) -> str:
    return f"reading_{key.replace('.', '_')}"


def _lay_over(changes: dict[str, dict[str, Any]], settings: "Settings") -> "Settings":
    from monitor.loading.settings import with_changes

    return with_changes(settings, changes, "The options")
