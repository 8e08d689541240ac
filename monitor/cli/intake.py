"""Commands that take ratings in."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from monitor._util.phrases import counted, listed
from monitor.cli.common import (
    EXISTING_FILE,
    config_option,
    format_option,
    optional_config,
    print_json,
    print_table,
    print_warnings,
    printable,
    progress,
)
from monitor.cli.reading import Reading, reading_options
from monitor.errors import IntakeError, MonitorError

if TYPE_CHECKING:
    from monitor.records.batches import Holds

ROWS_SHOWN = 100
NO_COMPARISONS = "a change in a rater: would need second reads or the expert's scores"


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new file for the settings; otherwise they are printed.",
)
@reading_options
def init(file: Path, output: Path | None, reading: Reading) -> None:
    """Look at a ratings file, and write commented settings to start from."""
    from monitor.intake.starter import starter_settings
    from monitor.settings import Settings

    starter = starter_settings(file, reading(Settings()))
    text = starter.text
    if output is None:
        click.echo(text, nl=False)
    else:
        try:
            with output.open("x", encoding="utf-8") as new:
                new.write(text)
        except OSError as error:
            raise MonitorError(f"{output} cannot be written: {error.strerror}.") from None
    if found := starter.reading:
        click.echo(f"These settings read {counted(len(found.rows), 'score')}, as {found.layout}.", err=True)
        print_warnings(found.warnings)
    if starter.questions:
        print_warnings(
            [f"The settings need finishing. They have {counted(starter.questions, 'question')}, marked TO DO."]
        )
    config = shlex.quote(str(output or "monitor.toml"))
    first = "Check them" if output else f"Save them (add --output {config}), check them"
    click.echo(
        f"{first}, then run: rater-monitor ingest {shlex.quote(str(file))} --config {config} --dry-run", err=True
    )


@click.command()
@click.argument("file", type=EXISTING_FILE)
@optional_config
@click.option("--dry-run", is_flag=True, help="Show what was understood, and store nothing.")
@click.option(
    "--as",
    "holds",
    type=click.Choice(["ratings", "expert", "groups"]),
    default="ratings",
    show_default=True,
    help="What the file holds.",
)
@click.option(
    "--overwrite", is_flag=True, help="Let these rows undo corrections that were made since they were last sent."
)
@format_option
@reading_options
def ingest(
    file: Path, config: Path | None, dry_run: bool, holds: "Holds", overwrite: bool, output: str, reading: Reading
) -> None:
    """Add a file's rows to the store, whether or not the service is running."""
    from monitor.loading.settings import load_settings

    if not (config or dry_run):
        raise click.UsageError("Give --config, to say which store; or --dry-run.")
    if dry_run and holds != "ratings":
        raise click.UsageError(f"To try out that file, give the ratings as FILE and add --{holds} {file}.")
    configured, plugins = load_settings(config)
    settings = reading(configured)
    if dry_run:
        from monitor.intake import read_ratings
        from monitor.intake.describing import describe

        with progress(f"Reading {printable(file.name)}"):
            design = describe(read_ratings(file, settings), settings, plugins)
        return print_json(design) if output == "json" else _print_design(design)

    from monitor.commands.sending import send_file

    if settings.detection.in_order and not configured.detection.in_order:
        raise click.UsageError("The order holds for the whole store, so set in_order = true under [detection] instead.")
    with progress(f"Taking in {printable(file.name)}"):
        result = send_file(settings, plugins, file, holds, overwrite)
        # The service follows the files that the settings name; those given as options are taken once, here.
        for side in ("expert", "groups"):
            if (path := getattr(settings, side).file) != getattr(configured, side).file:
                other = send_file(settings, plugins, path, side, overwrite)
                result |= {side: other, "ratings": other["ratings"], "warnings": result["warnings"] + other["warnings"]}
    if result["rejected"] and not result["accepted"]:
        raise IntakeError("\n".join([f"Every row of {file} was rejected.", *map(printable, result["warnings"])]))
    return _print_taken(result, output, "group" if holds == "groups" else "score")


@click.command()
@config_option
@click.option("--retry", is_flag=True, help="Check them again under the present settings.")
@click.option("--discard", metavar="IDS", help="Forget some, such as 3,4; or all.")
@click.option(
    "--format",
    "output",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
    help="csv can be corrected and given to `ingest`.",
)
def rejected(config: Path, retry: bool, discard: str | None, output: str) -> None:
    """List the rows that were rejected, with file, row and reason."""
    from monitor.commands import intake
    from monitor.commands.control import call
    from monitor.commands.sending import reading_settings
    from monitor.loading.settings import load_settings

    settings, plugins = load_settings(config)
    if retry and discard:
        raise click.UsageError("Give --retry or --discard, not both.")
    if retry:
        return _print_taken(call(settings, plugins, intake.retry_rejected, reading=reading_settings(settings)), output)
    if discard:
        ids = None if discard == "all" else [click.IntRange(0, 2**62)(number) for number in discard.split(",")]
        result = call(settings, plugins, intake.discard_rejected, ids=ids)
        return (
            print_json(result) if output == "json" else click.echo(f"Discarded {counted(result['discarded'], 'row')}.")
        )
    result = call(settings, plugins, intake.rejected_rows, limit=ROWS_SHOWN if output == "table" else None)
    return print_json(result) if output == "json" else _print_rejected(result["rejected"], result["total"], output)


@click.command()
@click.argument("response_id", metavar="RESPONSE")
@config_option
@format_option
def history(response_id: str, config: Path, output: str) -> None:
    """Show every score that a response has had, with corrected and deleted ones."""
    from monitor.commands.control import call
    from monitor.commands.intake import score_history
    from monitor.loading.settings import load_settings

    result = call(*load_settings(config), score_history, response_id=response_id)
    if output == "json":
        return print_json(result)
    if not (versions := result["history"]):
        return click.echo(f"The store has no scores for response {printable(response_id)}.")
    columns = [name for name in versions[0] if any(version[name] not in (None, "") for version in versions)]
    return print_table(
        f"Response {response_id}", columns, ([version[name] for name in columns] for version in versions)
    )


def _print_taken(result: dict[str, Any], output: str, noun: str = "score") -> None:
    if output == "json":
        return print_json(result)
    print_warnings(result["warnings"])
    click.echo(
        f"Read {counted(result['accepted'], noun)}. Ratings: {result['added']:,} added, {result['changed']:,} changed, "
        f"{result['removed']:,} voided. The store has {result['ratings']:,}."
    )
    if result["rejected"]:
        click.echo(f"Rejected {counted(result['rejected'], noun)}; `rater-monitor rejected` lists them.")
    return None


def _print_rejected(rows: list[dict[str, Any]], total: int, output: str) -> None:
    from monitor._util.spreadsheet import csv_text

    if output == "csv":
        columns = [name for name in rows[0] if name != "is_followed"] if rows else ["rejected_id"]
        sys.stdout.buffer.write(
            csv_text(columns, ([row[name] for name in columns] for row in rows)).encode("utf-8-sig")
        )
    elif rows:
        columns = ["rejected_id", "file", "row", "response_id", "rater_id", "score", "reason"]
        print_table(counted(total, "rejected row"), columns, ([row[name] for name in columns] for row in rows))
        first = f"These are the first {len(rows)}. " * (total > len(rows))
        click.echo(f"{first}Correct them at their source, or save them with --format csv, edit that and `ingest` it.")
    else:
        click.echo("No row has been rejected.")


def _print_design(design: dict[str, Any]) -> None:
    from monitor.ratings.linking import describe_scale
    from monitor.ratings.scales import Scale

    click.echo(f"{counted(design['scores'], 'score')}, read as {design['layout']}; {design['rejected']:,} rejected.")
    if design["first_rated_at"]:
        click.echo(f"Scored from {design['first_rated_at']} to {design['last_rated_at']}.")
    else:
        click.echo("There are no times.")
    if design["ignored_columns"]:
        click.echo(printable(f"Columns that are not used: {listed(design['ignored_columns'], 30)}."))
    for pool in design["pools"]:
        sets, needs = pool["linked_sets"], dict[str | None, list[str]]()
        for support in pool["detectors"]:
            needs.setdefault(support["needs"], []).append(support["detector"])
        facts = [
            ("Raters", f"{pool['raters']:,}"),
            ("Responses", f"{pool['responses']:,}"),
            *(
                (f"Scale of {each['domain']}" if each["domain"] else "Scale", describe_scale(Scale(each["scale"])))
                for each in pool["domains"]
            ),
            *(
                (
                    "Groups" if attribute == "group" else f"Groups by {attribute}",
                    listed(f"{name} ({count:,})" for name, count in groups.items()) or "none",
                )
                for attribute, groups in (pool["attributes"] or {"group": {}}).items()
            ),
            *[("Predictors", listed(pool["predictors"]))] * bool(pool["predictors"]),
            ("Double-scored", f"{pool['double_scored']:.0%} of responses"),
            ("Expert-scored", f"{pool['expert_scored']:.0%} of responses"),
            ("Linking", "all raters are linked" if len(sets) == 1 else f"separate sets of {listed(sets)} raters"),
            ("Shared responses", f"median {pool['median_compared']:g} a rater, fewest {pool['fewest_compared']:,}"),
            ("Detectors that can run", ", ".join(needs.pop(None, ["none"]))),
            *[("Cannot confirm", NO_COMPARISONS)] * (not pool["double_scored"] and not pool["expert_scored"]),
            *(("Cannot run", f"{', '.join(names)}: would need {need}") for need, names in needs.items()),
        ]
        click.echo()
        print_table(f"Pool {pool['pool']}" if pool["pool"] else "Design", ["", "Found"], facts)
    print_warnings(design["warnings"])


COMMANDS: list[click.Command] = [init, ingest, rejected, history]
