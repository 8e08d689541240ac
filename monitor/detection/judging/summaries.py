"""Puts a pool's and a rater's standing into the records that `status` and the dashboard show."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import numpy as np

from monitor._util.arrays import Bools, Floats
from monitor.detection.evidence.findings import interval_of
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.sequential import LEAST_READS
from monitor.detection.evidence.signals import Signal
from monitor.detection.judging.rescore import examples
from monitor.detection.tracking.pool import Pool
from monitor.live_fit.pool_fit import LEAST_COMPARED
from monitor.records.results import Curve, Estimate, GroupGap, Interval, PoolSummary, RaterFit, RaterSummary, TrendPoint

RECENT_READS = 50
MOST_TREND_POINTS = 24
CURVE_POINTS = 14


def pool_summary(pool: Pool) -> PoolSummary:
    ledger, model = pool.ledger, pool.model
    return PoolSummary(
        pool=pool.name,
        raters=sum(not pool.is_expert(rater) for rater in range(len(pool.raters))),
        responses=len(ledger.responses),
        domains=model.domains if model else tuple(ledger.domains.labels),
        groups=ledger.group_order(pool.settings.groups.reference),
        scales=tuple(scale.points for scale in model.scales) if model else ((),) * len(ledger.domains),
        notes=(*_limits(pool), *(model.warnings if model else ())),
    )


def _limits(pool: Pool) -> Iterator[str]:
    if pool.model is None and pool.problem:
        yield "The pool could not be fitted, so no one is judged."
    elif pool.model is None:
        yield "There are not yet enough ratings, of more than one score point, for a first fit, so no one is judged."
    if pool.compared < LEAST_COMPARED:
        yield (
            "Too few responses have a second read or an expert's score. A rater is judged only against "
            "other reads of the same response, so no one can be judged yet."
        )
    if len(pool.ledger.attribute().groups) < 2:
        yield "There are not two groups of writers, so fairness (drf_severity, drf_centrality) cannot be judged."
    if (pool.references.key < 0).all():
        yield (
            "There are no expert scores, so agreement with the expert (pool_drift, criterion_discrepancy) cannot be "
            "judged, and a loss of discrimination (discrimination_drop) is judged on second reads alone."
        )
    if pool.model and max(map(len, pool.model.scales)) < 3:
        yield "The scale has two points, so centrality cannot be judged."


def rater_counts(pool: Pool, rater: int) -> dict[str, object]:
    """Return the fields of a rater's summary that need no fit."""
    ledger, reads = pool.ledger, np.array(pool.own_reads[rater])
    responses = np.sort(ledger.response[reads[ledger.is_scored[reads]]])
    responses = responses[np.diff(responses, prepend=-1) > 0]
    compared = int((pool.references.slots[responses, 1] >= 0).sum())
    return {
        "team": ledger.teams.labels[ledger.team[reads[-1]]] or None,
        "responses": len(responses),
        "compared": compared,
    }


def rater_summary(pool: Pool, rater: int) -> RaterSummary:
    ledger, state = pool.ledger, pool.raters[rater]
    reads = pool.reads_of(rater) if pool.model else None
    everything = np.ones(0 if reads is None else len(reads), bool)
    severity, centrality = (None, None) if reads is None else _means(reads, everything)
    gaps = () if reads is None else tuple(_gaps(reads))

    least, floor = pool.settings.detection.min_points, pool.settings.detection.standing_points
    precise = severity is not None and _width(severity) < 2 * least
    precise &= len(ledger.attribute().groups) < 2 or any(_width(gap.severity) < 4 * least for gap in gaps)
    precise &= not any(each and max(each.lower, -each.upper) > floor for each in (severity, centrality))
    standings = {
        "expert": pool.is_expert(rater),
        "alert": state.acting,
        "fit failed": state.problem,
        "watch": any(not case.good_news for case in state.cases),
        "no problem found": precise and state.refits,
        "not enough evidence yet": True,
    }
    return RaterSummary.model_validate(
        {
            "pool": pool.name,
            "rater_id": ledger.raters.labels[rater],
            **rater_counts(pool, rater),
            "standing": next(standing for standing, holds in standings.items() if holds),
            "severity": severity,
            "centrality": centrality,
            "discrimination": state.discrimination,
            "gaps": gaps,
        }
    )


def trend_points(pool: Pool, rater: int, new_reads: int, now: datetime) -> list[TrendPoint]:
    """Return where a rater stands at a refit and, after a backlog, where they stood at the refits that it skipped."""
    reads, points = pool.reads_of(rater), []
    stride = max(pool.settings.schedule.refit_every, new_reads // MOST_TREND_POINTS)
    for ago in range(0, max(min(new_reads, len(reads)) - stride, 0) + 1, stride):
        so_far = np.arange(len(reads)) < len(reads) - ago
        severity, centrality = _means(reads, so_far & ((reads.compared & so_far)[::-1].cumsum()[::-1] <= RECENT_READS))
        point = TrendPoint(
            at=reads.timeline.time(len(reads) - ago - 1) or now,
            responses=len(pool.own_reads[rater]) - ago,
            severity=severity,
            centrality=centrality,
            discrimination=None if ago else pool.raters[rater].discrimination,
        )
        points.append(point)
    return points


def rater_fit(pool: Pool, rater: int, draws: Mapping[str, Floats]) -> RaterFit:
    model, reads = pool.roster.model, pool.reads_of(rater)
    shown = [group for group in model.groups if (reads.groups[reads.compared] == group).sum() >= LEAST_READS]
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

    standard, means = pool.roster.standard(rater), {name: values.mean(axis=0) for name, values in draws.items()}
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
    return RaterFit(estimates=tuple(ordered), curves=tuple(curves), examples=examples(reads, None))


def _estimates(name: str, draws: Mapping[str, Floats], labels: Sequence[Mapping[str, object]]) -> list[Estimate]:
    values = draws[name].reshape(len(draws[name]), -1)
    summary = np.vstack([values.mean(axis=0), np.quantile(values, [0.025, 0.975], axis=0)]).round(4).T.tolist()
    return [
        Estimate.model_validate({"parameter": name, "mean": mean, "lower": lower, "upper": upper, **label})
        for (mean, lower, upper), label in zip(summary, labels, strict=True)
    ]


def _gaps(reads: RaterReads) -> Iterator[GroupGap]:
    known = reads.group_numbers >= 0
    for group in np.flatnonzero(np.bincount(reads.group_numbers[known & reads.compared]) >= LEAST_READS):
        inside = reads.group_numbers == group
        severity, centrality = _means(reads, inside, known & ~inside)
        if severity is not None:
            yield GroupGap(
                group=reads.ledger.attribute().groups.labels[group],
                responses=int((inside & reads.compared).sum()),
                severity=severity,
                centrality=centrality,
            )


def _means(reads: RaterReads, inside: Bools, outside: Bools | None = None) -> tuple[Interval | None, Interval | None]:
    return _mean(reads.severity, inside, outside), _mean(reads.centrality, inside, outside)


def _mean(signal: Signal, inside: Bools, outside: Bools | None = None) -> Interval | None:
    if any((side & signal.informative).sum() < LEAST_READS for side in (inside, outside) if side is not None):
        return None
    return interval_of(signal, signal.contrast(inside, outside))


def _width(interval: Interval) -> float:
    return interval.upper - interval.lower
