"""One piece of work on alerts. Its changes, audit events, holds and messages are saved together or not at all."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from monitor.alerts.audit import Audit
from monitor.alerts.holds import Holds
from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.messages import Messages
from monitor.delivery.routing import alert_channels, may_hear
from monitor.records.alerts import MONITOR, Hold, State, StoredAlert
from monitor.records.concerns import ProbationVerdict, Verdict
from monitor.records.messages import Event, Notice
from monitor.storage.alerts import save_alerts


class AlertChanges:
    def __init__(self, context: Context, now: datetime, who: str) -> None:
        self.settings, self.store, self.now, self.who = context.settings, context.store, now, who
        self.audit = Audit(context, now, who)
        self.messages = Messages(context, now)
        self.holds = Holds(context, now, self.audit, self.messages)
        self._changed: dict[str, StoredAlert] = {}

    def current(self, alert: StoredAlert) -> StoredAlert:
        """Return an alert with the changes made to it so far."""
        return self._changed.get(alert.id, alert)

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
        alert = self.change(
            alert, state=state, changed_at=self.now, changed_by=self.who, note=why, silenced_until=until
        )
        self.audit.note_alert(alert, action or state, why, fit_id)
        return alert

    def end(self, alert: StoredAlert, verdict: Verdict | ProbationVerdict) -> StoredAlert:
        """Close an alert for good. One that a person dismissed stays so."""
        if alert.is_active:
            state: State = "withdrawn" if verdict.outcome == "withdrawn" else "resolved"
            alert = self.move(alert, state, verdict.message, fit_id=verdict.fit_id)
        return self.change(alert, ended=True)

    def announce(self, alert: StoredAlert, event: Event, preface: str = "") -> StoredAlert:
        """Tell every channel that an open `act` alert is routed to."""
        if not alert.needs_answer:
            return alert
        if told := [name for name in alert_channels(self.settings, alert) if name in alert.told_channels]:
            self.messages.add(told, event, self._notice(alert, preface))
        return self.change(self.introduce(alert), told_at=self.now, known_size=alert.concern.size)

    def introduce(self, alert: StoredAlert) -> StoredAlert:
        """Send an open `act` alert to those of its channels that have not heard of it."""
        new = [name for name in alert_channels(self.settings, alert) if name not in alert.told_channels]
        if not new or not alert.needs_answer:
            return alert
        self.messages.add(new, "alert", self._notice(alert))
        return self.change(alert, told_at=self.now, told_channels=(*alert.told_channels, *new))

    def audience(self, alerts: Iterable[StoredAlert]) -> list[str]:
        """Return the channels that were told of these alerts, and still may be."""
        told = (name for alert in alerts for name in alert.told_channels if may_hear(self.settings, name, [alert]))
        return list(dict.fromkeys(told))

    def tell_of_holds(self, holds: Sequence[Hold], alerts: Sequence[StoredAlert], reason: str = "") -> None:
        """Tell people of a change to one person's holds that no other message will mention."""
        if holds:
            routed = (channel for alert in alerts for channel in alert_channels(self.settings, alert, "act"))
            people = (channel for channel in (*routed, *self.audience(alerts)) if channel != holds[0].channel)
            self.messages.add(people, "update", wording.hold_notice(holds, reason, state=holds[0].state))

    def save(self) -> None:
        save_alerts(self.store, self._changed.values())
        self.audit.save()
        self.messages.queue()
        self.holds.save()

    def _notice(self, alert: StoredAlert, preface: str = "") -> Notice:
        holds = self.holds.of(alert.key.rater_id) if self.settings.retraining else []
        texts = preface, *wording.describe(alert.concern), wording.hold_news(holds)
        return wording.alert_notice(self.settings, alert, *texts)


@contextmanager
def changing_alerts(context: Context, now: datetime, who: str = MONITOR) -> Iterator[AlertChanges]:
    with context.store.transaction():
        work = AlertChanges(context, now, who)
        yield work
        work.save()
