"""Runs one sequential test on a detector's share of the false-alarm budget."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from math import log
from typing import Literal, NamedTuple, Protocol

import numpy as np

from monitor._util.arrays import Bools, Floats, Times
from monitor.detection.sequential import bayes_factors
from monitor.detection.sequential.bayes_factors import LEAST_READS, LEAST_RIVAL_READS
from monitor.detection.sequential.findings import Finding, describe_onset, interval_of
from monitor.detection.sequential.patterns import Faults, Pattern, ReadSets, median_onset
from monitor.detection.sequential.series import Events, Series, Signal, has_enough
from monitor.ratings.timeline import BEGINNING, Moment
from monitor.settings.detection import PoolDetectionSettings

WATCH_SHORTFALL = log(10)
"""A `watch` needs a tenth of the evidence that an `act` does."""
CONFIRMED = log(20)
"""What single reads point to must have these odds from the compared reads alone, or it may be how they were dealt."""
APART = log(5)
"""A gap that began at some read must have these odds against a change for everyone."""
GRADUAL = 0.1
"""The prior share of changes that build up steadily from the first read."""
KNOWN_BONUS = log(50)
"""A fault that has been reported keeps its group and pools until others fit much better."""
UNCONFIRMED = "Second reads have not yet confirmed it, so it may lie in the responses that were dealt."


class Testable(Protocol):
    @property
    def sets(self) -> ReadSets: ...
    @property
    def rated_at(self) -> Times: ...
    @property
    def compared(self) -> Bools: ...
    @property
    def is_dealt_evenly(self) -> bool: ...


@dataclass(frozen=True)
class Terms:
    """On what terms a detector runs."""

    detection: PoolDetectionSettings
    budget: float
    leftover: float = 0.0
    """The size that another fault, already taken out of the reads, may have left behind."""
    known: Collection[Pattern] = ()
    """The scopes of the detector's active alerts."""
    signs: Collection[Moment] = ()
    """When the subject changed in some way that is not in their scores, such as their pace."""
    is_for_report: bool = False
    """The alert will be recorded, so its size is worth sampling."""


class Scan(NamedTuple):
    """The weight of evidence, and the fault that contributes most of it."""

    log_evidence: float = -np.inf
    pattern: Pattern | None = None
    onset: int = 0
    domain: int | None = None


class Tester:
    """Lets a detector run one sequential test. Each returns None until there is at least enough to watch."""

    def __init__(self, reads: Testable, terms: Terms) -> None:
        self.detection, self.sets = terms.detection, reads.sets
        self._reads, self._terms = reads, terms
        self.tested: Series | None = None
        self.scan = Scan()

    def find_change(self, series: Series, direction: Literal[-1, 0, 1] = 0) -> Finding | None:
        """Look for a lasting shift that began at some read: upward (1), downward (-1) or either."""
        series, faults = self._begin(series), self.sets.changes
        if series.explains_scores and self._terms.signs:
            signs = [int(self.sets.timeline.since(each).argmax()) for each in self._terms.signs]
            faults = [each.favouring(signs) for each in faults]
        finding = self._find(series if self._reads.is_dealt_evenly else series.on_compared(), faults, direction)
        return finding if finding and finding.size.mean * direction >= 0 else None

    def find_gap(self, signal: Signal, among: Mapping[str, Bools] | None = None) -> Finding | None:
        """Look for one group of writers, or one of the named sets of reads, that the signal sets apart."""
        if among is not None:
            self.sets = replace(self.sets, groups={(None, name): members for name, members in among.items()})
        self._begin(signal)
        if self._reads.is_dealt_evenly or signal.compared is None:
            return self._find(signal, self.sets.gaps)
        # Batches differ in their level. Within them, single reads can still show a gap that has always been there.
        families = [self.sets.gaps, self.sets.gaps_from_the_start if among is None else []]
        results = []
        for series, faults in zip((signal.on_compared(), signal.about_running_mean()), families, strict=True):
            halved = [each._replace(log_prior=each.log_prior - log(2) * all(families)) for each in faults]
            results.append((self._find(series, halved), self.scan, self.tested))
        finding, self.scan, self.tested = max(
            results, key=lambda each: (each[0] is not None and each[0].level == "act", each[1].log_evidence)
        )
        return finding

    def find_excess(self, events: Events) -> Finding | None:
        """Look for more of some rare event than a sound rater has, from the start or from some read on."""
        return self._find(self._begin(events), self.sets.excesses)

    def find_offset(self, series: Series, floor: float | None = None, sides: Literal[1, 2] = 2) -> Finding | None:
        """Look for a mean beyond `floor`, by default the standing one: in either direction, or only above."""
        self.tested = series = self._begin(series).on_compared()  # a level of single reads may always be the dealing
        floor = max(self.detection.standing_points if floor is None else floor, self._terms.leftover)
        limit, found = series.effect(floor, None), []
        beyond = series.effect(floor + (series.least or self.detection.min_points), None) - limit
        for pattern, share in self.sets.scopes("offset").items():
            reads = self.sets.split(pattern)[0] & series.informative
            mean = series.mean(reads) if reads.sum() >= 2 * LEAST_READS else 0.0
            if (excess := (abs(mean) if sides == 2 else mean) - limit) > 0:
                log_odds = bayes_factors.for_offset(excess, series.contrast(reads, None).error, reads.sum(), beyond)
                found.append(Scan(log_odds + log(share / sides), pattern))
        self.scan = self._combine(found)
        finding = self._conclude(series, floor)
        if finding is None:
            return None
        reads = finding.affected & series.informative
        earlier = reads.cumsum() <= reads.sum() / 2
        first, second = (series.mean(reads & half) for half in (earlier, ~earlier))
        return finding if first * second > 0 and min(abs(first), abs(second)) >= limit else None

    def _begin(self, series: Series) -> Series:
        if self.tested is not None:
            raise RuntimeError("a detector's share of the budget pays for one test; register another detector")
        if len(series.informative) != len(self.sets.timeline):
            raise ValueError(f"the signal has {len(series.informative)} values for {len(self.sets.timeline)} reads")
        self.tested = series
        return series

    def _find(self, series: Series, faults: list[Faults], direction: int = 0) -> Finding | None:
        """Single reads raise suspicion, and compared reads confirm it. If they contradict it, only they count."""
        self.tested, least = series, series.least or max(self._terms.leftover, self.detection.min_points)
        self.scan = self._scan(series, faults, direction)
        if not self._is_worth_watching() or (pattern := self.scan.pattern) is None:
            return None
        affected, baseline = self.sets.split(pattern)
        # A scan that finds something is run again, allowing for the errors that its reads share.
        inflation = (
            1.0 if baseline is None else series.inflation(affected, baseline, self.sets.timeline.since(pattern.onset))
        )
        if inflation > 1.005:
            self.scan = self._scan(series, faults, direction, inflation)
        finding = self._conclude(series, least)
        if finding is None or series.compared is None:
            return finding
        pattern, effect = finding.pattern, finding.contrast.estimate
        support = series.confirmation(finding.affected, finding.baseline, effect)
        if support <= -CONFIRMED:
            return self._find(series.on_compared(), faults, direction)
        if self._reads.is_dealt_evenly and pattern.attribute and pattern.onset == BEGINNING:
            return finding  # a contrast within the rater's own work, which weaker papers would not disturb
        if pattern.shape == "gap" and finding.baseline is not None:
            others_since = finding.baseline & self.sets.timeline.since(pattern.onset)
            support = min(support, series.contrast(finding.affected, others_since).support(effect) + CONFIRMED - APART)
        is_in_doubt = finding.level == "act" and support < CONFIRMED
        return replace(finding, level="watch", doubt=UNCONFIRMED) if is_in_doubt else finding

    def _scan(self, series: Series, families: list[Faults], direction: int, inflation: float = 1.0) -> Scan:
        least, found = series.least or self.detection.min_points, []
        if series.informative.sum() < LEAST_READS:
            return Scan()
        for domain, share, part in series.parts():
            for faults in families if domain is None else [each.widest for each in families]:
                log_terms = part.weigh(faults, least, direction, inflation) + faults.log_prior + log(share)
                if (
                    faults.patterns[0].shape == "gap" and log_terms[:, 1:].max(initial=-np.inf) > -5
                ):  # with nobody else since its onset, it is a change for all
                    others = faults.onsets.sums(part.informative[None] * 1.0, faults.among & ~faults.members)[0]
                    log_terms[others < LEAST_RIVAL_READS] = -np.inf
                found += self._likeliest(faults, log_terms, domain)
        scan = self._combine(found)
        if scan.pattern and scan.pattern.shape == "change" and isinstance(series, Signal):
            place = self.sets.follows.cumsum() / self.sets.horizon
            trend = bayes_factors.for_trend(
                series.winsorised, series.precision, place, series.prior_unit(least), inflation
            )
            return scan._replace(log_evidence=np.logaddexp(scan.log_evidence + log(1 - GRADUAL), trend + log(GRADUAL)))
        if scan.pattern and scan.pattern.group and not scan.onset and scan.pattern not in self._terms.known:
            return scan._replace(pattern=self._odd_one_out(series, scan.pattern)) if scan.log_evidence > 0 else scan
        return scan

    def _likeliest(self, faults: Faults, log_terms: Floats, domain: int | None) -> list[Scan]:
        """Return the evidence for faults from the start and for later ones, each with the likeliest of its kind."""
        found = []
        for onsets in (slice(1), slice(1, None)):
            if (terms := log_terms[:, onsets]).size and (top := terms.max()) > -np.inf:
                mass = np.exp(terms - top).sum(axis=1)
                known = self._terms.known
                bonus = np.exp([KNOWN_BONUS * (each in known) for each in faults.patterns]) if known else 1
                best = int((mass * bonus).argmax())
                onset = median_onset(terms[best], faults.onsets.reads[onsets])
                found.append(
                    Scan(
                        top + log(mass.sum()),
                        faults.patterns[best]._replace(onset=self.sets.onset(onset)),
                        onset,
                        domain,
                    )
                )
        return found

    def _combine(self, found: list[Scan]) -> Scan:
        def weight(scan: Scan) -> float:
            return scan.log_evidence + KNOWN_BONUS * bool(scan.pattern and scan.pattern.scope in self._terms.known)

        total = np.logaddexp.reduce([scan.log_evidence for scan in found])
        return max(found, key=weight, default=Scan())._replace(log_evidence=float(total))

    def _odd_one_out(self, series: Series, pattern: Pattern) -> Pattern:
        """Of two groups that have always differed, and make up the whole, name the one farther from zero."""
        groups, (affected, baseline) = self.sets.groups, self.sets.split(pattern)
        assert baseline is not None
        rest = (
            group for (of, group), members in groups.items() if of == pattern.attribute and (members == baseline).all()
        )
        other = next(rest, None)
        return (
            pattern._replace(group=other)
            if other and abs(series.mean(baseline)) > abs(series.mean(affected))
            else pattern
        )

    def _is_worth_watching(self) -> bool:
        return self.scan.log_evidence + log(self._terms.budget) >= -WATCH_SHORTFALL

    def _conclude(self, series: Series, least: float) -> Finding | None:
        scan = self.scan
        if scan.pattern is None or not self._is_worth_watching():
            return None
        part, (affected, baseline) = series.part(scan.domain), self.sets.split(scan.pattern)
        contrast = part.contrast(affected, baseline)
        if not np.isfinite(contrast.error) or abs((size := interval_of(part, contrast, baseline)).mean) < least:
            return None
        refined = part.refined(affected)
        if self._terms.is_for_report:
            from monitor.detection.sequential.sizes import sample_size  # slow, since it loads JAX

            size, draws = sample_size(refined, self.sets, scan.pattern, series.least or self.detection.min_points)
        else:
            draws = np.array([refined.contrast(affected, baseline).estimate])
        is_sizeable = abs(size.mean) >= least and size.lower * size.upper > 0
        is_firm = is_sizeable and scan.log_evidence + log(self._terms.budget) >= 0
        counted = self.sets.timeline.since(scan.pattern.onset) & part.informative
        counted &= self.sets.split(Pattern("offset", pools=scan.pattern.pools))[0]
        since, when = describe_onset(self._reads.rated_at, scan.onset, self.detection.time_zone)
        return Finding(
            level="act" if is_firm else "watch",
            size=size,
            since=since,
            when=when,
            responses=int(counted.sum()),
            compared=int((counted & self._reads.compared).sum()),
            affected=affected,
            baseline=baseline,
            series=part,
            pattern=scan.pattern,
            contrast=contrast,
            draws=draws,
            domain=scan.domain,
            is_measured=has_enough(part, affected),
        )
