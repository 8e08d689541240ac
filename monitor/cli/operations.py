"""Runs an operation on the store for a command, and shows the entries that it returns."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from monitor.cli.common import print_table
from monitor.errors import MonitorError

TIME_KEY = re.compile(r"(.*_)?(at|until|after)")


def call_operation(config: Path, operation: str, output: str, **arguments: Any) -> dict[str, Any]:
    """Run an operation named like `alerts.dismiss`. Times that are typed, or shown in a table, are local."""
    from monitor.alerts.times import parse_time, stated_zone
    from monitor.commands.control import call
    from monitor.loading.settings import load_settings

    if "who" in arguments and not arguments["who"].strip():
        raise MonitorError("--by needs a name. It is kept in the audit trail.")
    settings, plugins = load_settings(config)
    zone = stated_zone(settings)
    for key, text in arguments.items():
        if TIME_KEY.fullmatch(key) and text is not None:
            arguments[key] = parse_time(text, zone).isoformat()
    module, _, name = operation.partition(".")
    result = call(settings, plugins, getattr(import_module(f"monitor.commands.{module}"), name), **arguments)
    return {key: _with_local_times(value, zone) for key, value in result.items()} if output == "table" else result


def _with_local_times(value: Any, zone: tzinfo | None, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_local_times(each, zone, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_local_times(each, zone) for each in value]
    if value and TIME_KEY.fullmatch(key):
        return f"{datetime.fromisoformat(value).astimezone(zone):%Y-%m-%d %H:%M %Z}"
    return value


def show_entries(title: str, entries: Sequence[dict[str, Any]], keys: Sequence[str], when_empty: str = "") -> None:
    """Print entries as a table, without the columns in which all are blank."""
    if entries:
        keys = [key for key in keys if any(entry[key] not in (None, "", []) for entry in entries)]
        columns = [re.sub(r"_(id|at)(?=s?$)", "", key).replace("_", " ").capitalize() for key in keys]
        print_table(title, columns, ([_joined(entry[key]) for key in keys] for entry in entries))
    elif when_empty:
        click.echo(when_empty)


def csv_bytes(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> bytes:
    from monitor._util.spreadsheet import csv_text

    return csv_text(columns, ([_joined(row[column]) for column in columns] for row in rows)).encode()


def _joined(value: Any) -> Any:
    return ", ".join(value) if isinstance(value, list) else value
