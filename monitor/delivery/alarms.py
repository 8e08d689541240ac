"""The monitor's own alarms. Each is announced once, however often it is reported, and so is its end."""

from datetime import datetime, timedelta

import structlog

from monitor._util.logs import mask
from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.messages import Messages
from monitor.delivery.routing import alarm_channels
from monitor.records.alerts import Alarm
from monitor.records.messages import Event, Notice, one_line
from monitor.storage.alarms import all_alarms, save_alarm
from monitor.storage.store import Store

QUIET_PERIOD = timedelta(minutes=15)
"""An alarm that comes and goes is announced no more often than this."""
HEADINGS = {
    "feed:stale": "no new ratings",
    "feed:unreadable": "the source cannot be read",
    "hold_cap": "too many holds",
    "settings": "new settings were refused",
    "plugins": "a plugin did not load",
    "dashboard": "the dashboard is down",
    "disk": "the disk is nearly full",
    "store": "the store cannot be written",
    "fit": "a fit failed",
}
"""Plain words for the keys that are not. A key such as `channel:leads` is headed "channel leads"."""

log = structlog.get_logger()


def active_alarms(store: Store) -> list[Alarm]:
    """Return the alarms that stand, oldest first."""
    active = (alarm for alarm in all_alarms(store).values() if alarm.is_active)
    return sorted(active, key=lambda alarm: (alarm.since, alarm.key))


def raise_alarm(context: Context, key: str, message: str, now: datetime, silent_channel: str | None = None) -> None:
    """Raise the alarm called `key`, or bring its words up to date."""
    message = mask(message)
    with context.store.transaction():
        known = all_alarms(context.store).get(key)
        if known and known.is_active:
            alarm = known.model_copy(update={"message": message})
        else:
            log.warning("alarm", key=key, message=message)
            told_at = known.told_at if known else None
            alarm = Alarm(key=key, message=message, since=now, told_at=told_at, silent_channel=silent_channel)
        if _is_news(alarm, now):
            _announce(context, alarm, now)
        elif alarm != known:
            save_alarm(context.store, alarm)


def clear_alarm(context: Context, key: str, now: datetime, afterword: str = "") -> None:
    """End the alarm called `key`, if it stands."""
    if not _active(context.store, key):  # the usual case, which need not wait for other writers
        return
    with context.store.transaction():
        if alarm := _active(context.store, key):
            log.info("alarm is over", key=key)
            save_alarm(context.store, alarm.model_copy(update={"is_active": False, "told_channels": ()}))
            over = f"This began at {wording.moment(context.settings, alarm.since)} and is over: {alarm.message}"
            _tell(context, alarm, "trouble_cleared", wording.paragraphs(over, afterword), now)


def announce_lasting_alarms(context: Context, now: datetime) -> None:
    """Announce the alarms that returned within their quiet period and have outlasted it."""
    with context.store.transaction():
        for alarm in active_alarms(context.store):
            if _is_news(alarm, now):
                _announce(context, alarm, now)


def alarm_notice(key: str, text: str) -> Notice:
    kind, _, name = key.partition(":")
    heading = HEADINGS.get(key) or (f"a fit failed in {name}" if kind == "fit" else f"{kind} {name}".strip())
    return Notice(heading=one_line(heading), text=text, facts={"key": key})


def _active(store: Store, key: str) -> Alarm | None:
    return next((alarm for alarm in active_alarms(store) if alarm.key == key), None)


def _is_news(alarm: Alarm, now: datetime) -> bool:
    return alarm.told_at is None or (not alarm.told and abs(now - alarm.told_at) >= QUIET_PERIOD)


def _announce(context: Context, alarm: Alarm, now: datetime) -> None:
    channels = tuple(alarm_channels(context.settings, alarm.silent_channel))
    alarm = alarm.model_copy(update={"told": True, "told_at": now, "told_channels": channels})
    save_alarm(context.store, alarm)
    _tell(context, alarm, "trouble", alarm.message, now)


def _tell(context: Context, alarm: Alarm, event: Event, text: str, now: datetime) -> None:
    messages = Messages(context, now)
    messages.add(alarm.told_channels, event, alarm_notice(alarm.key, text))
    messages.queue()
