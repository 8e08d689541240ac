"""The monitor's own alarms. Each is announced once, however often it is reported, and so is its end."""

from datetime import datetime, timedelta

import structlog

from monitor._util.logs import mask
from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.messages import Messages
from monitor.delivery.routing import trouble_channels
from monitor.records.alerts import Alarm
from monitor.records.messages import Event, Notice, one_line
from monitor.storage.alarms import all_alarms, save_alarm
from monitor.storage.store import Store

QUIET_SPELL = timedelta(minutes=15)
"""A trouble that comes and goes is announced no more often than this."""

log = structlog.get_logger()


def troubles(store: Store) -> list[Alarm]:
    """Return the troubles that stand, oldest first."""
    standing = (trouble for trouble in all_alarms(store).values() if trouble.standing)
    return sorted(standing, key=lambda trouble: (trouble.since, trouble.key))


def raise_alarm(context: Context, key: str, message: str, now: datetime, silent_channel: str | None = None) -> None:
    """Raise the alarm called `key`, or bring its words up to date."""
    message = mask(message)
    with context.store.transaction():
        known = all_alarms(context.store).get(key)
        if known and known.standing:
            trouble = known.model_copy(update={"message": message})
        else:
            log.warning("trouble", key=key, message=message)
            told_at = known.told_at if known else None
            trouble = Alarm(key=key, message=message, since=now, told_at=told_at, silent_channel=silent_channel)
        if _is_news(trouble, now):
            _announce(context, trouble, now)
        elif trouble != known:
            save_alarm(context.store, trouble)


def clear_alarm(context: Context, key: str, now: datetime, afterword: str = "") -> None:
    """End the alarm called `key`, if it stands."""
    if not _standing(context.store, key):  # the usual case, which need not wait for other writers
        return
    with context.store.transaction():
        if trouble := _standing(context.store, key):
            log.info("trouble is over", key=key)
            save_alarm(context.store, trouble.model_copy(update={"standing": False, "told_channels": ()}))
            over = f"This began at {wording.moment(trouble.since)} and is over: {trouble.message}"
            _tell(context, trouble, "trouble_cleared", wording.paragraphs(over, afterword), now)


def announce_lasting_alarms(context: Context, now: datetime) -> None:
    """Announce the troubles that returned within their quiet spell and have outlasted it."""
    with context.store.transaction():
        for trouble in troubles(context.store):
            if _is_news(trouble, now):
                _announce(context, trouble, now)


def _standing(store: Store, key: str) -> Alarm | None:
    return next((trouble for trouble in troubles(store) if trouble.key == key), None)


def _is_news(trouble: Alarm, now: datetime) -> bool:
    return trouble.told_at is None or (not trouble.told and now - trouble.told_at >= QUIET_SPELL)


def _announce(context: Context, trouble: Alarm, now: datetime) -> None:
    channels = tuple(trouble_channels(context.settings, trouble.silent_channel))
    trouble = trouble.model_copy(update={"told": True, "told_at": now, "told_channels": channels})
    save_alarm(context.store, trouble)
    _tell(context, trouble, "trouble", trouble.message, now)


def _tell(context: Context, trouble: Alarm, event: Event, text: str, now: datetime) -> None:
    post = Messages(context, now)
    post.add(trouble.told_channels, event, Notice(heading=one_line(trouble.key), text=text, facts={"key": trouble.key}))
    post.queue()
