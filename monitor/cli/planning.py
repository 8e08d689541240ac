"""The command that simulates a window before it opens."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from monitor.cli.common import format_option, optional_config, print_json, print_table, progress

if TYPE_CHECKING:
    from monitor.simulation.designs import Design

SHARE = click.FloatRange(0, 1)
POSITIVE = click.FloatRange(0, min_open=True)
CHOSEN_BY = {
    "random": "at random",
    "borderline": "for borderline scores",
    "extreme": "for extreme scores",
    "monitor": "by the monitor",
}


@click.command()
@click.option(
    "--programme", is_flag=True, help="Start from a testing programme, in which most responses are read once."
)
@click.option("--raters", type=click.IntRange(3))
@click.option("--per-rater", type=click.IntRange(30, 20_000), help="Reads by each.")
@click.option("--double", type=SHARE, help="Share of responses scored twice.")
@click.option("--trigger", type=click.Choice(["random", "borderline", "extreme"]), help="Which are scored twice.")
@click.option("--checked", type=SHARE, help="Share of responses the expert scores.")
@click.option(
    "--common-checks", type=click.FloatRange(0, 0.9), help="Share of each rater's reads that are check papers."
)
@click.option("--pools", type=click.IntRange(1, 20), help="Prompts that the raters move between.")
@click.option("--dealing", type=click.Choice(["queue", "schools"]), help="One queue, or a whole school to one rater.")
@click.option("--team-size", type=click.IntRange(0), help="0 for no teams.")
@click.option("--predictor", type=click.FloatRange(0, 0.95), help="A predictor's correlation with quality.")
@click.option("--engine-error", type=click.FloatRange(0, 10), help="An automated scorer's error, if a rater's is 1.")
@click.option("--domains", type=click.IntRange(1, 8))
@click.option("--categories", type=click.IntRange(2, 101), help="Points on the scale.")
@click.option(
    "--focal-share", type=click.FloatRange(0, 0.95), help="Share of writers whom bias affects; 0 for no groups."
)
@click.option("--points", type=POSITIVE, help="Fault size.  [default: a tenth of the scale, and at least 0.5]")
@click.option("--directed", is_flag=True, help="Compare with second reads that the monitor chooses.")
@click.option(
    "--target-cost", type=POSITIVE, help="Find the share of second reads that holds a fault to so many reads."
)
@click.option("--windows", type=click.IntRange(1, 1000), default=4, show_default=True, help="How many to simulate.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@optional_config
@format_option
def plan(
    points: float | None,
    directed: bool,
    target_cost: float | None,
    windows: int,
    seed: int,
    config: Path | None,
    output: str,
    **choices: Any,
) -> None:
    """Simulate a design: how many false alarms, how soon is a fault caught, and how many second reads does that take?

    Without options, 40 raters make 500 reads each, on four domains of five points, and everything is read twice.
    """
    from monitor.loading.settings import load_settings
    from monitor.simulation.planning import plan

    settings, _ = load_settings(config)
    design = _design(**choices)
    if directed and not 0 < design.double < 1:
        raise click.UsageError("--directed leaves the monitor a choice only if --double is between 0 and 1.")
    points = points or max(0.5, (design.categories - 1) / 10)
    with progress("Simulating") as advance:
        result = plan(design, points, windows, seed, settings, advance, directed=directed, target_cost=target_cost)
    if output == "json":
        return print_json(result)
    for outcome in filter(None, (result, result.get("directed"))):
        _print_outcome(outcome, design.raters)
    if target_cost:
        _print_share_needed(result["share_needed"])
    return None


def _design(programme: bool, pools: int | None, focal_share: float | None, **fields: Any) -> "Design":
    from monitor.simulation.designs import PROGRAMME, Design, PoolDesign

    given = {name: value for name, value in fields.items() if value is not None}
    if pools:
        given["pools"] = tuple(PoolDesign(f"P{number + 1}") for number in range(pools))
    if focal_share is not None:
        given |= {"attributes": (), "group_shares": (1 - focal_share, focal_share) if focal_share else (1.0,)}
    if "dealing" in given:
        given |= {"school_sd": PROGRAMME.school_sd, "schools_per_rater": PROGRAMME.schools_per_rater}
    return replace(PROGRAMME if programme else Design(raters=40, per_rater=500), **given)


def _print_outcome(outcome: dict[str, Any], raters: int) -> None:
    rows = (
        [
            f"{fault['detector']}{', of the automated scorer' * fault['automated']}",
            f"{fault['points']:g}",
            fault["planted"],
            f"{fault['caught']:.0%}",
            "past the end of the window" if fault["median_delay"] is None else f"{fault['median_delay']:.0f}",
            f"{fault['mean_cost']:.0f}",
        ]
        for fault in outcome["faults"]
    )
    print_table(
        f"Second reads of {outcome['share']:.1%} of responses, chosen {CHOSEN_BY[outcome['chosen_by']]}",
        ["fault", "points", "planted", "caught", "median delay, in responses", "mean cost, in first reads"],
        rows,
    )
    alarms = outcome["false_alarms"]
    click.echo(
        f"Of the raters' own faults, {outcome['caught']:.0%} were caught, at a mean cost of "
        f"{outcome['mean_cost']:.0f} first reads.\n"
        f"False alarms: {alarms['accused']} among {alarms['sound_raters_simulated']} simulated sound raters "
        f"({alarms['rate']:.1%}; 95% sure it is under {alarms['rate_upper']:.1%}).\n"
        f"Among {raters:,} sound raters that is {alarms['expected']:.1f} in a window, "
        f"and the budget allows {alarms['budgeted']:.1f}.\n"
    )


def _print_share_needed(needed: dict[str, Any]) -> None:
    rows = (
        [CHOSEN_BY[each["chosen_by"]], f"{each['share']:.1%}", f"{each['caught']:.0%}", f"{each['mean_cost']:.0f}"]
        for each in needed["tried"]
    )
    print_table("Shares tried", ["second reads chosen", "share", "caught", "mean cost, in first reads"], rows)
    click.echo(f"To hold the mean cost of a fault to {needed['target_cost']:g} first reads:")
    for way, tried in ("undirected", needed["tried"][0]), ("directed", needed["tried"][-1]):
        answer = f"a share of {needed[way]:.0%} is enough" if needed[way] else "no share is enough"
        click.echo(f"  with second reads chosen {CHOSEN_BY[tried['chosen_by']]}, {answer}.")


COMMANDS: list[click.Command] = [plan]
