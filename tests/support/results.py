"""A store filled with made-up results, for tests of what is shown. Nothing here is fitted."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from monitor.alerts.lifecycle import record
from monitor.context import Context
from monitor.loading.settings import check_settings
from monitor.records.concerns import Concern, Conclusions
from monitor.records.results import (
    Curve,
    Estimate,
    Example,
    GroupGap,
    Interval,
    PoolSummary,
    RaterFit,
    RaterSummary,
    TrendPoint,
)
from monitor.simulation.windows import EXPERT, Design, simulate
from monitor.storage.inserting import insert
from monitor.storage.ratings import add_rows
from monitor.storage.store import Store
from tests.support.alerting import key

START = datetime(2026, 3, 2, 8, tzinfo=UTC)
POINTS = (1.0, 2.0, 3.0, 4.0, 5.0)


def empty_context(folder, in_memory=True, **sections):
    settings, plugins = check_settings(sections, folder)
    return Context(settings, plugins, Store(None if in_memory else settings.store.path))


def around(mean, half_width=0.1):
    return Interval(mean=mean, lower=mean - half_width, upper=mean + half_width)


def concern(rater_id, detector="severity_drift", pool="", level="act", size=0.5, group=None, **fields):
    defaults = {
        "message": f"{rater_id} has scored about {size} points lower since about Friday, over 86 responses.",
        "advice": "Go through the examples with them.",
        "since": START + timedelta(days=4),
        "responses": 86,
        "examples": [Example(response_id="E0000042", group="B", score=2.0, expected=3.25)],
    }
    return Concern(
        key=key(rater_id, detector, pool, group), pools=[pool], level=level, size=around(size), **defaults | fields
    )


def raise_alerts(context, *concerns):
    row = {"response_id": "=E1", "rated_at": START, "group": "B", "score": 2, "score_without_fault": 3, "chance": 0.9}
    lists = {each.key: [row | {"pool": each.pools[0]}] for each in concerns if each.key.detector == "severity_drift"}
    record(context, Conclusions(list(concerns), rescore_lists=lists), now=START + timedelta(days=6), ratings_seen=1000)


def fill(context, raters=6, per_rater=40, pool="", rename=lambda text: text):
    """Add a pool whose rater number n has severity n / 100. `rename` changes every id and name."""
    rows = simulate(Design(raters=raters, per_rater=per_rater, checked=0.3)).rows
    names = {name: np.vectorize(rename, [object])(getattr(rows, name)) for name in ("rater_id", "domain")}
    names["groups"] = {"group": np.vectorize(rename, [object])(rows.groups["group"])}
    add_rows(context.store, rows := replace(rows, pool=np.full(len(rows), pool, object), **names))
    domains, groups = tuple(dict.fromkeys(rows.domain)), (rename("A"), rename("B"))
    summary = PoolSummary(
        pool=pool,
        raters=raters,
        responses=len(set(rows.response_id)),
        domains=domains,
        groups=groups,
        scales=[POINTS] * len(domains),
        notes=(),
    )
    random = np.random.default_rng(0)
    expert = RaterSummary(pool=pool, rater_id=rename(EXPERT), responses=30, compared=30, standing="expert")
    stored, refits = [{"pool": pool, "rater_id": expert.rater_id, "summary": expert.model_dump_json(), "fit": None}], []
    for number in range(1, raters + 1):
        key = {"pool": pool, "rater_id": rename(f"R{number:04d}")}
        measures = {"severity": around(number / 100), "centrality": around(0), "discrimination": around(3, 0.5)}
        gap = GroupGap(group=groups[1], responses=20, severity=around(random.normal(0, 0.1)), centrality=around(0))
        rater = RaterSummary(
            **key,
            **measures,
            team=rename("odd" if number % 2 else "even"),
            responses=per_rater,
            compared=per_rater,
            standing="no problem found",
            gaps=[gap],
        )
        stored.append(key | {"summary": rater.model_dump_json(), "fit": _fit(random, summary).model_dump_json()})
        for day in range(1, 9):
            point = TrendPoint(at=START + timedelta(days=day), responses=5 * day, **measures)
            refits.append(key | {"fit_id": "", "min_ess": 200.0, "trend": f"[{point.model_dump_json()}]"})
    with context.store.transaction():
        insert(
            context.store, "pools", [{"pool": pool, "summary": summary.model_dump_json(), "refits": 1, "history": ""}]
        )
        insert(context.store, "raters", [row | {"state": ""} for row in stored])
        insert(context.store, "rater_refits", refits)
    return context


def _fit(random, pool):
    def estimate(parameter, mean, spread, **labels):
        return Estimate(parameter=parameter, **labels, **vars(around(random.normal(mean, spread), 2 * spread)))

    estimates = [estimate(name, 0, 0.2) for name in ("severity", "centrality")]
    estimates += [estimate(name, 0, 0.2, group=pool.groups[1]) for name in ("drf_severity", "drf_centrality")]
    for domain in pool.domains:
        estimates += [estimate(f"discrimination{fit}", 3, 0.3, domain=domain) for fit in ("", "_without_criterion")]
        estimates += [estimate("relative_threshold", k / 4 - 1 / 8, 0.03, domain=domain, step=k) for k in range(1, 5)]
    typical = np.linspace(1, 5, 21)
    curves = [
        Curve(group=group, typical=typical.tolist(), expected=(typical * (1 - number / 10)).tolist())
        for number, group in enumerate(pool.groups)
    ]
    examples = [Example(response_id="E0000007", group=pool.groups[0], score=4, expected=3)]
    return RaterFit(estimates=estimates, curves=curves, examples=examples)
