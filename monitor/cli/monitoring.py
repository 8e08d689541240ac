"""Commands that show what monitoring finds, or would find."""

from pathlib import Path
from typing import Any

import click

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
from monitor.cli.rereads import print_summary, write_queue

MOST_RATERS_SHOWN = 100


@click.command()
@config_option
@click.option("--all", "everything", is_flag=True, help=f"Show more than {MOST_RATERS_SHOWN} raters. JSON always does.")
@format_option
def status(config: Path, everything: bool, output: str) -> None:
    """Show where each rater stands, and what cannot be judged."""
    from monitor.commands.control import call
    from monitor.commands.status import status
    from monitor.loading.settings import load_settings
    from monitor.reporting.people import STATUSES

    most = None if everything or output == "json" else MOST_RATERS_SHOWN
    result = call(*load_settings(config), status, most_urgent=most)
    if output == "json":
        return print_json(result)
    health, refits = result["health"], result["refits"]
    click.echo(
        f"{result['ratings']:,} ratings; {refits['rater']:,} rater refits and {refits['pool']:,} pool refits. "
        f"The service is {'running' if health['running'] else 'not running'}. Feed: {health['feed']['state']}.\n"
    )
    if result["raters"]:
        _print_raters(sorted(result["raters"], key=lambda rater: STATUSES.index(rater["standing"])))
    if more := result.get("more_raters"):
        click.echo(f"{more:,} more raters. Add --all to see them.")
    for note in _notes(result["pools"]):
        click.echo(printable(note))
    return print_warnings(trouble["message"] for trouble in health["troubles"])


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option(
    "--second-reads",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SHARE",
    help="Hide second reads until the monitor asks for them, within this share of the first reads.",
)
@click.option(
    "--rescore",
    "queue_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="OUT.csv",
    help="Also write the window's rescoring queue. It needs a cut score in the settings.",
)
@optional_config
@format_option
@reading_options
def replay(
    file: Path, second_reads: float | None, queue_file: Path | None, config: Path | None, output: str, reading: Reading
) -> None:
    """List the alerts that a file would have raised. Nothing is sent."""
    from monitor.commands.alerts import alerts
    from monitor.commands.rereads import rereads
    from monitor.commands.rescoring import check_cut_scores, rescoring_queue
    from monitor.commands.status import status
    from monitor.intake import read_ratings
    from monitor.loading.settings import load_settings
    from monitor.ratings.ledger import gather_reads
    from monitor.ratings.linking import design_warnings

    settings, plugins = load_settings(config)
    settings = reading(settings)
    if queue_file:
        check_cut_scores(settings)
        if not queue_file.parent.is_dir() or queue_file.resolve() in (file.resolve(), config and config.resolve()):
            raise click.UsageError("--rescore needs a file of its own, in a folder that exists.")
    ratings = read_ratings(file, settings)
    warnings = [
        *ratings.warnings,
        *(w for reads in gather_reads(ratings.rows, settings) for w in design_warnings(reads)),
    ]

    from monitor.commands.replay import replayed

    with (
        progress("Replaying") as advance,
        replayed(settings, plugins, ratings.rows, advance, second_reads, keep_ratings=bool(queue_file)) as context,
    ):
        asked = rereads(context)["rereads"]
        raised, final = alerts(context, as_raised=True)["alerts"], status(context)
        queue = rescoring_queue(context) if queue_file else {}
    if queue_file:
        write_queue(queue, queue_file)
    warnings += [*_notes(final["pools"], without=warnings), *(each["message"] for each in final["health"]["troubles"])]
    if output == "json":
        return print_json(
            {
                "alerts": raised,
                "rereads": asked,
                "refits": final["refits"],
                "raters": final["raters"],
                "warnings": warnings,
            }
            | ({"rescoring": {key: queue[key] for key in ("summary", "groups", "notes")}} if queue else {})
        )
    if raised:
        rows = (
            [each["ratings_seen"], each["level"], ", ".join(each["pools"]), each["detector"], each["message"]]
            for each in raised
        )
        print_table("Alerts", ["ratings seen", "level", "pools", "detector", "what"], rows)
    acts = sum(alert["level"] == "act" for alert in raised)
    click.echo(
        f"{acts} alerts to act on and {len(raised) - acts} to watch, "
        f"in {len(ratings.rows):,} ratings and {final['refits']['rater']:,} rater refits."
    )
    if second_reads:
        answered = sum(each["state"] == "answered" for each in asked)
        click.echo(f"{len(asked):,} second reads were asked for, and the file had {answered:,} of them in time.")
    if queue:
        print_summary(queue)
    return print_warnings(warnings)


def _print_raters(raters: list[dict[str, Any]]) -> None:
    def interval(estimate: dict[str, float] | None, sign: str = "+") -> str:
        if not estimate:
            return ""
        return f"{estimate['mean']:{sign}z.2f} ({estimate['lower']:z.2f} to {estimate['upper']:z.2f})"

    labels = [name for name in ("pool", "rater_id", "team") if any(rater[name] for rater in raters)]
    columns = [*labels, "standing", "responses", "compared"]
    rows = (
        [
            *map(rater.get, columns),
            *map(interval, (rater["severity"], rater["centrality"])),
            interval(rater["discrimination"], ""),
        ]
        for rater in raters
    )
    headers = [
        *(name.removesuffix("_id") for name in labels),
        "status",
        "responses",
        "compared",
        "severity, points",
        "centrality, points",
        "discrimination",
    ]
    print_table("Raters", headers, rows)


def _notes(pools: list[dict[str, Any]], without: list[str] | None = None) -> list[str]:
    """Each starts with the name of its pool, once."""
    named = ((f"Pool {pool['pool']}: " if pool["pool"] else "", note) for pool in pools for note in pool["notes"])
    return [text for start, note in named if (text := start + note.removeprefix(start)) not in (without or ())]


COMMANDS: list[click.Command] = [status, replay]
