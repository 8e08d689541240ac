"""Puts raters on hold by the retraining rule, within the hourly cap, and tells the platform."""

import json
import uuid
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property

from monitor.alerts.audit import Audit
from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.alarms import clear_alarm, raise_alarm
from monitor.delivery.messages import Messages
from monitor.delivery.routing import may_hear
from monitor.records.alerts import Hold, HoldState, Rater, StoredAlert
from monitor.records.messages import Event, Notice
from monitor.storage import results
from monitor.storage.alerts import current_holds, holds_placed_since, save_holds

CAP_TROUBLE = "hold_cap"
SHARE_OF_POOL = 0.25
ACTIONS: dict[HoldState, str] = {"held": "held", "waiting": "hold_deferred", "trial": "hold_in_trial"}


class Holds:
    """The holds, as one piece of work changes them. Nothing is read from the store until it is needed."""

    def __init__(self, context: Context, now: datetime, audit: Audit, post: Messages) -> None:
        self._context, self._now, self._audit, self._post = context, now, audit, post
        self._rule = context.settings.retraining
        self._changed: dict[str, Hold] = {}

    @cached_property
    def current(self) -> dict[Rater, Hold]:
        return {(hold.pool, hold.rater_id): hold for hold in current_holds(self._context.store)}

    def consider(self, alert: StoredAlert) -> Hold | None:
        """Hold the alert's rater if the rule says so. Return the hold if it is new."""
        concern = alert.concern
        if concern.rater_id is None or not self._rule_covers(alert):
            return None
        grounds = {alert.id: concern.detector}
        if hold := self.current.get((concern.pool, concern.rater_id)):
            self._keep(hold.model_copy(update={"grounds": hold.grounds | grounds}))
            return None
        hold = Hold(
            id=str(uuid.uuid4()),
            pool=concern.pool,
            rater_id=concern.rater_id,
            team=concern.team,
            state="waiting",
            grounds=grounds,
            requested_at=self._now,
        )
        return self._enter(hold, self._allowed_state(hold.pool), alert)

    def overdue(self) -> Iterator[Hold]:
        """Yield, oldest first, the holds that the cap or trial mode kept back and no longer does."""
        for hold in list(self.current.values()):
            if hold.state != "held" and self._allowed_state(hold.pool) not in (hold.state, "waiting"):
                yield hold

    def place(self, hold: Hold, alerts: list[StoredAlert]) -> Hold | None:
        """Act on an overdue hold, unless the rule has changed and no longer covers its alerts."""
        if alert := next(filter(self._rule_covers, alerts), None):
            return self._enter(hold, self._allowed_state(hold.pool), alert)
        return self.release((hold.pool, hold.rater_id), "The retraining rule no longer applies.")

    def drop(self, alert: StoredAlert, reason: str) -> Hold | None:
        """Take away a closed alert from the grounds of a hold. Return the hold if that released it."""
        rater = alert.concern.pool, alert.concern.rater_id or ""
        hold = self.current.get(rater)
        if hold is None or alert.id not in hold.grounds:
            return None
        if len(hold.grounds) == 1:
            return self.release(rater, reason)
        grounds = {alert_id: detector for alert_id, detector in hold.grounds.items() if alert_id != alert.id}
        self._keep(hold.model_copy(update={"grounds": grounds}))
        return None

    def release(self, rater: Rater, reason: str, note: str = "") -> Hold | None:
        """End a rater's hold. Return it if they really were held. A person's note goes only in the audit trail."""
        if (hold := self.current.pop(rater, None)) is None:
            return None
        self._changed[hold.id] = released = hold.model_copy(update={"state": "released"})
        self._audit.note_rater(rater, "released" if hold.state == "held" else "hold_cancelled", note or reason)
        if hold.state != "held":
            return None
        elsewhere = [
            other.pool for other in self.current.values() if other.rater_id == hold.rater_id and other.state == "held"
        ]
        self._tell_platform(released, "release", wording.hold_notice(released, reason, still_held_in=elsewhere))
        return released

    def save(self) -> None:
        if not self._changed:
            return
        save_holds(self._context.store, self._changed.values())
        if waiting := sum(hold.state == "waiting" for hold in self.current.values()):
            message = (
                f"The hourly cap on holds has been reached, with {waiting} more to place. Look for a common cause, "
                "such as a bad batch of check papers. They will be placed as the cap allows, unless their alerts "
                "are dismissed or the raters released first."
            )
            raise_alarm(self._context, CAP_TROUBLE, message, self._now)
        else:
            clear_alarm(self._context, CAP_TROUBLE, self._now)

    def _rule_covers(self, alert: StoredAlert) -> bool:
        rule, concern = self._rule, alert.concern
        return (
            rule is not None
            and concern.detector in rule.detectors
            and alert.level in ("act", rule.level)
            and not concern.good_news
        )

    def _allowed_state(self, pool: str) -> HoldState:
        if self._rule is None:
            return "released"
        if self._rule.trial:
            return "trial"
        cap = self._rule.max_holds_per_hour or max(1, int(SHARE_OF_POOL * self._pool_sizes.get(pool, 0)))
        return "held" if self._placed_this_hour[pool] < cap else "waiting"

    @cached_property
    def _pool_sizes(self) -> dict[str, int]:
        return {summary.pool: summary.raters for summary in results.pools(self._context.store)}

    @cached_property
    def _placed_this_hour(self) -> Counter[str]:
        return Counter(holds_placed_since(self._context.store, self._now - timedelta(hours=1)))

    def _enter(self, hold: Hold, state: HoldState, alert: StoredAlert) -> Hold:
        hold = hold.model_copy(update={"state": state})
        if state == "held" and self._rule:
            channel = self._rule.channel
            hold = hold.model_copy(update={"placed_at": self._now, "channel": channel})
            self._placed_this_hour[hold.pool] += 1
            reason = alert.concern.message if channel and may_hear(self._context.settings, channel, [alert]) else ""
            self._tell_platform(hold, "hold", wording.hold_notice(hold, reason))
        self._audit.note_alert(alert, ACTIONS[state], wording.hold_news(hold))
        self._keep(hold)
        return hold

    def _keep(self, hold: Hold) -> None:
        self.current[hold.pool, hold.rater_id] = self._changed[hold.id] = hold

    def _tell_platform(self, hold: Hold, event: Event, notice: Notice) -> None:
        self._post.add_alone(hold.channel, event, notice, topic=json.dumps([hold.pool, hold.rater_id]))
