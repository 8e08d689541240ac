"""The built-in models' options. The defaults are the papers' own."""

from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, NonNegativeInt, model_validator

from monitor.api import Section

RaterEffect = Literal["severity", "centrality", "drf_severity", "drf_centrality"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class FacetsPriors(Section):
    prior_variance: Positive = 4.0
    """Of the normal prior on difficulties, steps, rater effects and the focal groups' mean abilities."""
    precision_prior: tuple[Positive, Positive] = (0.25, 0.25)
    """The shape and rate of the gamma prior on the precision of each group's abilities."""


class FacetsOptions(FacetsPriors):
    anchor: str = "sum"
    """`sum`: rater effects sum to zero. `median`: the median rater's are zero. A rater's id: their DRF is
    zero or, in a model without DRF, their severity and centrality are."""
    fixed: dict[str, dict[RaterEffect, FiniteFloat]] = Field(default_factory=dict)
    """Known values, by rater. An effect that is fixed for someone no longer sums to zero."""
    steps: Literal["per-domain", "shared"] = "per-domain"

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.anchor == "median" and self.fixed:
            raise ValueError("fixed raters set the origin, so the median rater cannot be the anchor as well")
        return self


class SignalOptions(Section):
    classes: Annotated[int, Field(ge=2, le=101)] | None = None
    """By default, one for each score category."""
    bayes_constant: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0
    """The weight of the pseudo-data prior on each rater's scores."""
    prior_sd: Positive = 10.0
    """Of the wide normal prior on discriminations and thresholds, which keeps them finite where pseudo-data cannot."""


class LcsdtOptions(SignalOptions):
    with_expert: bool = False


class CriterionOptions(SignalOptions):
    within: NonNegativeInt | None = None
    blocks: tuple[tuple[FiniteFloat, ...], ...] | None = None
    cut_score: FiniteFloat | None = None
    """With neither `within` nor `blocks`, makes failing and passing the two blocks."""

    @model_validator(mode="after")
    def _one_restriction(self) -> Self:
        if self.blocks is None:
            return self
        if self.within is not None:
            raise ValueError("give either within or blocks, not both")
        points = [point for block in self.blocks for point in block]
        if len(self.blocks) < 2 or len(set(points)) < len(points):
            raise ValueError("give two or more blocks, with no score in more than one")
        return self
