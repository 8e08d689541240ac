"""Puts raters on hold by the retraining rule, within the hourly cap, and tells the platform.

A person has one hold for each pool, because a platform deals out work by pool. The cap counts people.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from monitor._util.phrases import counted
from monitor.alerts.audit import Audit
from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.alarms import clear_alarm, raise_alarm
from monitor.delivery.messages import Messages
from monitor.delivery.routing import may_hear
from monitor.records.alerts import Hold, HoldState, StoredAlert
from monitor.records.messages import Event, Notice
from monitor.storage import results
from monitor.storage.alerts import current_holds, raters_held_since, save_holds

CAP_ALARM = "hold_cap"
SHARE_OF_RATERS = 0.25
ACTIONS: dict[HoldState, str] = {"held": "held", "waiting": "hold_deferred", "trial": "hold_in_trial"}


class Holds:
    """The holds, as one piece of work changes them. Nothing is read from the store until it is needed."""

    def __init__(self, context: Context, now: datetime, audit: Audit, messages: Messages) -> None:
        self._context, self._now, self._audit, self._messages = context, now, audit, messages
        self._rule = context.settings.retraining
        self._changed: dict[str, Hold] = {}

    def of(self, rater_id: str | None) -> list[Hold]:
        """Return a person's holds that have not been released, placed or not."""
        return [] if rater_id is None else list(self._current[rater_id].values())

    def consider(self, alert: StoredAlert, pools: Sequence[str] | None = None) -> list[Hold]:
        """Hold the alert's rater if the rule says so, in all of its pools or those given. Return the new holds."""
        concern, rater_id = alert.concern, alert.key.rater_id
        if rater_id is None or not self._rule_covers(alert):
            return []
        grounds, new = {alert.id: alert.key.detector}, []
        for pool in pools or concern.pools:
            if hold := self._current[rater_id].get(pool):
                self._keep(hold.model_copy(update={"grounds": hold.grounds | grounds}))
                continue
            hold = Hold(
                id=str(uuid.uuid4()),
                pool=pool,
                rater_id=rater_id,
                team=concern.team,
                is_automated=concern.is_automated,
                state="waiting",
                grounds=grounds,
                requested_at=self._now,
            )
            new.append(hold)
        return self._enter(new, alert)

    def overdue(self) -> Iterator[list[Hold]]:
        """Yield each person's holds that the cap or trial mode kept back and no longer does, oldest first."""
        for rater_id in list(self._current):
            kept_back = [hold for hold in self.of(rater_id) if hold.state != "held"]
            if due := [hold for hold in kept_back if self._allowed_state(rater_id) not in (hold.state, "waiting")]:
                yield due

    def place(self, holds: list[Hold], alerts: list[StoredAlert]) -> list[Hold]:
        """Place a person's overdue holds, and cancel those whose alerts the rule no longer covers."""
        placed = []
        for alert in filter(self._rule_covers, alerts):
            placed += self._enter([hold for hold in holds if alert.id in hold.grounds], alert)
            holds = [hold for hold in holds if alert.id not in hold.grounds]
        self.release(holds, "The retraining rule no longer applies.")
        return placed

    def resting_on(self, alert: StoredAlert) -> list[Hold]:
        return [hold for hold in self.of(alert.key.rater_id) if alert.id in hold.grounds]

    def drop(self, alert: StoredAlert, reason: str, pools: Collection[str] | None = None) -> list[Hold]:
        """Take an alert out of the grounds of its holds, in all pools or those given. Return the holds released."""
        groundless = []
        for hold in self.resting_on(alert):
            if pools is None or hold.pool in pools:
                if grounds := {other: detector for other, detector in hold.grounds.items() if other != alert.id}:
                    self._keep(hold.model_copy(update={"grounds": grounds}))
                else:
                    groundless.append(hold)
        return self.release(groundless, reason)

    def release(self, holds: Sequence[Hold], reason: str, note: str = "") -> list[Hold]:
        """End some of one person's holds, and return those that had been placed. `note` is only for the audit trail."""
        for hold in holds:
            del self._current[hold.rater_id][hold.pool]
            self._changed[hold.id] = hold.model_copy(update={"state": "released"})
        released = [self._changed[hold.id] for hold in holds if hold.state == "held"]
        cancelled = [hold for hold in holds if hold.state != "held"]
        for action, ended in (("released", released), ("hold_cancelled", cancelled)):
            if ended:
                self._audit.note_rater(ended[0].rater_id, [hold.pool for hold in ended], action, note or reason)
        for hold in released:
            elsewhere = [other.pool for other in self.of(hold.rater_id) if other.state == "held"]
            self._tell_platform(hold, "release", wording.hold_notice([hold], reason, still_held_in=elsewhere))
        return released

    def save(self) -> None:
        if not self._changed:
            return
        save_holds(self._context.store, self._changed.values())
        if waiting := sum(any(hold.state == "waiting" for hold in self.of(rater_id)) for rater_id in self._current):
            message = (
                f"The hourly cap on holds has been reached, with {counted(waiting, 'more rater')} to hold. Look for a "
                "common cause, such as a bad batch of check papers. The holds will be placed as the cap allows, "
                "unless the alerts are dismissed or the raters released first."
            )
            raise_alarm(self._context, CAP_ALARM, message, self._now)
        else:
            clear_alarm(self._context, CAP_ALARM, self._now)

    @cached_property
    def _current(self) -> defaultdict[str, dict[str, Hold]]:
        """By rater, then by pool."""
        current: defaultdict[str, dict[str, Hold]] = defaultdict(dict)
        for hold in current_holds(self._context.store):
            current[hold.rater_id][hold.pool] = hold
        return current

    @cached_property
    def _held_this_hour(self) -> set[str]:
        return raters_held_since(self._context.store, self._now - timedelta(hours=1))

    @cached_property
    def _default_cap(self) -> int:
        people = {rater.rater_id for rater in results.statuses(self._context.store) if rater.status != "expert"}
        return max(1, int(SHARE_OF_RATERS * len(people)))

    def _rule_covers(self, alert: StoredAlert) -> bool:
        rule = self._rule
        return (
            rule is not None
            and alert.key.detector in rule.detectors
            and alert.level in ("act", rule.level)
            and not alert.concern.good_news
        )

    def _allowed_state(self, rater_id: str) -> HoldState:
        if self._rule is None:
            return "released"
        if self._rule.trial:
            return "trial"
        is_counted = rater_id in self._held_this_hour or any(hold.state == "held" for hold in self.of(rater_id))
        has_room = len(self._held_this_hour) < (self._rule.max_holds_per_hour or self._default_cap)
        return "held" if is_counted or has_room else "waiting"

    def _enter(self, holds: list[Hold], alert: StoredAlert) -> list[Hold]:
        """Put one person's holds in the state that the rule allows now."""
        if not holds:
            return []
        state = self._allowed_state(holds[0].rater_id)
        holds = [hold.model_copy(update={"state": state}) for hold in holds]
        if state == "held" and self._rule:
            channel = self._rule.channel
            holds = [hold.model_copy(update={"placed_at": self._now, "channel": channel}) for hold in holds]
            self._held_this_hour.add(holds[0].rater_id)
            reason = alert.concern.message if channel and may_hear(self._context.settings, channel, [alert]) else ""
            for hold in holds:
                self._tell_platform(hold, "hold", wording.hold_notice([hold], reason))
        self._audit.note_alert(alert, ACTIONS[state], wording.hold_news(holds))
        for hold in holds:
            self._keep(hold)
        return holds

    def _keep(self, hold: Hold) -> None:
        self._current[hold.rater_id][hold.pool] = self._changed[hold.id] = hold

    def _tell_platform(self, hold: Hold, event: Event, notice: Notice) -> None:
        self._messages.add_alone(hold.channel, event, notice, topic=json.dumps([hold.pool, hold.rater_id]))
