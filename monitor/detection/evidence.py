"""What a detector is given, and what it returns."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pydantic

from monitor._util.arrays import Floats
from monitor.detection.residuals.reads import About, RaterReads
from monitor.detection.sequential.findings import Finding
from monitor.detection.sequential.series import Disagreement, Signal
from monitor.detection.sequential.tester import Terms, Tester
from monitor.ratings.needs import Need
from monitor.records.results import Z_95, Interval, Level, posterior_interval
from monitor.records.wording import Wording

if TYPE_CHECKING:
    from monitor.live_fit.pool import LiveFit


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
    wrong_key: bool = False
    """`subject` is a check paper whose key is in doubt. Nobody is judged by that key while the alert stands."""


@dataclass(frozen=True)
class Detector:
    """A function of evidence and its settings, with what it declares about itself. A bare function judges people."""

    function: Callable[["Evidence", Any], Any]
    finds: str = ""
    """What it looks for, as a noun phrase that a note or a scorecard can list: "a drift in severity"."""
    needs: Collection[Need] = ()
    """It is not run on pools that lack one of these, and their notes say so."""
    about: About = "person"
    patience: float = 0
    """While nothing points to a fault, it need not run for so many compared reads. A move in the subject's severity,
    centrality, disagreement or pace brings it forward."""
    wording: Wording = field(default_factory=Wording)

    def __post_init__(self) -> None:
        if not isinstance(self.wording, Wording):
            raise TypeError("a detector's wording is a Wording")


@dataclass(frozen=True)
class PoolDetector(Detector):
    """Judges a pool's reads against the expert's scores, and yields any number of alerts."""

    about: About = "pool"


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


class NoDraws(Exception):
    """The rater has no refit that can be trusted, so a detector that asks for its draws has nothing to say yet."""


class Evidence(Tester):
    """A subject's reads and fits, with the sequential tests bound to the detector's share of the budget."""

    def __init__(
        self,
        name: str,
        reads: RaterReads,
        fits: Mapping[str, "LiveFit"],
        peers: Callable[[], RaterReads | None],
        terms: Terms,
    ) -> None:
        super().__init__(reads, terms)
        self.reads, self._fits, self._peers = reads, fits, peers
        self.name = self.rater_id = name
        """The rater's id, or the name of the team or the pool."""
        self.pools = tuple(each.pool.name for each in reads.pool_scores)
        self.pool = reads.pool
        """Sizes are in its points, and draws are from its fit. It is the busiest, or was when an alert began."""
        self.unit = reads.pool_scores[0].model.unit
        """One step of its scale or, on a long scale, a fifth of the range."""
        self.has_used_draws = False

    @property
    def severity(self) -> Signal:
        """What each read says of how much lower its rater scores than the standard."""
        return self.reads.severity

    @property
    def centrality(self) -> Signal:
        """What each read says of how much nearer the middle its rater scores than the standard."""
        return self.reads.centrality

    @property
    def disagreement(self) -> Disagreement:
        return self.reads.disagreement

    @cached_property
    def peers(self) -> RaterReads | None:
        """A sample of other people's compared reads in the same pools."""
        return self._peers()

    @property
    def draws(self) -> Mapping[str, Floats]:
        """The latest refit's posterior draws, by parameter, with the draws on the first axis."""
        (fit, rater), self.has_used_draws = self._fit(self.pool), True
        if (draws := fit.draws(rater)) is None:
            raise NoDraws
        return draws

    @property
    def previous_draws(self) -> Mapping[str, Floats] | None:
        """Those of the refit before, if there has been one since the service started."""
        fit, rater = self._fit(self.pool)
        return fit.previous_draws.get(rater)

    @property
    def model_groups(self) -> tuple[str, ...]:
        """The reference group of the first attribute, then those that the DRF draws are for."""
        model = self._fits[self.pool].model
        return model.groups if model else ()

    @property
    def criterion_gaps(self) -> CriterionGaps | None:
        fit, rater = self._fit(self.pool)
        state = fit.states[rater]
        if state.criterion_gap is None or state.discrimination is None or state.problem:
            return None
        others = np.array([each.criterion_gap for each in fit.states if each is not state], float)
        error = (state.discrimination.upper - state.discrimination.lower) / (2 * Z_95)
        return CriterionGaps(state.criterion_gap, error, state.checked, others[~np.isnan(others)])

    def other_groups(self, finding: Finding) -> str:
        """Name those that a finding's group is compared with: "group A", or "other groups"."""
        others = [
            group for (of, group), members in self.sets.groups.items() if of == finding.attribute and members.any()
        ]
        return f"group {others[others[0] == finding.group]}" if len(others) == 2 else "other groups"

    def discrimination_around(self, finding: Finding, domains: tuple[str, ...]) -> tuple[Interval, Interval] | None:
        """Return the criterion model's mean d over `domains` before and after the onset, for an alert to be sent."""
        table = self.reads.table
        number = int(np.bincount(table.pool[finding.affected & table.is_compared], minlength=1).argmax())
        fit, rater = self._fit(self.pools[number])
        if (
            not self._terms.is_for_report
            or fit.model is None
            or not (chosen := np.isin(fit.model.domains, domains)).any()
        ):
            return None
        before, after = (
            fit.discrimination(rater, table.read[side & (table.pool == number)])
            for side in (~finding.affected, finding.affected)
        )
        if before is None or after is None:
            return None
        return posterior_interval(before[:, chosen]), posterior_interval(after[:, chosen])

    def domains_affected(self, finding: Finding) -> tuple[str, ...]:
        """Return the domains in which disagreement clearly moved with a finding; all, if none stands out."""
        domains, sign = self.reads.domains, np.sign(finding.size.mean)
        moves = (self.disagreement.part(n).contrast(finding.affected, finding.baseline) for n in range(len(domains)))
        return (
            tuple(
                domain for domain, move in zip(domains, moves, strict=True) if sign * move.estimate > 1.64 * move.error
            )
            or domains
        )

    def anew(self, *, is_for_report: bool = False) -> "Evidence":
        """Return the same evidence, with its one test still to be run."""
        return Evidence(
            self.name, self.reads, self._fits, self._peers, replace(self._terms, is_for_report=is_for_report)
        )

    def _fit(self, pool: str) -> tuple["LiveFit", int]:
        if self.reads.about != "person":
            raise TypeError("only a person has a refit")
        return self._fits[pool], self._fits[pool].pool.ledger.raters.numbers[self.name]
