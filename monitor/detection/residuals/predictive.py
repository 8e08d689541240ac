"""Each read's residuals under its predictive distribution. A single read is one whose distribution is wide.

With the prior N(m, V) on a response's quality, and other reads that suggest o with precision P, a sound rater's score y
has mean and variance

    ŷ = (m / V + oP) v,    s² = v + σ²,    where v = 1 / (1 / V + P).

That rests on the prior, and so on even dealing. The *gap* does not. For a later read it is y − ŷ. For a first read it
is what that read suggests of the quality, less o:

    gap = m' + ρ (y − m') − o,    ρ = V / (V + σ²),

where m' adds to m the level of the rater's own latest responses. A first score that was extreme by chance is drawn in
by as much as a second one will fall short of it. So the gap has mean zero even if the first score set off the second.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Residuals:
    """Some reads beside what is known of their responses without them. Scores are about the pool's mean."""

    scores: Floats
    """Reads × domains, less the rater's level."""
    prior: Floats
    prior_variance: Floats
    own_run: Floats
    """For a first read, how much better than expected the rater's latest responses have seemed to them."""
    is_first: Bools
    others: Floats
    precision: Floats
    """The quality that the other reads suggest, and its precision; 0 if there are none."""
    other_scores: Floats
    """Reads × domains: their scores, allowing for their raters."""
    partner_read: Ints
    """The weightiest of them, or -1."""
    partner_share: Floats
    error: Floats
    """The variance σ² of the rater's score."""

    @cached_property
    def _mean(self) -> Floats:
        return mean_over_domains(self.scores)

    @cached_property
    def is_scored(self) -> Bools:
        return ~np.isnan(self._mean)

    @cached_property
    def mean(self) -> Floats:
        return np.where(self.is_scored, self._mean, 0)

    @cached_property
    def is_compared(self) -> Bools:
        return self.is_scored & (self.precision > 0)

    @cached_property
    def quality_variance(self) -> Floats:
        return 1 / (1 / self.prior_variance + self.precision)

    @cached_property
    def expected(self) -> Floats:
        return (self.prior / self.prior_variance + self.others * self.precision) * self.quality_variance

    @cached_property
    def weight(self) -> Floats:
        """The precision of the score. A lone read that was not drawn from the queue says nothing."""
        return np.asarray((self.is_compared | (self.is_first & self.is_scored)) / (self.quality_variance + self.error))

    @cached_property
    def quality(self) -> Floats:
        """The response's, given this read too."""
        return self.expected + self.quality_variance * self.weight * (self.mean - self.expected)

    @cached_property
    def reliability(self) -> Floats:
        return self.prior_variance / (self.prior_variance + self.error)

    @cached_property
    def first_impression(self) -> Floats:
        """The quality that a first read suggests by itself."""
        centre = self.prior + self.own_run
        return centre + self.reliability * (self.mean - centre)

    @cached_property
    def gap(self) -> Floats:
        return (
            np.where(self.is_first, self.first_impression - self.others, self.mean - self.expected) * self.is_compared
        )

    @cached_property
    def gap_weight(self) -> Floats:
        as_first = self.precision / (self.reliability * self.error * self.precision + 1)
        return np.asarray(np.where(self.is_first, as_first, self.weight) * self.is_compared)

    @cached_property
    def domain_gaps(self) -> Floats:
        """Reads × domains; NaN where either side has no score."""
        return self.scores - self.other_scores + (self.gap - self.mean + self.others)[:, None]

    def centrality(self, slope: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """Return the score statistic for a slope flatter than b, and its information, where y ~ N(bŷ, b²v + σ²)."""
        weight = (self.weight > 0) / (slope**2 * self.quality_variance + self.error)
        residual, share = self.mean - slope * self.expected, slope * self.quality_variance * weight
        score = -residual * self.expected * weight - (residual**2 * weight - 1) * share
        return score, self.expected**2 * weight + 2 * share**2

    def compared_centrality(self) -> tuple[Floats, Floats]:
        """The same from the gaps alone."""
        as_later = np.array(self.centrality()) * self.is_compared
        as_first = np.array([-self.gap, self.first_impression]) * self.first_impression * self.gap_weight
        score, information = np.where(self.is_first, as_first, as_later)
        return score, information


def mean_over_domains(scores: Floats) -> Floats:
    """Return each read's mean over the domains that it has, or NaN."""
    ones, scored = np.ones(scores.shape[1]), ~np.isnan(scores)
    count = scored @ ones
    return np.asarray(np.where(scored, scores, 0) @ ones / np.where(count > 0, count, np.nan))


def unevenness(scores: Floats) -> Floats:
    """Return the variance of each read's scores over its domains; NaN unless it has every one, and they are several."""
    domains = scores.shape[1]
    centred = scores - scores @ np.full((domains, 1), 1 / domains)
    return np.asarray(centred**2 @ np.full(domains, 1 / (domains - 1) if domains > 1 else np.nan))
