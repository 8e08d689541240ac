"""The command that simulates a window before it opens."""

from pathlib import Path
from typing import Any

import click

from monitor.cli.common import format_option, optional_config, print_json, print_table, progress

SHARE = click.FloatRange(0, 1)


@click.command()
@click.option("--raters", type=click.IntRange(3), default=40, show_default=True)
@click.option("--per-rater", type=click.IntRange(30, 20_000), default=500, show_default=True, help="Responses each.")
@click.option("--double", type=SHARE, default=1.0, show_default=True, help="Share of responses scored twice.")
@click.option("--checked", type=SHARE, default=0.1, show_default=True, help="Share of responses the expert scores.")
@click.option(
    "--common-checks",
    type=click.FloatRange(0, 0.9),
    default=0.0,
    show_default=True,
    help="Share of each rater's reads that are check papers given to everyone.",
)
@click.option("--domains", type=click.IntRange(1, 8), default=4, show_default=True)
@click.option("--categories", type=click.IntRange(2, 21), default=5, show_default=True, help="Points on the scale.")
@click.option("--focal-share", type=click.FloatRange(0, 0.95), default=0.5, show_default=True, help="0 for no groups.")
@click.option("--points", type=click.FloatRange(0, min_open=True), default=0.5, show_default=True, help="Fault size.")
@click.option("--windows", type=click.IntRange(1, 1000), default=4, show_default=True, help="How many to simulate.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@optional_config
@format_option
def plan(
    focal_share: float, points: float, windows: int, seed: int, config: Path | None, output: str, **design: Any
) -> None:
    """Simulate a design: how many false alarms, and how soon is a fault caught?"""
    from monitor.loading.settings import load_settings
    from monitor.simulation.designs import Design
    from monitor.simulation.planning import plan

    settings, _ = load_settings(config)
    groups = (1 - focal_share, focal_share) if focal_share else (1.0,)
    with progress("Simulating") as advance:
        result = plan(Design(**design, group_shares=groups), points, windows, seed, settings, advance)
    if output == "json":
        return print_json(result)
    alarms = result["false_alarms"]
    click.echo(
        f"False alarms: {alarms['accused']} of {alarms['sound_raters_simulated']} simulated sound raters were accused "
        f"({alarms['rate']:.1%}; 95% sure it is under {alarms['rate_upper']:.1%}).\n"
        f"Among {design['raters']:,} sound raters that is {alarms['expected']:.1f} in a window, "
        f"and the budget allows {alarms['budgeted']:.1f}.\n"
    )
    rows = (
        [
            f["detector"],
            f["planted"],
            f"{f['caught']:.0%}",
            f"{f['median_delay']:.0f}" if f["median_delay"] else "past the end of the window",
        ]
        for f in result["faults"]
    )
    title = f"A fault of {points:g} points, from a third of the way through"
    return print_table(title, ["fault", "planted", "caught", "median delay, in responses"], rows)


COMMANDS: list[click.Command] = [plan]
