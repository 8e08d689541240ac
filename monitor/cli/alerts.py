"""Commands for the work after an alert."""

import getpass
import os
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from monitor.cli.common import config_option, format_option, print_json, printable
from monitor.cli.operations import call_operation, csv_bytes, show_entries

MOST_ROWS = 50
"""In the table of alerts, unless more than this need action."""
DURATION = re.compile(r"(\d{1,4}(?:\.\d+)?) *(m|mins?|minutes?|h|hours?|d|days?|w|weeks?)")
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
AUDIT_COLUMNS = [
    "at", "action", "who", "why", "pool", "rater_id", "detector", "alert_id", "fit_id", "version", "settings_digest",
    "settings", "pools", "team",
]  # fmt: skip


def _duration(text: str) -> timedelta:
    if not (match := DURATION.fullmatch(text.strip().lower())):
        raise ValueError(f"write it like 45m, 2h or 3d, not {text!r}")
    return timedelta(**{UNITS[match[2][0]]: float(match[1])})


def _login_name() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


alert_argument = click.argument("alert_id", metavar="ALERT")
rater_argument = click.argument("rater_id", metavar="RATER")
who_option = click.option("--by", "who", default=_login_name, help="Who, for the audit trail.  [default: your login]")
note_option = click.option("--note", default="", help="Why, for the audit trail.")
reason_option = click.option("--reason", required=True, help="Why, for the audit trail.")
pool_option = click.option("--pool", help="Only this pool.")
rater_option = click.option("--rater", "rater_id", help="Only this rater.")


def step_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add what every command that changes something takes."""
    return config_option(who_option(format_option(command)))


@click.command()
@config_option
@pool_option
@rater_option
@click.option("--all", "everything", is_flag=True, help="Show closed alerts and every watch item. JSON always does.")
@format_option
def alerts(config: Path, everything: bool, output: str, **filters: str | None) -> None:
    """List the alerts."""
    from monitor.records.alerts import ACTIVE_STATES

    result = call_operation(config, "alerts.alerts", output, **filters)
    if output == "json":
        return print_json(result)
    latest = list({entry["id"]: entry for entry in result["alerts"]}.values())[::-1]
    latest.sort(
        key=lambda entry: (entry["state"] not in ACTIVE_STATES, entry["level"] != "act", entry["state"] != "open")
    )
    active = [entry for entry in latest if entry["state"] in ACTIVE_STATES]
    shown = latest if everything else active[: max(MOST_ROWS, sum(entry["level"] == "act" for entry in active))]
    rows = [entry | entry["current"] | {"state": _state(entry), "what": entry["current"]["message"]} for entry in shown]
    show_entries(
        "Alerts", rows, ["id", "level", "state", "pools", "team", "rater_id", "detector", "what"], "No alert stands."
    )
    if len(shown) < len(latest):
        left_out = f"{len(active) - len(shown)} more to watch, and {len(latest) - len(active)} closed"
        click.echo(f"Not shown: {left_out}. Add --all to see them.")
    return None


@click.command()
@alert_argument
@config_option
@format_option
def alert(config: Path, alert_id: str, output: str) -> None:
    """Show one alert: what to do, example responses, and its history."""
    result = call_operation(config, "alerts.alert", output, alert_id=alert_id)
    if output == "json":
        return print_json(result)
    current = result["alert"]["current"]
    _confirm(result)
    click.echo(f"\n{printable(current['message'])}\n{printable(current['advice'])}\n")
    show_entries("Responses to go through", current["examples"], ["pool", "response_id", "group", "score", "expected"])
    show_entries("Holds", result["holds"], ["pool", "state", "placed_at", "alert_ids"])
    show_entries("On probation", [result["probation"]] if result["probation"] else [], ["started_at", "who", "message"])
    return show_entries("History", result["history"], ["at", "action", "who", "why"])


@click.command()
@alert_argument
@note_option
@step_options
def acknowledge(config: Path, output: str, **arguments: str) -> None:
    """Say that someone is dealing with an alert. Reminders stop."""
    _confirm(call_operation(config, "alerts.acknowledge", output, **arguments), output)


@click.command()
@alert_argument
@click.option("--for", "duration", type=_duration, metavar="DURATION", help="How long, such as 45m, 2h or 3d.")
@click.option("--until", metavar="TIME", help="When it ends, such as '2027-03-09 14:00'.")
@note_option
@step_options
def silence(config: Path, output: str, duration: timedelta | None, until: str | None, **arguments: str) -> None:
    """Send nothing about an alert for a while."""
    if (duration is None) == (until is None):
        raise click.UsageError("Give either --for or --until.")
    end = until if duration is None else (datetime.now(UTC) + duration).isoformat()
    _confirm(call_operation(config, "alerts.silence", output, until=end, **arguments), output)


@click.command()
@alert_argument
@reason_option
@step_options
def dismiss(config: Path, output: str, **arguments: str) -> None:
    """Close an alert that needs no action, and release a hold that rests on it."""
    _confirm(call_operation(config, "alerts.dismiss", output, **arguments), output)


@click.command()
@alert_argument
@note_option
@step_options
def reopen(config: Path, output: str, **arguments: str) -> None:
    """Undo an acknowledgement, a silence or a dismissal."""
    _confirm(call_operation(config, "alerts.reopen", output, **arguments), output)


@click.command()
@config_option
@click.option("--alert", "alert_id", help="Only this alert.")
@pool_option
@rater_option
@click.option("--format", "output", type=click.Choice(["table", "json", "csv"]), default="table", show_default=True)
def audit(config: Path, output: str, **filters: str | None) -> None:
    """List or export every step taken: who, when, why, and the fit, settings and version behind it."""
    result = call_operation(config, "alerts.audit", output, **filters)
    if output == "json":
        print_json(result)
    elif output == "csv":
        click.echo(csv_bytes(AUDIT_COLUMNS, result["events"]), nl=False)
    else:
        columns = ["at", "action", "who", "pools", "team", "rater_id", "detector", "alert_id", "why"]
        show_entries("Audit trail", result["events"], columns, "Nothing has happened yet.")


@click.command()
@config_option
@format_option
def holds(config: Path, output: str) -> None:
    """List the raters on hold or on probation."""
    result = call_operation(config, "holds.holds", output)
    if output == "json":
        return print_json(result)
    about = ["pool", "rater_id", "detectors", "alert_ids"]
    show_entries("On hold", result["holds"], [*about, "placed_at"], "Nobody is on hold.")
    show_entries(
        "Kept off hold by the hourly cap or by trial mode", result["not_held"], [*about, "state", "requested_at"]
    )
    return show_entries("On probation", result["probations"], ["pools", "rater_id", "started_at", "who", "message"])


@click.command()
@rater_argument
@pool_option
@click.option(
    "--at",
    metavar="TIME",
    help="When retraining ended. Ratings made earlier never count, even if they come late.",
)
@note_option
@step_options
def retrained(config: Path, output: str, **arguments: str | None) -> None:
    """Start a rater's probation. They are judged on new reads only."""
    result = call_operation(config, "holds.retrained", output, **arguments)
    if output == "json":
        return print_json(result)
    show_entries("On probation", result["probations"], ["pools", "rater_id", "started_at", "rated_after"])
    return click.echo("The verdict needs new reads that the expert or a second rater also scores.")


@click.command()
@rater_argument
@pool_option
@reason_option
@step_options
def release(config: Path, output: str, **arguments: str | None) -> None:
    """Take a rater off hold by hand. Their alerts stand."""
    result = call_operation(config, "holds.release", output, **arguments)
    if output == "json":
        return print_json(result)
    return show_entries("Released", result["released"], ["pool", "rater_id", "detectors"], "That rater is not on hold.")


@click.command()
@config_option
@click.option("--all", "everything", is_flag=True, help="Show those that were sent too.")
@format_option
def deliveries(config: Path, everything: bool, output: str) -> None:
    """List the messages that are waiting or have failed."""
    result = call_operation(config, "deliveries.deliveries", output, everything=everything)
    if output == "json":
        return print_json(result)
    columns = ["id", "created_at", "channel", "state", "attempts", "title", "error"]
    return show_entries("Deliveries", result["deliveries"], columns, "Nothing is waiting, and nothing has failed.")


@click.command()
@click.argument("delivery_id", metavar="[DELIVERY]", required=False)
@config_option
@click.option("--channel", help="Only this channel's.")
@format_option
def retry(config: Path, output: str, **filters: str | None) -> None:
    """Queue failed deliveries again: the one named, or all."""
    result = call_operation(config, "deliveries.retry", output, **filters)
    if output == "json":
        return print_json(result)
    return show_entries("Queued again", result["deliveries"], ["id", "channel", "state"], "No delivery has failed.")


def _confirm(result: dict[str, Any], output: str = "table") -> None:
    if output == "json":
        return print_json(result)
    entry = result["alert"]
    about = (*entry["current"]["pools"], entry["rater_id"] or entry["team"], entry["detector"], entry["level"])
    text = f"Alert {entry['id']} ({', '.join(filter(None, about))}) is {_state(entry)}. {result.get('hold', '')}"
    return click.echo(printable(text.strip()))


def _state(entry: dict[str, Any]) -> str:
    until = f" until {entry['silenced_until']}" if entry["silenced_until"] else ""
    by = f" by {entry['changed_by']}" if entry["state"] in ("acknowledged", "silenced", "dismissed") else ""
    return f"{entry['state']}{until}{by}"


COMMANDS: list[click.Command] = [
    alerts, alert, acknowledge, silence, dismiss, reopen, audit, holds, retrained, release, deliveries, retry,
]  # fmt: skip
