"""Runs a sequential test on one detector's share of the false-alarm budget, and sizes what it finds."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from math import log
from typing import Literal, TypeVar

import numpy as np

from monitor._util.arrays import Bools
from monitor.detection.evidence import sequential
from monitor.detection.evidence.reads import Judged
from monitor.detection.evidence.sequential import Scan
from monitor.detection.evidence.signals import Disagreement, Effect, Series, Signal
from monitor.detection.evidence.timeline import BEGINNING, Pattern, Shape
from monitor.records.results import Interval, Level
from monitor.settings.detection import DetectionSettings

Tested = TypeVar("Tested", bound=Series)

WATCH_SHORTFALL = log(10)
"""A `watch` needs a tenth of the evidence that an `act` does."""
Z_95 = 1.96


@dataclass(frozen=True, eq=False)
class Finding:
    """What a test found. For severity, a positive size is harsher; for centrality, more central."""

    level: Level
    size: Interval
    """In score points."""
    since: datetime | None
    responses: int
    """How many the size rests on."""
    when: str
    """Such as "since about Tuesday 3 March 14:00 UTC"."""
    group: str | None
    affected: Bools = field(repr=False)
    """Which of the reads the fault bears on."""
    series: Series = field(repr=False)
    pattern: Pattern = field(repr=False)
    effect: Effect = field(repr=False)
    domain: int | None = field(repr=False)

    @property
    def amount(self) -> str:
        """The size without its sign, such as "about 0.4 points"."""
        return f"about {self._points(self.size.mean)} points"

    @property
    def interval(self) -> str:
        """The 95% interval of `amount`, such as "(0.2 to 0.6)"."""
        lower, upper = sorted(np.sign(self.size.mean) * np.array([self.size.lower, self.size.upper]))
        return f"({'-' if lower < -0.05 else ''}{self._points(lower)} to {self._points(upper)})"

    def _points(self, value: float) -> str:
        return f"{abs(value):.{2 if self.size.upper - self.size.lower < 0.2 else 1}f}"


def interval_of(series: Series, effect: Effect, baseline: Bools | None = None) -> Interval:
    """Return an effect's posterior interval, under a flat prior, in score points."""
    mean, lower, upper = (series.points(effect.estimate + z * effect.error, baseline) for z in (0, -Z_95, Z_95))
    return Interval(mean=mean, lower=lower, upper=upper)


class Tester:
    """Lets a detector run one sequential test. Each returns None until there is at least enough to watch."""

    def __init__(self, reads: Judged, detection: DetectionSettings, budget: float, leftover: float = 0.0) -> None:
        """`leftover` is the size that another fault, already taken out of the reads, may have left behind."""
        self.detection = detection
        self._judged, self._leftover, self._least = reads, leftover, max(leftover, detection.min_points)
        self.log_threshold = -log(budget)
        self.tested: Series | None = None
        self.log_evidence = -np.inf

    def find_change(self, series: Series, direction: Literal[-1, 0, 1] = 0) -> Finding | None:
        """Look for a lasting shift that began at some read: upward (1), downward (-1) or either."""
        horizon = self.detection.expected_responses
        if isinstance(series, Disagreement):
            scan = sequential.scan_for_spread(self._begin(series), direction or 1, horizon)
        else:
            rescan = partial(sequential.scan_for_change, self._begin(series), self.detection.min_points, horizon)
            scan = self._scan_warily(series, "change", rescan)
        finding = self._conclude(series, "change", scan, self._least)
        return finding if finding and finding.size.mean * direction >= 0 else None

    def find_gap(self, signal: Signal) -> Finding | None:
        """Look for one group that the signal sets apart, from the start or from some read on."""
        arguments = self._judged.group_numbers, self.detection.min_points, self.detection.expected_responses
        scan = self._scan_warily(signal, "gap", partial(sequential.scan_for_gap, self._begin(signal), *arguments))
        if scan.onset == 0 and scan.group is not None:
            scan = Scan(scan.log_evidence, group=self._odd_one_out(signal, scan.group))
        return self._conclude(signal, "gap", scan, self._least)

    def find_offset(self, series: Series, floor: float | None = None, sides: Literal[1, 2] = 2) -> Finding | None:
        """Look for a mean beyond `floor`, by default the standing one: in either direction, or only above."""
        floor = max(self.detection.standing_points if floor is None else floor, self._leftover)
        scan = sequential.scan_for_offset(self._begin(series), floor, sides, self.detection.min_points)
        finding = self._conclude(series, "offset", scan, floor)
        return finding if finding and sequential.has_held_throughout(series, floor) else None

    def _begin(self, series: Tested) -> Tested:
        if self.tested is not None:
            raise RuntimeError("a detector's share of the budget pays for one test; register another detector")
        if len(series.informative) != len(self._judged):
            raise ValueError(f"the signal has {len(series.informative)} values for {len(self._judged)} reads")
        self.tested = series
        return series

    def _worth_watching(self, scan: Scan) -> bool:
        return scan.log_evidence >= self.log_threshold - WATCH_SHORTFALL

    def _scan_warily(self, signal: Signal, shape: Shape, rescan: "partial[Scan]") -> Scan:
        """Scan, and if that finds something, scan again, allowing for its reads' shared errors and extra scatter."""
        scan = rescan()
        if not self._worth_watching(scan):
            return scan
        affected, baseline = self._judged.split(self._pattern(shape, scan))
        inflation = signal.inflation(affected, baseline)
        if scan.onset >= sequential.LEAST_READS:
            inflation *= signal.excess_scatter(affected, np.arange(len(affected)) >= scan.onset)
        return rescan(inflation) if inflation > 1.005 else scan

    def _odd_one_out(self, signal: Signal, group: int) -> int:
        """Of two groups that have always differed, return the one whose mean is farther from zero."""
        numbers = self._judged.group_numbers
        groups = np.flatnonzero(np.bincount(numbers[signal.informative & (numbers >= 0)]))
        if len(groups) != 2:
            return group
        return int(max(groups, key=lambda group: abs(signal.contrast(numbers == group, None).estimate)))

    def _pattern(self, shape: Shape, scan: Scan) -> Pattern:
        onset = self._judged.timeline.moment(scan.onset) if scan.onset else BEGINNING
        return Pattern(
            shape, onset, self._judged.ledger.attribute().groups.labels[scan.group or 0] if shape == "gap" else None
        )

    def _conclude(self, series: Series, shape: Shape, scan: Scan, least: float) -> Finding | None:
        self.log_evidence = scan.log_evidence
        if not self._worth_watching(scan):
            return None
        pattern, part = self._pattern(shape, scan), series.part(scan.domain)
        affected, baseline = self._judged.split(pattern)
        effect = part.contrast(affected, baseline)
        if not np.isfinite(effect.error) or abs((size := interval_of(part, effect, baseline)).mean) < least:
            return None
        since = self._judged.timeline.time(scan.onset)
        return Finding(
            level="act" if scan.log_evidence >= self.log_threshold else "watch",
            size=size,
            since=since,
            responses=self._judged.count(part, self._judged.timeline.since(pattern.onset)),
            when=self._when(scan.onset, since),
            group=pattern.group,
            affected=affected,
            series=part,
            pattern=pattern,
            effect=effect,
            domain=scan.domain,
        )

    def _when(self, onset: int, since: datetime | None) -> str:
        if onset == 0:
            return "from the start"
        if since is None:
            return f"since about read number {onset + 1}"
        local = since.astimezone(self.detection.time_zone)
        return f"since about {local:%A} {local.day} {local:%B %H:00 %Z}"
