"""Picks out of the results what one figure or table shows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain, zip_longest
from typing import Any

import pyarrow.compute as pc

from monitor.records.alerts import Hold, StoredAlert
from monitor.records.concerns import Probation
from monitor.records.results import Example, GroupGap, Interval, PoolSummary, RaterFit, RaterSummary
from monitor.records.wording import Measure
from monitor.reporting.people import Person
from monitor.web.alert_wording import AlertWording
from monitor.web.content import PoolDetail
from monitor.web.wording import words

MOST_NAMED = 40
"""A plot has no room for more raters' ids than this."""


Group = tuple[str, str]
"""An attribute, and one of its groups."""


def alerted(detail: PoolDetail, wording: AlertWording, measure: Measure, group: Group | None = None) -> set[str | None]:
    """Return the raters to mark in a plot of `measure`."""
    return _with_alert(detail, (alert for alert in detail.alerts if wording.of(alert).measure == measure), group)


def _with_alert(detail: PoolDetail, alerts: Iterable[StoredAlert], group: Group | None) -> set[str | None]:
    """Return the raters who have one of these alerts at `act`, about `group` or its only rival."""
    keys = [alert.key for alert in alerts if alert.level == "act" and alert.key.rater_id]
    if group is not None:
        has_one_rival = len(_attributes(detail.pool).get(group[0], ())) == 2
        keys = [key for key in keys if key.attribute == group[0] and (has_one_rival or key.group == group[1])]
    return {key.rater_id for key in keys}


def notable(intervals: Mapping[str, Interval], with_alert: Collection[str | None]) -> dict[str, Interval]:
    """Return as many raters as a plot can name: those with an alert, then those who are most clearly off zero."""

    def rank(rater: str) -> tuple[bool, float]:
        each = intervals[rater]
        return rater not in with_alert, -abs(each.mean) / max(each.upper - each.lower, 1e-6)

    return {rater: intervals[rater] for rater in sorted(intervals, key=rank)[:MOST_NAMED]}


def groups(detail: PoolDetail) -> dict[str, Group]:
    """Return the groups to plot, by name. Of an attribute's two, the reference group would only mirror the other."""
    seen = {(gap.attribute, gap.group) for rater in detail.raters for gap in rater.gaps}
    return {
        group if attribute == "group" else f"{attribute}: {group}": (attribute, group)
        for attribute, its_groups in _attributes(detail.pool).items()
        for group in (its_groups[1:] if len(its_groups) == 2 else its_groups)
        if (attribute, group) in seen
    }


def first_to_show(detail: PoolDetail, groups: Mapping[str, Group]) -> str:
    """Return the name of the group about which the most raters have an alert."""
    return max(groups, key=lambda name: len(_with_alert(detail, detail.alerts, groups[name])))


def gaps(detail: PoolDetail, group: Group, measure: str) -> dict[str, Interval]:
    return {
        rater.rater_id: interval
        for rater in detail.raters
        for gap in rater.gaps
        if (gap.attribute, gap.group) == group and (interval := getattr(gap, measure))
    }


def by_domain(detail: PoolDetail, parameter: str) -> dict[str, dict[str, float]]:
    """Return each domain's posterior means, by rater."""
    means: dict[str, dict[str, float]] = {domain: {} for domain in detail.pool.domains}
    for rater_id, domain, mean in _estimates(detail, parameter, "rater_id", "domain", "mean"):
        means.get(domain or "", {})[rater_id] = mean
    return {domain: raters for domain, raters in means.items() if raters}


def thresholds(detail: PoolDetail, domain: str) -> dict[str, dict[int, float]]:
    """Return each rater's relative thresholds, by step."""
    means: dict[str, dict[int, float]] = {rater.rater_id: {} for rater in detail.raters}
    for rater_id, where, step, mean in _estimates(detail, "relative_threshold", "rater_id", "domain", "step", "mean"):
        if (where or "") == domain:
            means.setdefault(rater_id, {})[step] = mean
    return {rater_id: steps for rater_id, steps in means.items() if steps}


def by_parameter(detail: PoolDetail, parameters: Iterable[str]) -> dict[str, dict[str, Interval]]:
    """Return a table's columns by their headings: one for each parameter and its group or domain."""
    columns: dict[str, dict[str, Interval]] = {}
    for parameter in parameters:
        name = words(parameter).replace("Drf", "DRF")
        found = _estimates(detail, parameter, "rater_id", "domain", "group", "mean", "lower", "upper")
        for rater_id, domain, group, mean, lower, upper in found:
            heading = f"{name}, {group}" if group else domain or name
            columns.setdefault(heading, {})[rater_id] = Interval(mean=mean, lower=lower, upper=upper)
    return columns


def examples(alerts: Iterable[StoredAlert], fit: RaterFit | None) -> list[Example]:
    """Return the examples behind a rater's alerts, taken from each in turn, or failing those the fit's."""
    faults = (alert.concern for alert in alerts if alert.is_active and not alert.concern.good_news)
    in_turn = chain.from_iterable(zip_longest(*(concern.examples for concern in faults)))
    found = {(example.pool, example.response_id): example for example in in_turn if example}
    return list(found.values() or (fit.examples if fit else ()))


def onsets(alerts: Iterable[StoredAlert], wording: AlertWording, pool: str) -> list[tuple[str, datetime]]:
    """Return when each of a rater's faults in a pool began, with its headline."""
    acted = (
        each for each in alerts if each.level == "act" and each.state != "withdrawn" and pool in each.concern.pools
    )
    return [(wording.headline(alert), alert.concern.since) for alert in acted if alert.concern.since]


def notes(pools: Iterable[PoolSummary]) -> dict[str, list[str]]:
    """Return the pools that each note is about."""
    named: dict[str, list[str]] = {}
    for pool in pools:
        for note in pool.notes:
            named.setdefault(note.removeprefix(f"Pool {pool.pool}: "), []).append(pool.pool)
    return named


def first_of_each_rater(holds: Iterable[Hold]) -> list[Hold]:
    """A person has a hold for each pool."""
    return list({hold.rater_id: hold for hold in reversed(list(holds))}.values())[::-1]


def widest_gap(rater: Person | RaterSummary) -> GroupGap | None:
    """Return the group whose severity is farthest from the others'; of two that tie, the one scored lower."""
    return max(rater.gaps, key=lambda gap: (round(abs(gap.severity.mean), 6), gap.severity.mean), default=None)


def distinct_gaps(rater: RaterSummary) -> Iterator[GroupGap]:
    """Yield a rater's gaps, leaving out one that only mirrors the other of its attribute."""
    for attribute in dict.fromkeys(gap.attribute for gap in rater.gaps):
        gaps = sorted((gap for gap in rater.gaps if gap.attribute == attribute), key=lambda gap: -gap.severity.mean)
        is_mirror = len(gaps) == 2 and abs(gaps[0].severity.mean + gaps[1].severity.mean) < 1e-6
        yield from gaps[:1] if is_mirror else gaps


def retrained_at(probation: Probation) -> datetime:
    return probation.rated_after or probation.started_at


def _attributes(pool: PoolSummary) -> dict[str, tuple[str, ...]]:
    """A summary saved in format 1 has only the plain attribute's groups."""
    return pool.attributes or {"group": pool.groups}


def _estimates(detail: PoolDetail, parameter: str, *columns: str) -> Iterator[tuple[Any, ...]]:
    chosen = detail.estimates.filter(pc.equal(detail.estimates["parameter"], parameter))
    return zip(*(chosen[column].to_pylist() for column in columns), strict=True)
