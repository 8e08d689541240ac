"""Puts where a pool and a rater stand into the records that `status` and the dashboard show."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

import numpy as np

from monitor._util.arrays import Bools, Floats, distinct
from monitor._util.phrases import listed
from monitor.detection.programme import MonitoredPool
from monitor.detection.rescoring import examples
from monitor.detection.residuals.reads import RaterReads
from monitor.detection.review.cases import History
from monitor.detection.review.detectors import Detectors
from monitor.detection.sequential.bayes_factors import LEAST_READS
from monitor.detection.sequential.findings import interval_of
from monitor.detection.sequential.patterns import Pattern
from monitor.detection.sequential.series import Signal, has_enough
from monitor.live_fit.pool import Draws, LiveFit
from monitor.live_fit.pool_fit import LEAST_COMPARED
from monitor.ratings.needs import Need
from monitor.records.results import Curve, Estimate, GroupGap, Interval, PoolSummary, RaterFit, RaterSummary, TrendPoint

RECENT_READS = 50
MOST_TREND_POINTS = 24
CURVE_POINTS = 14
LACKING: dict[Need, str] = {
    "groups": "There are not two groups of writers",
    "criterion": "There are no expert scores",
    "three_categories": "The scale has two points",
}
"""The needs whose absence a director should know of."""
DEALING = {
    "even": "Each rater's responses look like a fair sample of the queue, so single reads count as evidence.",
    "uneven": (
        "Responses seem to reach raters in batches that differ in quality, so a change in a rater is judged on "
        "compared reads alone, and a gap between groups must be confirmed by them."
    ),
}


def pool_summary(monitored: MonitoredPool, fit: LiveFit, detectors: Detectors) -> PoolSummary:
    pool, ledger, scores = monitored.pool, monitored.pool.ledger, monitored.scores
    is_even = scores.model.is_dealt_evenly if scores.is_modelled else None
    dealing = "unknown" if is_even is None else "even" if is_even else "uneven"
    has_single_reads = pool.compared < 0.9 * len(ledger.responses)
    about_dealing = [DEALING[dealing]] if dealing in DEALING and has_single_reads else []
    return PoolSummary.model_validate(
        {
            "pool": pool.name,
            "raters": sum(not pool.is_expert(rater) for rater in range(len(ledger.raters))),
            "responses": len(ledger.responses),
            "domains": scores.domains if scores.is_modelled else ledger.domains.labels,
            "groups": ledger.group_order(fit.settings),
            "attributes": {name: ledger.group_order(fit.settings, name) for name in ledger.attributes},
            "dealing": dealing,
            "unit": scores.model.unit if scores.is_modelled else 1.0,
            "scales": [scale.points for scale in scores.model.scales]
            if scores.is_modelled
            else [()] * len(ledger.domains),
            "notes": [*_limits(monitored, detectors), *about_dealing, *(fit.model.warnings if fit.model else ())],
        }
    )


def _limits(monitored: MonitoredPool, detectors: Detectors) -> Iterator[str]:
    pool, ledger, scores = monitored.pool, monitored.pool.ledger, monitored.scores
    if not scores.is_modelled:
        yield "The scores are too few, all alike, or not on a scale, so no one is judged yet."
        return
    if pool.compared < LEAST_COMPARED:
        yield (
            "Too few responses have a second read or an expert's score. A change in a rater must be confirmed by other "
            "reads of the same responses, so none can be acted on yet."
        )
    for need, lack in LACKING.items():
        idle = [each.declared.finds or name for name, each in detectors.enabled.items() if need in each.declared.needs]
        if idle and need not in monitored.has:
            yield f"{lack}, so these cannot be judged: {'; '.join(idle)}."
    undated = ledger.batch[: len(ledger)][np.isnat(ledger.rated_at[: len(ledger)])]
    if not scores.in_order and np.unique(undated, return_counts=True)[1].max(initial=0) > max(100, 0.1 * len(ledger)):
        yield (
            "Many ratings arrived together without times, so their order is not known and no change among "
            "them is judged. "
            "If they are in the order of scoring, say so with --in-order, or with in_order under [detection]."
        )
    readers = np.flatnonzero(scores.model.is_useless(np.arange(len(ledger.raters)))).tolist()
    if useless := [ledger.raters.labels[each] for each in readers if pool.is_automated(each)]:
        yield (
            f"The automated scores of {listed(useless)} say almost nothing of how people score, so nobody is "
            f"judged by them."
        )


def rater_counts(monitored: MonitoredPool, rater: int) -> dict[str, object]:
    """Return the fields of a rater's summary that need no fit."""
    pool, ledger, reads = monitored.pool, monitored.pool.ledger, monitored.pool.reads_of(rater)
    responses = distinct(ledger.response[reads[ledger.is_scored[reads]]])
    compared = int((pool.references.slots[responses, 1] >= 0).sum())
    teams = ledger.team[reads[ledger.team[reads] != ledger.teams.numbers.get("")]]
    return {
        "team": ledger.teams.labels[teams[-1]] if len(teams) else None,
        "responses": len(responses),
        "compared": compared,
    }


def rater_summary(
    monitored: MonitoredPool, fit: LiveFit, rater: int, history: History, reads: RaterReads | None
) -> RaterSummary:
    """`reads` are the rater's in this pool alone."""
    pool, state = monitored.pool, fit.states[rater]
    severity, centrality = _means(reads, np.ones(len(reads), bool)) if reads else (None, None)
    gaps, is_precise, is_off = tuple(_gaps(reads)) if reads else (), False, False
    if reads and severity:
        least, floor = reads.detection.min_points, reads.detection.standing_points
        is_precise = _width(severity) < 2 * least
        is_precise &= "groups" not in monitored.has or any(_width(gap.severity) < 4 * least for gap in gaps)
        is_off = any(each and max(each.lower, -each.upper) > floor for each in (severity, centrality))
    cases = [
        each
        for each in history.cases
        if not each.good_news and pool.name in ((each.pattern and each.pattern.pools) or [pool.name])
    ]
    statuses = {
        "expert": pool.is_expert(rater),
        "alert": any(case.level == "act" for case in cases),
        "watch": cases,
        "fit failed": state.problem,
        "slightly off": is_off,
        "no problem found": is_precise,
        "not enough evidence yet": True,
    }
    return RaterSummary.model_validate(
        {
            "pool": pool.name,
            "rater_id": pool.ledger.raters.labels[rater],
            "is_automated": pool.is_automated(rater),
            **rater_counts(monitored, rater),
            "status": next(status for status, holds in statuses.items() if holds),
            "severity": severity,
            "centrality": centrality,
            "discrimination": state.discrimination,
            "gaps": gaps,
        }
    )


def trend_points(
    reads: RaterReads, counts: Sequence[int], total: int, discrimination: Interval | None, now: datetime
) -> list[TrendPoint]:
    """Return where a rater stood when they had each of these `counts` of reads. They now have `total`."""
    points = []
    for count in counts:
        if (end := len(reads) - (total - count)) > 0:
            so_far = np.arange(len(reads)) < end
            severity, centrality = _means(
                reads, so_far & ((reads.compared & so_far)[::-1].cumsum()[::-1] <= RECENT_READS)
            )
            time: datetime | None = reads.rated_at[end - 1].item()
            at, latest = time.replace(tzinfo=UTC) if time else now, discrimination if count == counts[-1] else None
            points.append(
                TrendPoint(at=at, responses=count, severity=severity, centrality=centrality, discrimination=latest)
            )
    return points


def rater_fit(fit: LiveFit, rater: int, draws: Draws, reads: RaterReads | None) -> RaterFit:
    model = fit.positions.model
    shown = [group for group in model.groups if reads and (reads.groups[reads.compared] == group).sum() >= LEAST_READS]
    estimates = [*_estimates("severity", draws, [{}]), *_estimates("centrality", draws, [{}])]
    for name in ("drf_severity", "drf_centrality") if model.groups[1:] and model.groups[0] in shown else ():
        by_group = _estimates(name, draws, [{"group": group} for group in model.groups[1:]])
        estimates += [estimate for estimate in by_group if estimate.group in shown]
    for name in {"discrimination", "discrimination_without_criterion"} & draws.keys():
        estimates += _estimates(name, draws, [{"domain": domain or None} for domain in model.domains])
    for index, (domain, scale) in enumerate(zip(model.domains, model.scales, strict=True)):
        if "threshold" in draws and len(scale) > 1 and (d := draws["discrimination"][:, index, None]).min() > 0:
            relative = {"relative_threshold": draws["threshold"][:, index, : len(scale) - 1] / (d * (len(scale) - 1))}
            labels = [{"domain": domain or None, "step": step} for step in range(1, len(scale))]
            estimates += _estimates("relative_threshold", relative, labels)

    standard, means = fit.positions.standard(rater), {name: values.mean(axis=0) for name, values in draws.items()}
    points = np.linspace(0, len(model.curves.abilities) - 1, CURVE_POINTS).astype(int)
    curves = []
    for index, group in enumerate(model.groups or (None,)):
        if group is None or group in shown:
            typical, own = (
                np.array([v[name] + np.append(0, v[f"drf_{name}"])[index] for name in ("severity", "centrality")])
                for v in (standard, means)
            )
            expected = (model.curves.expected_score(*at)[points].round(3).tolist() for at in (typical, typical + own))
            curves.append(Curve(group=group, typical=next(expected), expected=next(expected)))
    ordered = sorted(estimates, key=lambda estimate: estimate.parameter)
    return RaterFit(estimates=tuple(ordered), curves=tuple(curves), examples=examples(reads, None) if reads else ())


def _estimates(name: str, draws: Mapping[str, Floats], labels: Sequence[Mapping[str, object]]) -> list[Estimate]:
    values = draws[name].reshape(len(draws[name]), -1)
    summary = np.vstack([values.mean(axis=0), np.quantile(values, [0.025, 0.975], axis=0)]).round(4).T.tolist()
    return [
        Estimate.model_validate({"parameter": name, "mean": mean, "lower": lower, "upper": upper, **label})
        for (mean, lower, upper), label in zip(summary, labels, strict=True)
    ]


def _gaps(reads: RaterReads) -> Iterator[GroupGap]:
    for attribute, group in reads.sets.groups:
        inside, outside = reads.sets.split(Pattern("gap", group=group, attribute=attribute))
        severity, centrality = _means(reads, inside, outside)
        if severity is not None and attribute is not None:
            counted = int(
                (inside & reads.severity.informative if reads.is_dealt_evenly else inside & reads.compared).sum()
            )
            yield GroupGap(
                attribute=attribute, group=group, responses=counted, severity=severity, centrality=centrality
            )


def _means(reads: RaterReads, inside: Bools, outside: Bools | None = None) -> tuple[Interval | None, Interval | None]:
    """Single reads count only in a contrast within the rater's own work, and only where the dealing is even."""

    def mean(signal: Signal) -> Interval | None:
        signal = signal if outside is not None and reads.is_dealt_evenly else signal.on_compared()
        return interval_of(signal, signal.contrast(inside, outside)) if has_enough(signal, inside, outside) else None

    return mean(reads.severity), mean(reads.centrality)


def _width(interval: Interval) -> float:
    return interval.upper - interval.lower
