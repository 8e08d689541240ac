"""Commands that list what should be read again: second reads, and responses to rescore."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from monitor.cli.common import config_option, print_json, print_table, print_warnings
from monitor.cli.operations import call_operation, csv_bytes, show_entries

FORMATS = click.Choice(["table", "json", "csv"])
REREAD_COLUMNS = ("response_id", "pool", "not_by", "requested_at", "state")
ROWS_IN_A_TABLE = 20
GROUP_COLUMNS = {
    "attribute": "attribute",
    "group": "group",
    "results": "results",
    "expected_wrong": "likely wrong",
    "rereads": "rereads",
    "expected_corrected": "should correct",
    "expected_wrong_fails": "of them fails",
    "rescored": "rescored",
    "corrected": "corrected",
    "corrected_fails": "of them fails",
}


@click.command()
@config_option
@click.option("--waiting", "waiting_only", is_flag=True, help="Leave out those that were answered or have lapsed.")
@click.option("--format", "output", type=FORMATS, default="table", show_default=True)
def rereads(config: Path, waiting_only: bool, output: str) -> None:
    """List the second reads that the monitor has asked for, and who must not make them."""
    result = call_operation(config, "rereads.rereads", output, waiting_only=waiting_only)
    if output == "json":
        print_json(result)
    elif output == "csv":
        click.echo(csv_bytes(REREAD_COLUMNS, result["rereads"]), nl=False)
    else:
        none = "No request is waiting." if waiting_only else "No second read has been asked for."
        show_entries("Second reads", result["rereads"][-ROWS_IN_A_TABLE:], REREAD_COLUMNS, none)
        if states := Counter(each["state"] for each in result["rereads"]):
            more = f" The table has the latest {ROWS_IN_A_TABLE}, and --format csv has them all."
            counts = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
            click.echo(f"In all: {counts}.{more * (states.total() > ROWS_IN_A_TABLE)}")


@click.command()
@click.argument("alert_id", metavar="[ALERT]", required=False)
@config_option
@click.option(
    "--first", type=click.IntRange(1), metavar="N", help="List only so many, and say what they should correct."
)
@click.option("--format", "output", type=FORMATS, default="csv", show_default=True)
def rescore(config: Path, alert_id: str | None, first: int | None, output: str) -> None:
    """List the responses to rescore, best first: the whole window's, or one alert's."""
    most = first or (ROWS_IN_A_TABLE if output == "table" else None)
    if alert_id is None:
        result = call_operation(config, "rescoring.rescoring_queue", output, first=first, most_rows=most)
    else:
        result = call_operation(config, "alerts.rescore", output, alert_id=alert_id)
        result["rows"] = result["rows"][:most]
    if output == "json":
        return print_json(result)
    if output == "csv":
        click.echo(csv_bytes(result["columns"], result["rows"]), nl=False)
    else:
        show_entries("To rescore", result["rows"], result["columns"])
        if len(result["rows"]) < result["responses"]:
            click.echo(f"These are the first {len(result['rows']):,} of {result['responses']:,}.")
    return print_summary(result, err=output == "csv")


def write_queue(queue: dict[str, Any], path: Path) -> None:
    try:
        path.write_bytes(csv_bytes(queue["columns"], queue["rows"]))
    except OSError as error:
        raise click.UsageError(f"{path} cannot be written: {error.strerror}.") from None


def print_summary(result: dict[str, Any], err: bool = False) -> None:
    if summary := result.get("summary"):
        click.echo(summary["message"], err=err)
    if groups := result.get("groups"):
        shown = [key for key in GROUP_COLUMNS if any(each[key] for each in groups)]
        rows = ([each[key] if isinstance(each[key], str) else f"{each[key]:,.0f}" for key in shown] for each in groups)
        print_table("By group", [GROUP_COLUMNS[key] for key in shown], rows, err=err)
    print_warnings([*result["notes"], *([] if result["responses"] else ["There are no responses to rescore."])])


COMMANDS: list[click.Command] = [rereads, rescore]
