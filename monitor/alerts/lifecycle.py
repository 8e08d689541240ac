"""Turns what monitoring concludes into alerts, and decides which of it is news."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

from monitor.alerts import probation
from monitor.alerts.changes import AlertChanges, changing_alerts
from monitor.context import Context
from monitor.delivery import wording
from monitor.records.alerts import Raising, StoredAlert, concern_key
from monitor.records.results import Concern, Interval, Verdict
from monitor.storage.alerts import alerts_about


def record(
    context: Context, concerns: Sequence[Concern], verdicts: Sequence[Verdict], *, now: datetime, ratings_seen: int
) -> None:
    """Raise, update and end alerts, with their holds and messages, in the caller's transaction if there is one."""
    if not concerns and not verdicts:
        return
    reported = {concern_key(concern): concern for concern in concerns}
    endings = {concern_key(verdict): verdict for verdict in verdicts if verdict.detector is not None}
    on_probation = [verdict for verdict in verdicts if verdict.detector is None]
    with changing_alerts(context, now) as work:
        stored = alerts_about(context.store, {*reported, *endings}, {each.rater_id or "" for each in on_probation})
        latest = {concern_key(alert.concern): alert for alert in sorted(stored, key=lambda alert: alert.episode)}
        recovered = probation.judge(work, on_probation, latest)
        # Concerns come before endings, so that a hold is not released and placed again when its cause is renamed.
        for key, concern in reported.items():
            if key not in endings and key not in recovered:
                _take_up(work, latest.get(key), concern, ratings_seen)
        for key, verdict in endings.items():
            if key in latest and not latest[key].ended:
                _end(work, latest[key], verdict)


def clearly_worse(known: Interval | None, size: Interval | None) -> bool:
    """Say whether the whole of the new interval is farther from zero than any of the known one."""
    if known is None or size is None:
        return False
    return max(size.lower, -size.upper) > max(abs(known.lower), abs(known.upper))


def _take_up(work: AlertChanges, alert: StoredAlert | None, concern: Concern, ratings_seen: int) -> None:
    raising = Raising(at=work.now, ratings_seen=ratings_seen, concern=concern)
    if alert is None or alert.ended:
        alert, action = _new_alert(raising, alert.episode + 1 if alert else 1), "raised"
    elif (alert.level, concern.level) == ("watch", "act"):
        alert, action = alert.model_copy(update={"raisings": (*alert.raisings, raising)}), "raised"
    elif clearly_worse(alert.known_size, concern.size) and not concern.good_news:
        action = "worsened"
    else:
        if concern != alert.concern:
            work.change(alert, concern=concern)
        return

    alert = work.change(alert, concern=concern, known_size=concern.size)
    if alert.state != "silenced":
        alert = work.change(alert, state="open", changed_at=work.now, note="")
    work.audit.note_alert(alert, f"raised_{alert.level}" if action == "raised" else action, concern.message)
    hold = work.holds.consider(alert)
    if alert.level == "watch" or alert.state == "silenced":
        work.tell_of_hold(hold, [alert])
    work.announce(alert, "worsened", "This is clearly worse than when it was last reported.")


def _new_alert(raising: Raising, episode: int) -> StoredAlert:
    identity = f"{concern_key(raising.concern)} {episode} {raising.ratings_seen}"
    return StoredAlert(
        id=f"a{hashlib.sha256(identity.encode()).hexdigest()[:11]}",
        episode=episode,
        raisings=(raising,),
        concern=raising.concern,
        changed_at=raising.at,
        known_size=raising.concern.size,
    )


def _end(work: AlertChanges, alert: StoredAlert, verdict: Verdict) -> None:
    was_standing = alert.standing
    alert = work.end(alert, verdict)
    if was_standing:
        released = work.holds.drop(alert, f"The alert was {alert.state}.")
        notice = wording.alert_notice(work.settings, alert, verdict.message, wording.hold_news(released))
        work.post.add(work.audience([alert]), "withdrawn" if alert.state == "withdrawn" else "resolved", notice)
