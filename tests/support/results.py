"""A store filled with made-up results, for tests of what is shown. Nothing here is fitted."""

from datetime import UTC, datetime, timedelta

import numpy as np
from pydantic_core import to_json

from monitor.alerts.lifecycle import record
from monitor.context import Context
from monitor.loading.settings import check_settings
from monitor.ratings.rows import Rows
from monitor.records.concerns import Concern, Conclusions
from monitor.records.rereads import Reread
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
from monitor.storage.inserting import insert
from monitor.storage.ratings import add_rows
from monitor.storage.rereads import save_rereads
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
    defaults |= {"key": key(rater_id, detector, pool, group), "pools": [pool], "about_fairness": bool(group)}
    return Concern(level=level, size=around(size), **defaults | fields)


def raise_alerts(context, *concerns):
    row = {"response_id": "=E1", "rated_at": START, "group": "B", "score": 2, "score_without_fault": 3, "chance": 0.9}
    lists = {each.key: [row | {"pool": each.pools[0]}] for each in concerns if each.key.detector == "severity_drift"}
    record(context, Conclusions(list(concerns), rescore_lists=lists), now=START + timedelta(days=6), ratings_seen=1000)


def ask_again(context, number, scored_by, pool="", **fields):
    """Record a request for a second read of a response."""
    where = {"pool": pool, "response_id": f"E{number:07d}", "requested_at": START + timedelta(minutes=number)}
    save_rereads(context.store, [Reread(**where, not_by=[scored_by], **fields)])


def fill(context, raters=6, per_rater=40, pool="", rename=lambda text: text, teams=2, engine=False, team_of=None):
    """Add a pool whose rater number n has severity n / 100, and is in team n modulo `teams`.

    `rename` changes every id and name, and `team_of` gives each rater's team by their id instead.
    """
    random = np.random.default_rng(list(pool.encode()))
    people = {rename(f"R{n:04d}"): rename(f"Team {(n - 1) % teams + 1}") for n in range(1, raters + 1)}
    people = {rater_id: team_of(rater_id) for rater_id in people} if team_of else people
    domains, groups = (rename("ideas"), rename("style")), (rename("A"), rename("B"))
    add_rows(context.store, _ratings(random, pool, people, per_rater, domains, groups, rename("EXPERT"), engine))
    summary = PoolSummary(
        pool=pool,
        raters=raters,
        responses=raters * per_rater,
        domains=domains,
        groups=groups,
        attributes={"group": groups},
        scales=[POINTS] * len(domains),
        notes=[f"Pool {pool}: {rename('R0002')} shares no response with the expert, and cannot be judged."],
    )
    expert = RaterSummary(pool=pool, rater_id=rename("EXPERT"), responses=30, compared=30, status="expert")
    stored, refits = [{"pool": pool, "rater_id": expert.rater_id, "summary": expert.model_dump_json(), "fit": None}], []
    for number, (rater_id, team) in enumerate([*people.items(), *[("ENGINE", None)] * engine], 1):
        key = {"pool": pool, "rater_id": rater_id}
        measures = {"severity": around(number / 100), "centrality": around(0), "discrimination": around(3, 0.5)}
        gap = GroupGap(group=groups[1], responses=20, severity=around(random.normal(0, 0.1)), centrality=around(0))
        rater = RaterSummary(
            **key,
            **measures,
            team=team,
            is_automated=rater_id == "ENGINE",
            responses=per_rater,
            compared=per_rater // 2,
            status="no problem found",
            gaps=[gap],
        )
        stored.append(key | {"summary": rater.model_dump_json(), "fit": _fit(random, summary).model_dump_json()})
        points = [TrendPoint(at=START + timedelta(days=day), responses=5 * day, **measures) for day in range(1, 9)]
        refits.append(key | {"fit_id": "", "min_ess": 200.0, "trend": to_json(points).decode()})
    with context.store.transaction():
        insert(context.store, "pools", [{"pool": pool, "summary": summary.model_dump_json(), "refits": 1}])
        insert(context.store, "raters", [row | {"state": "{}"} for row in stored])
        insert(context.store, "rater_refits", refits)
    return context


def _ratings(random, pool, people, per_rater, domains, groups, expert, engine):
    """Response n is first read by rater n modulo their number. Some are read again, and everyone has check papers."""
    ids, teams = (np.array(list(names), object) for names in (people, people.values()))
    live = np.arange(len(ids) * per_rater)
    papers = len(live) + np.arange(max(per_rater // 10, 4))
    quality = random.normal(3, 1, papers[-1] + 1)
    hours = random.integers(10, size=len(quality)) * 24 + random.uniform(0, 8, len(quality))
    group = np.array(groups, object)[random.integers(2, size=len(quality))]
    names = np.array([f"E{number:07d}" for number in range(len(quality))], object)

    def reads(responses, read_type, raters=None, error=0.4, **fields):
        if raters is not None:
            fields |= {"rater_id": ids[raters], "team": teams[raters], "seconds": random.gamma(9, 15, len(responses))}
        is_code = (responses % 53 == 52) & (read_type != "check")
        for domain in domains:
            scores = (quality[responses] + random.normal(0, error, len(responses))).round().clip(1, 5)
            yield Rows.of(
                pool=pool,
                response_id=names[responses],
                domain=domain,
                score=np.where(is_code, np.nan, scores),
                condition_code=np.where(is_code, "off topic", ""),
                groups={"group": group[responses]},
                rated_at=np.datetime64(START.replace(tzinfo=None)) + (hours[responses] * 3600).astype("timedelta64[s]"),
                read_type=read_type,
                is_independent=read_type in ("first", "second", "check"),
                **fields,
            )

    twice, everyone = live[random.random(len(live)) < 0.25], np.arange(len(ids))
    parts = [
        *reads(live, "first", live % len(ids)),
        *reads(twice, "second", (twice + random.integers(1, len(ids), len(twice))) % len(ids)),
        *reads(papers[2:].repeat(len(ids)), "check", np.tile(everyone, len(papers) - 2)),
        *reads(papers[:2].repeat(len(ids)), "calibration", np.tile(everyone, 2)),
        *reads(papers, "check", error=0, rater_id=expert, is_criterion=True),
        *reads(twice[::20], "resolution", error=0.2, rater_id="LEADER"),
        *reads(live[random.random(len(live)) < 0.05], "back_read", error=0.2, rater_id="LEADER"),
        *reads(live if engine else live[:0], "second", rater_id="ENGINE", is_automated=True),
    ]
    return Rows.joined(parts)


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
