"""Turns what monitoring concludes into alerts, and decides which of it is news."""

import hashlib
from collections import defaultdict
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python

from monitor.alerts import probation
from monitor.alerts.changes import AlertChanges, changing_alerts
from monitor.context import Context
from monitor.delivery import wording
from monitor.records.alerts import StoredAlert
from monitor.records.concerns import Concern, ConcernKey, Conclusions, Verdict
from monitor.records.results import Interval
from monitor.storage.alerts import alerts_about, save_rescore_lists


def record(context: Context, conclusions: Conclusions, *, now: datetime, ratings_seen: int) -> None:
    """Raise, update and end alerts, with their holds and messages, in the caller's transaction if there is one."""
    if not conclusions:
        return
    reported = {concern.key: concern for concern in conclusions.concerns}
    endings = {verdict.key: verdict for verdict in conclusions.verdicts}
    names = {key.name for key in (*reported, *endings, *conclusions.rescore_lists)}
    names |= {verdict.rater_id for verdict in conclusions.probation_verdicts}
    with changing_alerts(context, now) as work:
        stored = alerts_about(context.store, names)
        recovered = probation.judge(work, conclusions.probation_verdicts, stored)
        by_key: defaultdict[ConcernKey, list[StoredAlert]] = defaultdict(list)
        for alert in sorted(map(work.current, stored), key=_precedence):
            by_key[alert.key].append(alert)

        # Concerns come before endings, so that a hold is not released and placed again when its cause is renamed.
        for key, concern in reported.items():
            if key in endings or key in recovered:
                continue
            if unended := [alert for alert in by_key[key] if not alert.ended]:
                _update(work, unended, concern, ratings_seen)
            else:
                episode = 1 + max((alert.episode for alert in by_key[key]), default=0)
                by_key[key].append(_raise(work, concern, episode, ratings_seen))
        for key, verdict in endings.items():
            for alert in by_key[key]:
                if not alert.ended:
                    _end(work, alert, verdict)
        lists = {by_key[key][-1].id: rows for key, rows in conclusions.rescore_lists.items() if by_key[key]}
        save_rescore_lists(context.store, lists)


def clearly_worse(known: Interval | None, size: Interval | None) -> bool:
    """Say whether the whole of the new interval is farther from zero than any of the known one."""
    if known is None or size is None:
        return False
    return max(size.lower, -size.upper) > max(abs(known.lower), abs(known.upper))


def _precedence(alert: StoredAlert) -> tuple[int, ...]:
    """Sort a key's alerts so that the one that takes its reports comes last.

    Only a store from format 1, in which each pool raised its own alerts, has several that have not ended. People
    have already heard of one at `act`, so reports go to that one.
    """
    return (0, alert.episode) if alert.ended else (1, alert.level == "act", alert.is_active)


def _raise(work: AlertChanges, concern: Concern, episode: int, ratings_seen: int) -> StoredAlert:
    identity = f"{concern.key.model_dump_json()} {episode} {ratings_seen}"
    alert = StoredAlert(
        id=f"a{hashlib.sha256(identity.encode()).hexdigest()[:11]}",
        episode=episode,
        concern=concern,
        as_raised=(_as_raised(concern, work.now, ratings_seen),),
        raised_at=work.now,
        changed_at=work.now,
        known_size=concern.size,
    )
    return _escalate(work, alert, f"raised_{concern.level}")


def _update(work: AlertChanges, unended: list[StoredAlert], concern: Concern, ratings_seen: int) -> None:
    """Bring the last of a key's alerts up to date. What any of them has already said at its level is not news."""
    alert = unended[-1]
    known = [each for each in unended if each.level == alert.level]
    if alert.level == "act":
        concern = concern.model_copy(update={"level": "act"})
    if concern == alert.concern:
        return
    before, alert = alert.concern, work.change(alert, concern=concern)
    if concern.level != before.level:
        as_raised = (*alert.as_raised, _as_raised(concern, work.now, ratings_seen))
        _escalate(work, work.change(alert, as_raised=as_raised, raised_at=work.now), "raised_act")
    elif all(clearly_worse(each.known_size, concern.size) for each in known) and not concern.good_news:
        _escalate(work, alert, "worsened")
    elif added := [pool for pool in concern.pools if all(pool not in each.concern.pools for each in known)]:
        if work.holds.resting_on(alert):  # a rater who was released by hand stays released
            work.tell_of_holds(work.holds.consider(alert, added), [alert])
        work.introduce(alert)

    if left := [pool for pool in before.pools if pool not in concern.pools]:
        why = "The fault has turned out to be confined to other pools."
        work.tell_of_holds(work.holds.drop(alert, why, left), [alert], why)


def _escalate(work: AlertChanges, alert: StoredAlert, action: str) -> StoredAlert:
    """Open an alert that is new, has risen or has worsened, apply the retraining rule, and tell people."""
    alert = work.change(alert, known_size=alert.concern.size)
    if alert.state != "silenced":
        alert = work.change(alert, state="open", changed_at=work.now, changed_by=work.who, note="")
    work.audit.note_alert(alert, action, alert.concern.message)
    placed = work.holds.consider(alert)
    if alert.level == "watch" or alert.state == "silenced":
        work.tell_of_holds(placed, [alert])
    return work.announce(alert, "worsened", "This is clearly worse than when it was last reported.")


def _as_raised(concern: Concern, now: datetime, ratings_seen: int) -> dict[str, Any]:
    return concern.published() | {"ratings_seen": ratings_seen, "raised_at": to_jsonable_python(now)}


def _end(work: AlertChanges, alert: StoredAlert, verdict: Verdict) -> None:
    was_active = alert.is_active
    alert = work.end(alert, verdict)
    if was_active:
        released = work.holds.drop(alert, f"The alert was {alert.state}.")
        texts = verdict.message, f"The alert said: {alert.concern.message}", wording.hold_news(released)
        notice = wording.alert_notice(work.settings, alert, *texts)
        work.messages.add(work.audience([alert]), verdict.outcome, notice)
