"""Picks out of the results what one figure or table shows."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, zip_longest

from monitor.records import Estimate, Example, GroupGap, Interval, Probation, RaterFit, RaterSummary
from monitor.storage.agreement import Agreement
from monitor.web.content import PoolDetail, ShownAlert
from monitor.web.wording import words


def alerted(detail: PoolDetail, *detectors: str) -> set[str]:
    """Return the raters who have an `act` alert standing from one of the detectors."""
    standing = (alert for alert in detail.alerts if alert.level == "act" and alert.detector in detectors)
    return {alert.rater_id for alert in standing if alert.rater_id is not None}


def groups(detail: PoolDetail) -> list[str]:
    """Return the groups to plot. Of two, the reference group would only mirror the other."""
    seen = {gap.group for rater in detail.raters for gap in rater.gaps}
    candidates = detail.pool.groups[1:] if len(detail.pool.groups) == 2 else detail.pool.groups
    return [group for group in candidates if group in seen]


def gaps(detail: PoolDetail, group: str, measure: str) -> dict[str, Interval]:
    return {r.rater_id: getattr(gap, measure) for r in detail.raters for gap in r.gaps if gap.group == group}


def by_domain(detail: PoolDetail, parameter: str) -> dict[str, dict[str, float]]:
    """Return each domain's posterior means, by rater."""
    means: dict[str, dict[str, float]] = {domain: {} for domain in detail.pool.domains}
    for rater_id, estimate in _estimates(detail, parameter):
        means[estimate.domain or ""][rater_id] = estimate.mean
    return {domain: raters for domain, raters in means.items() if raters}


def thresholds(detail: PoolDetail, domain: str) -> dict[str, dict[int, float]]:
    """Return each rater's relative thresholds, by step."""
    means: dict[str, dict[int, float]] = {}
    for rater_id, estimate in _estimates(detail, "relative_threshold"):
        if (estimate.domain or "") == domain and estimate.step:
            means.setdefault(rater_id, {})[estimate.step] = estimate.mean
    return means


def by_parameter(detail: PoolDetail, parameters: Iterable[str]) -> dict[str, dict[str, Estimate]]:
    """Return a table's columns by their headings: one for each parameter and its group or domain."""
    columns: dict[str, dict[str, Estimate]] = {}
    for parameter in parameters:
        name = words(parameter).replace("Drf", "DRF")
        for rater_id, estimate in _estimates(detail, parameter):
            heading = f"{name}, {estimate.group}" if estimate.group else estimate.domain or name
            columns.setdefault(heading, {})[rater_id] = estimate
    return columns


def side_by_side(rows: Iterable[Agreement], by: str) -> dict[object, dict[str, Agreement]]:
    """Pair each day's, or rater's, agreement with the expert and with partners."""
    paired: dict[object, dict[str, Agreement]] = {}
    for row in rows:
        paired.setdefault(getattr(row, by), {})[row.against] = row
    return paired


def examples(alerts: Iterable[ShownAlert], fit: RaterFit | None) -> list[Example]:
    """Return the examples behind a rater's alerts, taken from each in turn, or failing those the fit's."""
    in_turn = chain.from_iterable(zip_longest(*(alert.examples for alert in alerts if alert.is_problem)))
    found = {example.response_id: example for example in in_turn if example}
    return list(found.values() or (fit.examples if fit else ()))


def widest_gap(rater: RaterSummary) -> GroupGap | None:
    """Return the group whose severity is farthest from the others'; of two that tie, the one scored lower."""
    return max(rater.gaps, key=lambda gap: (round(abs(gap.severity.mean), 6), gap.severity.mean), default=None)


def retrained_at(probation: Probation) -> datetime:
    return probation.rated_after or probation.started_at


def _estimates(detail: PoolDetail, parameter: str) -> Iterator[tuple[str, Estimate]]:
    for rater in detail.raters:
        for estimate in detail.estimates.get(rater.rater_id, ()):
            if estimate.parameter == parameter:
                yield rater.rater_id, estimate
