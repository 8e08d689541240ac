"""What a detector is given about one rater, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pydantic

from monitor._util.arrays import Floats, Ints
from monitor.detection.evidence.findings import Finding, Tester
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.signals import Disagreement, Signal
from monitor.records.results import Interval, Level
from monitor.settings.detection import DetectionSettings


@pydantic.dataclasses.dataclass(frozen=True)
class Alert:
    """A detector's conclusion. With a finding, that sets its level, size, onset, examples and rescore list."""

    message: str
    advice: str = ""
    finding: pydantic.InstanceOf[Finding] | None = None
    level: Level = "watch"
    """Used only without a finding. An `act` raised that way is outside the false-alarm budget."""
    domains: tuple[str, ...] = ()
    subject: str = ""
    """Tells apart the alerts that one detector raises about a pool."""
    about_fairness: bool = False
    good_news: bool = False


@dataclass(frozen=True)
class CriterionGaps:
    """How much lower mean d is with the expert's restriction than without it."""

    own: float
    error: float
    """The posterior SD of this rater's mean d."""
    checked: int
    """How many of their responses the expert scored."""
    pool: Floats
    """The other raters' gaps."""


class RaterModels(Protocol):
    """The fitted models, for one pool."""

    def draws(self, rater: int) -> Mapping[str, Floats]: ...
    def previous_draws(self, rater: int) -> Mapping[str, Floats] | None: ...
    def discrimination(self, rater: int, reads: Ints) -> Floats: ...
    def criterion_gaps(self, rater: int) -> CriterionGaps | None: ...
    def groups(self) -> tuple[str, ...]: ...


class Evidence(Tester):
    """One rater's reads, residuals and fit, with the sequential tests bound to the detector's share of the budget."""

    def __init__(
        self,
        rater: int,
        reads: RaterReads,
        models: RaterModels,
        detection: DetectionSettings,
        budget: float,
        leftover: float = 0.0,
    ) -> None:
        super().__init__(reads, detection, budget, leftover)
        self.reads, self._rater, self._models = reads, rater, models
        self.pool, self.rater_id = reads.ledger.pool, reads.ledger.raters.labels[rater]

    @property
    def severity(self) -> Signal:
        """What each read says of how much lower this rater scores than the standard."""
        return self.reads.severity

    @property
    def centrality(self) -> Signal:
        """What each read says of how much nearer the middle this rater scores than the standard."""
        return self.reads.centrality

    @property
    def disagreement(self) -> Disagreement:
        return self.reads.disagreement

    @property
    def draws(self) -> Mapping[str, Floats]:
        """The latest refit's posterior draws, by parameter, with the draws on the first axis."""
        return self._models.draws(self._rater)

    @property
    def previous_draws(self) -> Mapping[str, Floats] | None:
        """Those of the refit before, if there has been one since the service started."""
        return self._models.previous_draws(self._rater)

    @property
    def model_groups(self) -> tuple[str, ...]:
        """The reference group, then those that the DRF draws are for."""
        return self._models.groups()

    @property
    def criterion_gaps(self) -> CriterionGaps | None:
        return self._models.criterion_gaps(self._rater)

    def other_groups(self, group: str | None) -> str:
        """Name those that a group is compared with: "group A", or "other groups"."""
        others = set(self.reads.groups[self.reads.compared]) - {group, ""}
        return f"group {others.pop()}" if len(others) == 1 else "other groups"

    def discrimination_around(self, finding: Finding, domains: tuple[str, ...]) -> tuple[Interval, Interval]:
        """Return the criterion model's d, averaged over `domains`, before and after a finding's onset."""
        chosen = np.isin(self.reads.domains, domains)
        before, after = (
            posterior_interval(self._models.discrimination(self._rater, self.reads.timeline.reads[side])[:, chosen])
            for side in (~finding.affected, finding.affected)
        )
        return before, after

    def domains_affected(self, finding: Finding) -> tuple[str, ...]:
        """Return the domains in which disagreement clearly moved with a finding; all, if none stands out."""
        affected, baseline = self.reads.split(finding.pattern)
        domains = self.reads.domains
        effects = (self.disagreement.part(index).contrast(affected, baseline) for index in range(len(domains)))
        sign = np.sign(finding.size.mean)
        moved = [sign * effect.estimate > 1.64 * effect.error for effect in effects]
        return tuple(domain for domain, clearly in zip(domains, moved, strict=True) if clearly) or domains


def posterior_interval(draws: Floats) -> Interval:
    """Summarise draws, averaged over any further axis."""
    draws = draws.reshape(len(draws), -1).mean(axis=1)
    lower, upper = np.quantile(draws, [0.025, 0.975])
    return Interval(mean=draws.mean(), lower=lower, upper=upper)
