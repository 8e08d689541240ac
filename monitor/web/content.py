"""What there is to show. The pages, the JSON API and the reports all take it from here."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import pyarrow as pa

from monitor._util.threads import in_thread
from monitor.commands.health import health
from monitor.context import Context
from monitor.errors import MonitorError
from monitor.records.alerts import AuditEvent, Hold, Retraining, State, StoredAlert
from monitor.records.concerns import Concern
from monitor.records.results import PoolSummary, RaterFit, RaterSummary, TrendPoint
from monitor.settings.intake import ScaleSettings
from monitor.storage import results, views
from monitor.storage.agreement import Agreement, agreement
from monitor.storage.alerts import audit_trail, current_holds, find_alerts, retrainings, standing_alerts
from monitor.storage.scores import Selection
from monitor.storage.store import Store
from monitor.web.score_use import ScoreUse, score_use

STANDINGS = ("alert", "watch", "fit failed", "dismissed", "not enough evidence yet", "no problem found", "expert")
"""Most urgent first."""


class NotFoundError(MonitorError):
    """The store has no such alert, rater or pool."""


class ShownAlert(Concern):
    """An alert as it stands now."""

    id: str
    pool: str
    rater_id: str | None
    about: str
    detector: str
    subject: str
    attribute: str | None
    group: str | None
    state: State
    raised_at: datetime
    changed_at: datetime
    note: str
    silenced_until: datetime | None
    standing: bool
    """Open, acknowledged or silenced."""
    ended: bool

    @classmethod
    def of(cls, alert: StoredAlert) -> Self:
        taken = "id", "level", "state", "changed_at", "note", "silenced_until", "standing", "ended"
        fields = vars(alert.concern) | {name: getattr(alert, name) for name in taken}
        fields |= alert.key.model_dump(exclude={"name"}) | {"rater_id": alert.key.rater_id}
        return cls(**fields, pool=next(iter(alert.concern.pools), ""), raised_at=alert.raised_at)

    @property
    def is_problem(self) -> bool:
        return self.standing and not self.good_news

    @property
    def needs_answer(self) -> bool:
        return self.level == "act" and self.state == "open"

    @property
    def is_told(self) -> bool:
        """Whether it belongs on the rater's own sheet: a suspicion that is only being watched does not."""
        return self.standing and (self.level == "act" or self.good_news)


class ShownRater(RaterSummary):
    standing: str  # type: ignore[assignment]
    """One of `STANDINGS`."""
    detectors: tuple[str, ...]
    """Those with an alert that stands."""


@dataclass(frozen=True)
class Overview:
    alerts: list[ShownAlert]
    holds: list[Hold]
    probations: list[Retraining]
    health: dict[str, Any]
    pools: list[PoolSummary]


@dataclass(frozen=True)
class AlertDetail:
    alert: ShownAlert
    history: list[AuditEvent]


@dataclass(frozen=True)
class RaterDetail:
    rater: ShownRater
    fit: RaterFit | None
    trend: list[TrendPoint]
    score_use: list[ScoreUse]
    agreement: list[Agreement]
    alerts: list[ShownAlert]
    hold: Hold | None
    retrainings: list[Retraining]
    history: list[AuditEvent]


@dataclass(frozen=True)
class PoolDetail:
    pool: PoolSummary
    raters: list[ShownRater]
    alerts: list[ShownAlert]
    estimates: pa.Table
    daily_agreement: Future[list[Agreement]]
    """In a large pool this takes as long to count as the plots take to draw, so the two go on at once."""


def overview(context: Context) -> Overview:
    store = context.store
    return Overview(
        alerts=_by_urgency(standing_alerts(store)),
        holds=current_holds(store),
        probations=retrainings(store, pending=True),
        health=health(context),
        pools=results.pools(store),
    )


def all_alerts(store: Store) -> list[ShownAlert]:
    return _by_urgency(find_alerts(store))


def alert_detail(store: Store, alert_id: str) -> AlertDetail:
    for alert in find_alerts(store, alert_id=alert_id):
        return AlertDetail(ShownAlert.of(alert), audit_trail(store, alert_id=alert_id))
    raise NotFoundError(f"There is no alert {alert_id!r} in this window.")


def rater_detail(context: Context, pool: str, rater_id: str) -> RaterDetail:
    store = context.store
    alerts = _by_urgency(find_alerts(store, pool=pool, rater_id=rater_id))
    found = _shown_raters((rater for rater in results.raters(store, pool) if rater.rater_id == rater_id), alerts)
    if not found:
        raise NotFoundError(f"There is no rater {rater_id!r}" + (f" in pool {pool!r}." if pool else "."))
    return RaterDetail(
        rater=found[0],
        fit=results.rater_fits(store, pool, rater_id).get(rater_id),
        trend=results.trend(store, pool, rater_id),
        score_use=score_use(store, _find_pool(store, pool), rater_id, context.settings.scale),
        agreement=agreement(
            store, context.settings.scale, Selection(pool=pool, rater_ids=[rater_id]), "pool", "rater_id"
        ),
        alerts=alerts,
        hold=next((hold for hold in current_holds(store) if (hold.pool, hold.rater_id) == (pool, rater_id)), None),
        retrainings=retrainings(store, pool, rater_id),
        history=audit_trail(store, pool=pool, rater_id=rater_id),
    )


def pool_detail(store: Store, pool: str) -> PoolDetail:
    summary = _find_pool(store, pool)
    daily_agreement = in_thread(lambda: agreement(store, ScaleSettings(), Selection(pool=pool), "pool", "day"))
    alerts = _by_urgency(alert for alert in standing_alerts(store) if pool in alert.concern.pools)
    return PoolDetail(
        pool=summary,
        raters=_shown_raters(results.raters(store, pool), alerts),
        alerts=alerts,
        estimates=views.estimates(store, pool),
        daily_agreement=daily_agreement,
    )


ORDERS: dict[str, Callable[[ShownRater], Any]] = {
    "standing": lambda rater: STANDINGS.index(rater.standing),
    "rater": lambda rater: natural_order(rater.rater_id),
    "pool": lambda rater: natural_order(rater.pool),
    "team": lambda rater: natural_order(rater.team) if rater.team else None,
    "responses": lambda rater: rater.responses,
    "severity": lambda rater: rater.severity and rater.severity.mean,
    "centrality": lambda rater: rater.centrality and rater.centrality.mean,
    "discrimination": lambda rater: rater.discrimination and rater.discrimination.mean,
    "gap": lambda rater: max((abs(gap.severity.mean) for gap in rater.gaps), default=None),
}


def all_raters(store: Store, pool: str | None = None) -> list[ShownRater]:
    return _shown_raters(results.raters(store, pool), map(ShownAlert.of, standing_alerts(store)))


def find_raters(raters: Iterable[ShownRater], search: str = "", sort: str = "standing") -> list[ShownRater]:
    """Return the raters whose id, team, pool or standing contains `search`. A minus before `sort` reverses it."""
    if not (order := ORDERS.get(sort.removeprefix("-"))):
        raise MonitorError(f"Raters cannot be sorted by {sort!r}. Choose from: {', '.join(ORDERS)}.")
    wanted = search.strip().casefold()
    found = [
        rater
        for rater in raters
        if any(wanted in text.casefold() for text in (rater.rater_id, rater.team or "", rater.pool, rater.standing))
    ]
    known = sorted((rater for rater in found if order(rater) is not None), key=order, reverse=sort.startswith("-"))
    return known + [rater for rater in found if order(rater) is None]


def _find_pool(store: Store, pool: str) -> PoolSummary:
    for summary in results.pools(store):
        if summary.pool == pool:
            return summary
    raise NotFoundError(f"There are no results for pool {pool!r}." if pool else "There are no results yet.")


def _by_urgency(alerts: Iterable[StoredAlert]) -> list[ShownAlert]:
    """Unanswered `act` alerts come first, largest first; closed ones come last, latest first."""

    def urgency(alert: ShownAlert) -> tuple[float, ...]:
        if not alert.standing:
            return 2, -alert.changed_at.timestamp()
        return alert.good_news, alert.level != "act", alert.state != "open", -abs(alert.size.mean if alert.size else 0)

    return sorted(map(ShownAlert.of, alerts), key=urgency)


def _shown_raters(raters: Iterable[RaterSummary], alerts: Iterable[ShownAlert]) -> list[ShownRater]:
    """A standing follows the alerts as people have left them, so that a dismissed one no longer marks a rater."""
    problems: dict[tuple[str, str | None], list[ShownAlert]] = {}
    for alert in alerts:
        if alert.is_problem:
            for pool in alert.pools:
                problems.setdefault((pool, alert.rater_id), []).append(alert)
    shown = []
    for rater in sorted(raters, key=lambda rater: (rater.pool, natural_order(rater.rater_id))):
        theirs = problems.get((rater.pool, rater.rater_id), [])
        standing = rater.standing_given([alert.level for alert in theirs])
        detectors = tuple(alert.detector for alert in theirs)
        shown.append(ShownRater(**vars(rater) | {"standing": standing, "detectors": detectors}))
    return shown


def natural_order(text: str) -> list[str]:
    """Sort R2 before R10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text.casefold())]
