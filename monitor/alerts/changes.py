"""One piece of work on alerts. Its changes, audit events, holds and messages are saved together or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from monitor.alerts.audit import MONITOR, Audit
from monitor.alerts.holds import Holds
from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.messages import Messages
from monitor.delivery.routing import alert_channels, may_hear
from monitor.records.alerts import Hold, State, StoredAlert
from monitor.records.messages import Event
from monitor.records.results import Verdict
from monitor.storage.alerts import save_alerts


class AlertChanges:
    def __init__(self, context: Context, now: datetime, who: str) -> None:
        self.settings, self.store, self.now = context.settings, context.store, now
        self.audit = Audit(context, now, who)
        self.post = Messages(context, now)
        self.holds = Holds(context, now, self.audit, self.post)
        self._changed: dict[str, StoredAlert] = {}

    def change(self, alert: StoredAlert, **fields: Any) -> StoredAlert:
        self._changed[alert.id] = changed = alert.model_copy(update=fields)
        return changed

    def move(
        self,
        alert: StoredAlert,
        state: State,
        why: str,
        *,
        action: str = "",
        until: datetime | None = None,
        fit_id: str = "",
    ) -> StoredAlert:
        """Put an alert in a state, and note it in the audit trail."""
        alert = self.change(alert, state=state, changed_at=self.now, note=why, silenced_until=until)
        self.audit.note_alert(alert, action or state, why, fit_id)
        return alert

    def end(self, alert: StoredAlert, verdict: Verdict) -> StoredAlert:
        """Close an alert for good. One that a person dismissed stays so."""
        if alert.standing:
            state: State = "withdrawn" if verdict.outcome == "withdrawn" else "resolved"
            alert = self.move(alert, state, verdict.message, fit_id=verdict.fit_id)
        return self.change(alert, ended=True)

    def announce(self, alert: StoredAlert, event: Event, preface: str = "") -> StoredAlert:
        """Tell the channels that an open `act` alert is routed to. The first they hear of it is always an `alert`."""
        if alert.level != "act" or alert.state != "open":
            return alert
        concern, channels = alert.concern, alert_channels(self.settings, alert)
        if channels:
            hold = self.holds.current.get((concern.pool, concern.rater_id or "")) if self.settings.retraining else None
            texts = preface if alert.told_at else "", *wording.describe(concern), wording.hold_news(hold)
            self.post.add(
                channels, event if alert.told_at else "alert", wording.alert_notice(self.settings, alert, *texts)
            )
        told = tuple(dict.fromkeys([*alert.told_channels, *channels]))
        return self.change(alert, told_at=self.now, told_channels=told, known_size=concern.size)

    def audience(self, alerts: Iterable[StoredAlert]) -> list[str]:
        """Return the channels that were told of these alerts, and still may be."""
        told = (name for alert in alerts for name in alert.told_channels if may_hear(self.settings, name, [alert]))
        return list(dict.fromkeys(told))

    def tell_of_hold(self, hold: Hold | None, alerts: Iterable[StoredAlert], reason: str = "") -> None:
        """Tell people of a change to a hold that no other message will mention."""
        if hold:
            routed = (channel for alert in alerts for channel in alert_channels(self.settings, alert, "act"))
            people = (channel for channel in routed if channel != hold.channel)
            self.post.add(people, "update", wording.hold_notice(hold, reason, state=hold.state))

    def save(self) -> None:
        save_alerts(self.store, self._changed.values())
        self.audit.save()
        self.post.queue()
        self.holds.save()


@contextmanager
def changing_alerts(context: Context, now: datetime, who: str = MONITOR) -> Iterator[AlertChanges]:
    with context.store.transaction():
        work = AlertChanges(context, now, who)
        yield work
        work.save()
