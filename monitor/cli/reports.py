"""Commands that write reports and list plugins."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from monitor.cli.common import (
    EXISTING_FILE,
    config_option,
    format_option,
    optional_config,
    print_json,
    print_table,
    print_warnings,
    progress,
)
from monitor.cli.reading import Reading, reading_options
from monitor.errors import MonitorError

if TYPE_CHECKING:
    from monitor.loading.plugins import Plugins
    from monitor.settings import Settings


@click.command()
@click.argument("file", type=EXISTING_FILE, required=False)
@optional_config
@click.option("--rater", help="Write this rater's one-page feedback sheet instead.")
@click.option(
    "--day",
    metavar="DAY",
    help="Write the daily report instead: for a date such as 2027-03-09, for the `latest` day, or for `all` together.",
)
@click.option("--pool", help="Cover only this pool.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="The HTML file to write.  [default: report.html, daily-report-DAY.html or feedback-RATER.html]",
)
@click.option("--tables", type=click.Path(file_okay=False, path_type=Path), help="A folder for the tables, as CSV.")
@reading_options
def report(
    file: Path | None,
    config: Path | None,
    rater: str | None,
    day: str | None,
    pool: str | None,
    output: Path | None,
    tables: Path | None,
    reading: Reading,
) -> None:
    """Write a report as one HTML file: on a ratings FILE or, without one, on the store that --config names."""
    from urllib.parse import quote

    from monitor.commands.control import call
    from monitor.loading.settings import load_settings
    from monitor.web import report_command as reports

    if not (file or config):
        raise click.UsageError("Give a ratings FILE, or --config to report on the store.")
    if rater is not None and (tables or day):
        raise click.UsageError("--tables and --day do not go with --rater, which writes a feedback sheet.")
    name = f"feedback-{rater}" if rater is not None else f"daily-report-{day}" if day else "report"
    output = output or Path(f"{quote(name, safe='')}.html")
    settings, plugins = load_settings(config)
    _check_output(output, file, config, settings.store.path)
    if file:
        written = _report_on_file(file, reading(settings), plugins, rater, pool, day)
    elif settings.store.path.exists():
        origin = settings.store.path.name
        written = call(settings, plugins, reports.report, origin=origin, rater_id=rater, pool=pool, day=day)
    else:
        raise MonitorError(f"There is no store at {settings.store.path} yet. To report on a ratings file, name it.")

    _write(output, written["html"].encode())
    if tables:
        for name, text in written["tables"].items():
            # Without the byte-order mark, Excel misreads any id that is not ASCII.
            _write(tables / f"{name}.csv", text.encode("utf-8-sig"))


def _report_on_file(
    file: Path, settings: "Settings", plugins: "Plugins", rater: str | None, pool: str | None, day: str | None
) -> dict[str, Any]:
    from monitor.commands.replay import replayed
    from monitor.intake import read_ratings
    from monitor.storage.ratings import add_rows
    from monitor.web import report_command as reports

    read = read_ratings(file, settings)
    print_warnings(read.warnings)
    rows = read.rows
    for kind, wanted, present in (("rater", rater, rows.rater_id), ("pool", pool, rows.pool)):
        if wanted is not None and wanted not in present:
            raise MonitorError(f"{file} has no {kind} {wanted!r}.")
    if pool is not None:
        rows = rows[rows.pool == pool]
    judged = rows[:0] if day else rows  # the daily report only counts
    with progress("Replaying the ratings") as advance, replayed(settings, plugins, judged, advance) as context:
        add_rows(context.store, rows)
        return reports.report(context, file.name, rater, pool, read.warnings, day)


@click.command()
@config_option
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="scorecard.csv",
    show_default=True,
    help="The file to write. It is a workbook if its name ends in .xlsx.",
)
def scorecard(config: Path, output: Path) -> None:
    """Write the window's scorecard, with one row for each person."""
    from monitor.commands.control import call
    from monitor.loading.settings import load_settings
    from monitor.records.messages import Table
    from monitor.reporting.files import as_file
    from monitor.web import report_command as reports

    settings, plugins = load_settings(config)
    _check_output(output, config, settings.store.path, *settings.scorecard.past)
    if not settings.store.path.exists():
        raise MonitorError(f"There is no store at {settings.store.path} yet.")
    table = Table.model_validate(call(settings, plugins, reports.scorecard))
    _write(output, as_file(table, output.suffix.lower().removeprefix(".")))


def _check_output(output: Path, *inputs: Path | None) -> None:
    if not output.parent.is_dir():
        raise MonitorError(f"{output} cannot be written: there is no folder {output.parent}.")
    for given in filter(None, inputs):
        if output.exists() and given.exists() and output.samefile(given):
            raise MonitorError(f"The output would replace {given}. Choose another --output.")


def _write(path: Path, content: bytes) -> None:
    """A report judges people, so a new file is private to its user, as the store is."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_bytes(content)
    except OSError as error:
        raise MonitorError(f"{path} cannot be written: {error.strerror}.") from None
    click.echo(f"Wrote {path}")


@click.command()
@optional_config
@format_option
def plugins(config: Path | None, output: str) -> None:
    """List the models, detectors, channels and sources, and any plugin that failed to load."""
    from monitor.loading.listing import list_plugins
    from monitor.loading.settings import load_plugins

    with redirect_stdout(sys.stderr):  # a plugin may print as it loads
        listed = list_plugins(load_plugins(config))
    if output == "json":
        print_json({"plugins": listed})
        return
    print_table(
        "Plugins",
        ["Kind", "Name", "Origin", "Version", "Settings (* is required)"],
        (
            [each.kind, each.name, each.origin, each.version, ", ".join(map(str, each.settings))]
            for each in listed
            if not each.error
        ),
    )
    if failed := [[each.name, each.origin, each.error] for each in listed if each.error]:
        print_table("Failed to load", ["Name", "Origin", "Reason"], failed)


COMMANDS: list[click.Command] = [report, scorecard, plugins]
