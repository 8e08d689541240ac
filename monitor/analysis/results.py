"""What `fit` returns. A key that does not apply is None."""

from dataclasses import dataclass, field
from typing import Any, Literal

from monitor.inference.target import Quantity, ResponseResult, ScoreCurve
from monitor.storage.agreement import Agreement


@dataclass(frozen=True, kw_only=True)
class ParameterEstimate:
    """One parameter's posterior. `lower` and `upper` bound its central 95% interval."""

    parameter: str
    pool: str | None
    rater_id: str | None = None
    domain: str | None = None
    attribute: str | None = None
    group: str | None = None
    step: int | None = None
    latent_class: int | None = None
    mean: float
    sd: float
    lower: float
    upper: float
    ess: float
    """The bulk effective sample size. For a fixed value, the number of draws."""
    tail_ess: float
    """The effective sample size for the 5% and 95% quantiles."""
    rhat: float | None
    geweke_z: float | None
    mode: float | None = None
    standard_error: float | None = None
    """From the curvature at the mode."""
    flagged: bool | None = None
    """Whether a DRF effect differs from zero, by the rule that was asked for."""
    robust_sd: float | None = None
    """The SD widened to allow for dependence among a response's scores."""
    p_value: float | None = None
    """Of this effect alone, from `robust_sd`."""
    optimum: float | None = None


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    """How far the draws can be trusted, and how well the model fits. Abilities or classes are summed out throughout."""

    converged: bool
    draws: int
    min_ess: float
    min_tail_ess: float
    max_rhat: float
    divergences: int
    geweke_share: float
    """The share of Geweke z values beyond ±1.96; about 0.05 is expected."""
    log_likelihood: float
    """At the posterior mode."""
    parameters: int
    aic: float
    bic: float
    dic: float
    effective_parameters: float
    dic_likelihood: Literal["marginal"] = "marginal"


@dataclass(frozen=True, kw_only=True)
class Part:
    """One independent fit: a pool, or one domain of it under a signal detection model."""

    model: str
    pool: str | None
    domain: str | None
    reference_group: str | None
    """With several attributes, that of each, joined by commas."""
    responses: int
    outcomes: str
    """What the likelihood is of. Information criteria can be compared only where this is the same."""
    gradients_per_draw: int
    diagnostics: Diagnostics
    predictive_p_value: float | None = None


@dataclass(frozen=True, kw_only=True)
class MeanSquares:
    """Infit and outfit, of a rater or of a domain."""

    pool: str | None
    rater_id: str | None
    domain: str | None
    scores: int
    infit: float
    outfit: float


@dataclass(frozen=True, kw_only=True)
class CategoryUse:
    pool: str | None
    rater_id: str
    domain: str | None
    points: tuple[float, ...]
    counts: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Fit:
    model: str
    estimates: list[ParameterEstimate]
    diagnostics: Diagnostics
    """Over all the parts: the worst of each check, and the sum of each likelihood and criterion."""
    parts: list[Part]
    warnings: list[str]
    mean_squares: list[MeanSquares]
    category_use: list[CategoryUse]
    agreement: list[Agreement]
    responses: list[ResponseResult]
    curves: list[ScoreCurve]
    quantities: list[tuple[Part, list[Quantity]]] = field(repr=False, compare=False)

    def select(self, parameter: str, **keys: str | int | None) -> list[ParameterEstimate]:
        """Return one parameter's estimates, such as `select("drf_severity", group="B")`."""
        return [
            estimate
            for estimate in self.estimates
            if estimate.parameter == parameter and all(getattr(estimate, key) == value for key, value in keys.items())
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return what `fit --format json` prints, as dataclasses."""
        return {name: value for name, value in vars(self).items() if name != "quantities"}

    def to_arviz(self) -> Any:
        """Return the draws as `InferenceData`, or a `DataTree` under ArviZ 1. Needs the `arviz` extra."""
        from monitor.analysis.export import inference_data

        return inference_data(self.quantities)
