"""Commands that fit models to a file."""

import gc
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from monitor.cli.common import EXISTING_FILE, format_option, optional_config, print_json, print_warnings, progress
from monitor.cli.reading import Reading, reading_options

if TYPE_CHECKING:
    from monitor.analysis import Ratings

RATER_EFFECTS = ("severity", "centrality", "drf_severity", "drf_centrality")


def _blocks(context: click.Context, option: click.Parameter, text: str | None) -> list[list[str]] | None:
    return None if text is None else [[point.strip() for point in block.split(",")] for block in text.split("/")]


def _pair(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [number.strip() for number in text.split(",")]


def _named_values(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("write each as NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)}


def _reference(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> str | dict[str, str] | None:
    if len(texts) == 1 and not re.match(r"\w+=", texts[0]):
        return texts[0]
    return _named_values(context, option, texts) or None


def _fixed(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any] | None:
    fixed: dict[str, Any] = {}
    for text in texts:
        if "=" in text:
            rater, _, values = text.rpartition(":")
            fixed[rater] = fixed.get(rater, {}) | _named_values(context, option, tuple(values.split(",")))
        else:
            fixed[text] = dict.fromkeys(RATER_EFFECTS, 0.0)
    return fixed or None


def _flag(name: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(name, is_flag=True, default=None, help=help)


MODEL_OPTIONS = [
    click.option("--seed", type=int, help="The same seed gives the same result.  [default: 0]"),
    click.option("--draws", type=int, help="Draws in all.  [default: 2,000 or more, until the checks pass]"),
    click.option("--attribute", "attributes", multiple=True, metavar="NAME", help="Repeatable.  [default: them all]"),
    click.option(
        "--reference",
        multiple=True,
        callback=_reference,
        metavar="[ATTRIBUTE=]GROUP",
        help="The reference group. Repeatable with attributes.  [default: the first in sort order]",
    ),
    click.option(
        "--flag-rule",
        type=click.Choice(["robust", "interval"]),
        help="Flag 5% of fair raters, or each 95% interval that excludes zero, as the paper does.  [default: robust]",
    ),
    _flag("--ignore-groups", "Fit as if there were no group columns."),
    click.option("--merge-rare", type=float, metavar="SHARE", help="Merge categories rarer than this, such as 0.01."),
    _flag("--checks", "Add the predictive p-value, infit and outfit, category use and agreement."),
    click.option("--anchor", metavar="sum|median|RATER", help="Facets: the origin of rater effects.  [default: sum]"),
    click.option(
        "--fix",
        "fixed",
        multiple=True,
        callback=_fixed,
        metavar="RATER[:NAME=VALUE,...]",
        help="Facets: fix a rater's effects at known values, or all of them at 0. Repeatable.",
    ),
    click.option("--steps", type=click.Choice(["per-domain", "shared"]), help="Facets.  [default: per-domain]"),
    click.option("--prior-variance", type=float, help="Facets: of the normal priors.  [default: 4]"),
    click.option("--precision-prior", callback=_pair, metavar="SHAPE,RATE", help="Facets.  [default: 0.25,0.25]"),
    click.option("--classes", type=int, help="Signal detection: latent classes.  [default: one for each category]"),
    _flag("--with-expert", "lcsdt: treat the expert as one more rater."),
    click.option("--within", type=int, help="criterion-lcsdt: categories from the expert's score.  [default: 1]"),
    click.option("--blocks", callback=_blocks, metavar="1,2/3,4", help="criterion-lcsdt: blocks of scores instead."),
    click.option("--bayes-constant", type=float, help="Signal detection: weight of the pseudo-data.  [default: 1]"),
    click.option("--prior-sd", type=float, help="Signal detection: of the wide normal prior.  [default: 10]"),
    click.option(
        "--option",
        "plugin_options",
        multiple=True,
        callback=_named_values,
        metavar="NAME=VALUE",
        help="An option of a third party's model. Repeatable.",
    ),
]


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(MODEL_OPTIONS):
        command = option(command)
    return command


def _import_analysis() -> None:
    """Importing JAX makes many objects that are never freed. Collecting them would slow a small fit by a tenth."""
    gc.disable()
    import_module("monitor.analysis")
    gc.freeze()
    gc.enable()


def _load(file: Path, config: Path | None, reading: Reading) -> "Ratings":
    from monitor.analysis.pools import load_with
    from monitor.loading.settings import load_settings

    settings, plugins = load_settings(config)
    return load_with(file, reading(settings), plugins)


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option(
    "--model",
    help="rfm, rater-steps, centrality, ddrfm, accuracy, lcsdt, criterion-lcsdt, or a plugin's. "
    "[default: ddrfm with groups, centrality without]",
)
@format_option
@optional_config
@_flag("--responses", "Add each response's ability and fair score, or its class probabilities.")
@_flag("--curves", "Add each rater's expected-score curves.")
@click.option("--save-draws", type=click.Path(dir_okay=False, path_type=Path), help="Write a NetCDF file for ArviZ.")
@model_options
@reading_options
def fit(
    file: Path,
    model: str | None,
    output: str,
    config: Path | None,
    save_draws: Path | None,
    reading: Reading,
    **options: Any,
) -> None:
    """Fit a model to a file of ratings."""
    _import_analysis()
    from monitor import analysis
    from monitor.analysis.export import check_destination, save
    from monitor.cli.analysis_tables import print_fit

    if save_draws:
        check_destination(save_draws, file)
    with progress("Fitting") as advance:
        result = analysis.fit(_load(file, config, reading), model, progress=advance, **options)
    if output == "json":
        print_json(result.to_dict())
    else:
        print_fit(result)
        print_warnings(result.warnings)
    if save_draws:
        save(result.to_arviz(), save_draws)


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.argument("first", default="rfm")
@click.argument("second", required=False)
@format_option
@optional_config
@model_options
@reading_options
def compare(
    file: Path, first: str, second: str | None, output: str, config: Path | None, reading: Reading, **options: Any
) -> None:
    """Fit two models to a file of ratings, and compare them.

    The default is rfm against ddrfm, or against centrality without groups. Compare lcsdt with criterion-lcsdt to find
    raters who agree with their peers but not with the expert.
    """
    _import_analysis()
    from monitor import analysis
    from monitor.cli.analysis_tables import print_comparison

    with progress("Fitting") as advance:
        ratings = _load(file, config, reading)
        grouped = not options["ignore_groups"] and any(reads.has_groups for reads in ratings.pools)
        second = second or ("ddrfm" if grouped else "centrality")
        result = analysis.compare(ratings, first, second, progress=advance, **options)
    if output == "json":
        print_json(result.to_dict())
    else:
        print_comparison(result)
        print_warnings(result.warnings)


COMMANDS: list[click.Command] = [fit, compare]
