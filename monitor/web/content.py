"""Gathers what each page shows. The JSON API and the reports take the same."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import pyarrow as pa
from werkzeug.exceptions import ServiceUnavailable

from monitor._util.phrases import quoted
from monitor.errors import MonitorError
from monitor.records.alerts import AuditEvent, Hold, Retraining, StoredAlert
from monitor.records.results import PoolSummary, RaterFit, TrendPoint
from monitor.records.scorecards import ScorecardEntry
from monitor.reporting.daily import DailyReport, Line, Unit
from monitor.reporting.people import Person, ShownRater, natural_order
from monitor.reporting.scorecard import with_figures
from monitor.storage.agreement import Agreement, agreement
from monitor.storage.distributions import scoring_days
from monitor.storage.scores import Selection, one_or_all
from monitor.web.access import Access, NotFoundError
from monitor.web.rescoring import QueueHead, Queues, number_asked_for
from monitor.web.work import WorkFigures, work

WHOLE_WINDOW = "all"


@dataclass(frozen=True)
class Overview:
    alerts: list[StoredAlert]
    holds: list[Hold]
    probations: list[Retraining]
    health: dict[str, Any]
    pools: list[PoolSummary]


@dataclass(frozen=True)
class AlertDetail:
    alert: StoredAlert
    holds: list[Hold]
    retrainings: list[Retraining]
    history: list[AuditEvent]


@dataclass(frozen=True)
class PersonDetail:
    person: Person
    alerts: list[StoredAlert]
    holds: list[Hold]
    retrainings: list[Retraining]
    history: list[AuditEvent]
    past: dict[str, ScorecardEntry]
    by_group: list[Agreement]
    """Only for an automated scorer."""
    work: WorkFigures
    rater: ShownRater
    """This and the rest are for one of their pools."""
    fit: RaterFit | None
    trend: list[TrendPoint]


@dataclass(frozen=True)
class TeamSummary:
    team: str
    raters: int
    responses: int
    with_alert: int
    watched: int
    on_hold: int
    has_alert: bool
    """An alert about the team as a whole stands."""


@dataclass(frozen=True)
class TeamDetail:
    team: str
    people: list[Person]
    alerts: list[StoredAlert]
    pools: list[str]
    pool: str
    work: WorkFigures


@dataclass(frozen=True)
class PoolDetail:
    pool: PoolSummary
    raters: list[ShownRater]
    alerts: list[StoredAlert]
    estimates: pa.Table


@dataclass(frozen=True)
class Whose:
    """What a daily report covers; None is all."""

    pool: str | None = None
    team: str | None = None
    rater: str | None = None

    @classmethod
    def asked_for(cls, query: Mapping[str, str]) -> Self:
        return cls(*(query.get(name) or None for name in ("pool", "team", "rater")))

    @property
    def units(self) -> list[Unit]:
        """A pool's line would hold only one team's scores, or a team's only one rater's, so those are left out."""
        return ["rater"] if self.rater else ["team", "rater"] if self.team else ["pool", "team", "rater"]


def overview(access: Access) -> Overview:
    return Overview(
        alerts=[alert for alert in access.alerts if alert.is_active],
        holds=access.holds,
        probations=[each for each in access.retrainings if each.pending],
        health=access.health(),
        pools=list(access.pools.values()),
    )


def alert_detail(access: Access, alert_id: str) -> AlertDetail:
    """A person's releases and retrainings since the alert was first raised are part of its history."""
    alert = access.alert(alert_id)
    rater_id, history = alert.key.rater_id, access.history(alert_id=alert_id)
    if rater_id is not None and history:
        theirs = access.history(rater_id=rater_id)
        history = [event for event in theirs if event.alert_id in (alert_id, None) and event.at >= history[0].at]
    return AlertDetail(alert, _holds(access, rater_id), _retrainings(access, rater_id), history)


def person_detail(access: Access, rater_id: str, pool: str | None = None) -> PersonDetail:
    person = access.person(rater_id)
    rater = in_pool(person, pool)
    return PersonDetail(
        person=person,
        alerts=[alert for alert in access.alerts if alert.key.rater_id == rater_id],
        holds=_holds(access, rater_id),
        retrainings=_retrainings(access, rater_id),
        history=access.history(rater_id=rater_id),
        past=access.past(person),
        by_group=access.agreement_by_group(person) if person.is_automated else [],
        work=work(access.context, Selection(pools=person.pools, rater_ids=[rater_id]), rater.pool),
        rater=rater,
        fit=access.fit(rater),
        trend=access.trend(rater),
    )


def in_pool(person: Person, pool: str | None) -> ShownRater:
    """Without a pool, choose the one where they have scored most, of those in which they have an alert if any."""
    if not pool:
        return max(person.by_pool.values(), key=lambda rater: (bool(rater.detectors), rater.responses))
    if pool not in person.by_pool:
        raise NotFoundError(f"There is no rater {person.rater_id!r} in pool {pool!r}.")
    return person.by_pool[pool]


def team_summaries(access: Access) -> list[TeamSummary]:
    """Teams with an alert of their own come first, and then those with the most members who have one."""
    alerted = {alert.key.name for alert in access.alerts if alert.key.about == "team" and alert.is_active}
    held = {hold.rater_id for hold in access.holds if hold.state == "held"}
    members: dict[str, list[Person]] = {team: [] for team in access.teams}
    for person in access.people():
        if person.team:
            members[person.team].append(person)
    summaries = (
        TeamSummary(
            team=team,
            raters=len(people),
            responses=sum(person.responses for person in people),
            with_alert=sum(person.status == "alert" for person in people),
            watched=sum(person.status == "watch" for person in people),
            on_hold=sum(person.rater_id in held for person in people),
            has_alert=team in alerted,
        )
        for team, people in members.items()
    )
    return sorted(summaries, key=lambda each: (not each.has_alert, -each.with_alert))


def team_detail(access: Access, team: str, pool: str | None = None) -> TeamDetail:
    people = access.people(access.members(team))
    pools = sorted({each for person in people for each in person.pools}, key=natural_order)
    pool = pool if pool in pools and pool is not None else pools[0]
    about = {("team", team), *(("person", person.rater_id) for person in people)}
    alerts = [alert for alert in access.alerts if alert.is_active and (alert.key.about, alert.key.name) in about]
    return TeamDetail(team, people, alerts, pools, pool, work(access.context, Selection(pools=pools, team=team), pool))


def pool_detail(access: Access, name: str) -> PoolDetail:
    pool = access.pool(name)
    return PoolDetail(
        pool=pool,
        raters=[person.by_pool[name] for person in access.people(pool=name)],
        alerts=[alert for alert in access.alerts if alert.is_active and name in alert.concern.pools],
        estimates=access.estimates(pool),
    )


def daily_agreement(access: Access, pool: PoolSummary) -> list[Agreement]:
    settings = access.context.settings
    selection = Selection(zone=settings.detection.time_zone, pools=[pool.pool])
    return agreement(access.context.store, settings.scale, selection, "pool", "day")


def days(access: Access) -> list[date]:
    return scoring_days(access.context.store, Selection(zone=access.context.settings.detection.time_zone))


def chosen_day(text: str | None, days: list[date]) -> date | None:
    """Return the day that was asked for, or else the latest. None stands for the whole window."""
    if not text or text == "latest":
        return max(days, default=None)
    if text == WHOLE_WINDOW:
        return None
    with suppress(ValueError):
        if date.min.year < (day := date.fromisoformat(text)).year < date.max.year:
            return day
    raise MonitorError(f"{quoted(text)} is not a day. Give a date such as 2027-03-09, or latest, or all.")


def daily_lines(
    access: Access, whose: Whose, days: Sequence[date] | None, by_day: bool = True, unit: Unit | None = None
) -> list[Line]:
    """Return the lines of one `unit` or of all, for some `days` or for all."""
    units = [unit] if unit else whose.units
    selection = Selection(pools=one_or_all(whose.pool), team=whose.team, rater_ids=one_or_all(whose.rater), days=days)
    lines = access.report_lines(DailyReport(access.context, selection).lines(units, by_day))
    return sorted(
        lines,
        key=lambda line: (
            units.index(line.unit),
            natural_order(line.pool),
            line.day or date.min,
            natural_order(line.rater_id or line.team or ""),
        ),
    )


def reasons(rereads: pa.Table) -> list[dict[str, Any]]:
    """Count the requests in each state, for each person or team and for chance. The most come first."""
    counts = defaultdict[tuple[str, str], Counter[str]](lambda: Counter(waiting=0, answered=0, lapsed=0))
    for row in rereads.group_by(["about", "name", "state"]).aggregate([([], "count_all")]).to_pylist():
        counts[row["about"], row["name"]].update({row["state"]: row["count_all"], "asked": row["count_all"]})
    rows: list[dict[str, Any]] = [{"about": about, "name": name, **states} for (about, name), states in counts.items()]
    return sorted(rows, key=lambda row: (-row["asked"], row["name"] or ""))


def finished_queue(access: Access, queues: Queues, query: Mapping[str, str]) -> QueueHead:
    """A program or a download can wait longer for the queue than a page can."""
    if queue := access.rescoring_queue(queues, number_asked_for(query), patience=20):
        return queue
    raise ServiceUnavailable("The rescoring queue is being worked out. Ask again in a minute.", retry_after=60)


def scorecard(access: Access) -> list[ScorecardEntry]:
    people = access.people()
    return list(with_figures(access.context, access.scorecard(people), people))


def _holds(access: Access, rater_id: str | None) -> list[Hold]:
    return [hold for hold in access.holds if hold.rater_id == rater_id]


def _retrainings(access: Access, rater_id: str | None) -> list[Retraining]:
    return [each for each in access.retrainings if each.probation.rater_id == rater_id]
