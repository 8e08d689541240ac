"""The daily digest: the active alerts, the `watch` items, and the daily report."""

from collections import Counter
from datetime import datetime, timedelta

from monitor.alerts.times import stated_zone
from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.messages import Messages
from monitor.delivery.routing import alert_channels, digest_channels, routed_channels
from monitor.records.alerts import Hold, StoredAlert
from monitor.records.messages import Notice, Table
from monitor.reporting import daily
from monitor.settings import Settings
from monitor.storage import ratings
from monitor.storage.alerts import active_alerts, current_holds
from monitor.storage.digests import last_digest, mark_digest

MOST_ITEMS = 20
"""Of each level."""
LEVELS = {"act": "To act on", "watch": "To watch"}
COLUMNS = ("Rater", "Against", "Scores", "Exact %", "Adjacent %", "Kappa", "Difference", "Day")


def queue_digest_if_due(context: Context, now: datetime) -> None:
    """Queue one digest, however many were missed. A day with no ratings and no news has none."""
    settings, store = context.settings, context.store
    if not settings.digest.enabled or not (channels := digest_channels(settings)):
        return
    if (last := last_digest(store)) is None:
        mark_digest(store, now, -1)
        return
    since, after_arrival = last
    if _latest_due_time(settings, now) <= since:
        return

    latest_arrival = ratings.latest_arrival(store)
    alerts = [alert for alert in active_alerts(store) if alert.state != "silenced"]
    messages = Messages(context, now)
    if latest_arrival > after_arrival or any(alert.changed_at > since for alert in alerts):
        lines = daily.lines_since(context, after_arrival)
        holds = [hold for hold in current_holds(store) if hold.state == "held"]
        for channel in channels:
            its_alerts = [alert for alert in alerts if channel in alert_channels(settings, alert)]
            its_holds = [hold for hold in holds if _follows(settings, channel, hold.pool, hold.team)]
            its_lines = [line for line in lines if _follows(settings, channel, line.pool, line.team)]
            if its_alerts or its_lines or not settings.routes:
                notices = [_summary(settings, its_alerts, its_holds), *_items(settings, its_alerts)]
                if its_lines:
                    notices.append(_report(settings, its_lines))
                attachment = daily.table(its_lines) if its_lines else None
                messages.add_batch(channel, "digest", notices, _agreement_table(its_lines), attachment)
    with store.transaction():
        messages.queue()
        mark_digest(store, now, latest_arrival)


def _latest_due_time(settings: Settings, now: datetime) -> datetime:
    at, zone = settings.digest.at, settings.digest.time_zone or stated_zone(settings)
    today = now.astimezone(zone).date()
    days = (today, today - timedelta(days=1))
    times = (datetime.combine(day, at, at.tzinfo or zone).astimezone() for day in days)
    return next((time for time in times if time <= now), now - timedelta(days=1))


def _follows(settings: Settings, channel: str, pool: str, team: str | None) -> bool:
    """Say whether a channel's digest covers a rater: no route mentions the channel, or one takes in the rater."""
    if all(channel not in route.channels for route in settings.routes):
        return True
    return channel in routed_channels(settings, [pool], team)


def _summary(settings: Settings, alerts: list[StoredAlert], holds: list[Hold]) -> Notice:
    levels = Counter(alert.level for alert in alerts)
    unanswered = sum(alert.needs_answer for alert in alerts)
    held = len({hold.rater_id for hold in holds})
    text = (
        f"Alerts to act on: {levels['act']}, of which {unanswered} not acknowledged. "
        f"Items to watch: {levels['watch']}. Raters on hold: {held}."
    )
    if max(levels.values(), default=0) > MOST_ITEMS:
        text += f" The newest {MOST_ITEMS} of each level follow, and the dashboard has them all."
    facts = {"act": levels["act"], "unacknowledged": unanswered, "watch": levels["watch"], "holds": held}
    return Notice(heading="Where things stand", text=text, link=settings.web.address, facts={**facts})


def _items(settings: Settings, alerts: list[StoredAlert]) -> list[Notice]:
    newest_first = sorted(alerts, key=lambda alert: alert.raised_at, reverse=True)
    return [
        wording.alert_notice(
            settings, alert, f"{LEVELS[level]} ({wording.state(settings, alert)}): {alert.concern.message}"
        )
        for level in LEVELS
        for alert in [alert for alert in newest_first if alert.level == level][:MOST_ITEMS]
    ]


def _report(settings: Settings, lines: list[daily.Line]) -> Notice:
    text = wording.paragraphs(*daily.summary(lines).splitlines()) or "No team or rater missed a threshold."
    return Notice(heading="Daily report", text=text, link=f"{settings.web.address}daily")


def _agreement_table(lines: list[daily.Line]) -> Table | None:
    """Return the raters' part of the daily report, narrow enough to read in a message."""
    rows = [(line, row) for line in lines if line.rater_id for row in line.agreement.values()]
    cells = tuple(
        (
            wording.in_pools(line.rater_id or "", [line.pool]),
            row.against,
            row.scores,
            round(100 * row.exact),
            round(100 * row.adjacent),
            row.kappa and round(row.kappa, 2),
            row.mean_difference and round(row.mean_difference, 2),
            line.day and line.day.isoformat(),
        )
        for line, row in sorted(rows, key=lambda pair: pair[1].exact)
    )
    return Table(title="Agreement, lowest first", columns=COLUMNS, rows=cells) if cells else None
