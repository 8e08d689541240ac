"""Fits and comparisons as tables."""

from collections.abc import Sequence
from typing import Any

import click

from monitor.analysis import Comparison, Fit
from monitor.cli.common import print_table

KEYS = "pool", "rater_id", "domain", "attribute", "group"
HEADINGS = {
    "rater_id": "rater",
    "latent_class": "class",
    "lower": "2.5%",
    "upper": "97.5%",
    "standard_error": "SE",
    "standardised_mean_difference": "SMD",
    "response_id": "response",
    "sd": "SD",
    "robust_sd": "robust SD",
    "p_value": "p",
    "ess": "ESS",
    "min_tail_ess": "least tail ESS",
    "min_ess": "least ESS",
    "max_rhat": "most R-hat",
    "geweke_share": "|Geweke z| > 1.96",
    **{name: name.upper() for name in ("aic", "bic", "dic")},
}
TITLES = {
    "severity": "Severity, in logits (higher gives lower scores)",
    "centrality": "Centrality (higher crowds the middle categories)",
    "drf_severity": "DRF in severity (positive is harsher to this group than to the reference)",
    "drf_centrality": "DRF in centrality (positive is more central for this group than for the reference)",
    "discrimination": "Discrimination, d (higher tells the classes apart better)",
}
POSTERIOR = (
    "mean",
    "sd",
    "lower",
    "upper",
    "mode",
    "standard_error",
    "optimum",
    "ess",
    "robust_sd",
    "p_value",
    "flagged",
)
CRITERIA = "log_likelihood", "parameters", "aic", "bic", "dic", "effective_parameters"
CONVERGENCE = "converged", "draws", "min_ess", "min_tail_ess", "max_rhat", "divergences", "geweke_share"


def print_fit(fit: Fit) -> None:
    for parameter in dict.fromkeys(estimate.parameter for estimate in fit.estimates):
        title = TITLES.get(parameter, parameter.replace("_", " ").capitalize())
        _print_rows(title, fit.select(parameter), *KEYS, "step", "latent_class", *POSTERIOR)
    _print_rows("Infit and outfit", fit.mean_squares, *KEYS, "scores", "infit", "outfit")
    _print_rows("Category use", fit.category_use, *KEYS, "points", "counts")
    statistics = "against", "scores", "exact", "adjacent", "kappa", "standardised_mean_difference"
    _print_rows("Agreement", fit.agreement, *KEYS, *statistics)
    scores = "ability", "ability_sd", "observed_score", "fair_score", "class_probabilities"
    _print_rows("Responses", fit.responses, "response_id", *KEYS, *scores)
    _print_curves(fit)
    parts = [vars(part) | vars(part.diagnostics) for part in fit.parts]
    _print_rows("Model fit", parts, "model", *KEYS, "reference_group", *CRITERIA, "predictive_p_value")
    _print_rows("Sampling", parts, *KEYS, *CONVERGENCE)


def print_comparison(comparison: Comparison) -> None:
    first, second = comparison.first.model, comparison.second.model
    criteria = [{"model": model} | vars(diagnostics) for model, diagnostics in comparison.criteria]
    _print_rows(
        "Information criteria, with abilities or classes summed out (lower is better)", criteria, "model", *CRITERIA
    )
    for criterion, model in comparison.preferred.items():
        click.echo(f"{criterion.upper()} prefers {model}.")
    moves = "responses", "mean", "mean_absolute", "largest_rise", "largest_fall"
    _print_rows(f"Places that responses move in rank, from {first} to {second}", comparison.rank_changes, *KEYS, *moves)
    values = "first", "first_sd", "first_rank", "second", "second_sd", "second_rank", "z", "flagged"
    _print_rows(
        f"Discrimination under {first} (first) and {second} (second)", comparison.discrimination, *KEYS, *values
    )
    _print_curves(comparison)


def _print_curves(result: Fit | Comparison) -> None:
    """Show each curve at the mean ability, and at two SDs either side."""
    rows = [
        vars(curve)
        | {
            name: curve.scores[len(curve.scores) * quarter // 4]
            for quarter, name in enumerate(("low", "middle", "high"), 1)
        }
        for curve in result.curves
    ]
    title = "Expected score by ability, and area from the reference group's curve"
    _print_rows(title, rows, *KEYS, "low", "middle", "high", "area")


def _print_rows(title: str, rows: Sequence[Any], *columns: str) -> None:
    """Print those of the columns in which some row has a value."""
    records = [row if isinstance(row, dict) else vars(row) for row in rows]
    shown = [column for column in columns if any(record.get(column) is not None for record in records)]
    if shown:
        headings = [HEADINGS.get(column, column.replace("_", " ")) for column in shown]
        print_table(title, headings, ([_cell(column, record[column]) for column in shown] for record in records))


def _cell(column: str, value: Any) -> object:
    if isinstance(value, bool):
        return "yes" if value else "" if column == "flagged" else "no"
    if isinstance(value, tuple):
        return " ".join(f"{round(number, 2):g}" for number in value)
    if column in ("p_value", "max_rhat") and value is not None:
        return f"{value:.3f}"
    if column.endswith("_rank"):
        return f"{value:g}"
    return round(value) if column.endswith("ess") else value
