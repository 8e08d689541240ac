"""Which channels hear what."""

from collections.abc import Collection, Iterable

from monitor.records.alerts import StoredAlert
from monitor.records.results import Level
from monitor.settings import Settings


def routed_channels(
    settings: Settings,
    pools: Collection[str],
    team: str | None,
    detector: str | None = None,
    level: Level | None = None,
) -> list[str]:
    """Return the channels of every route that matches, or else the default ones. No detector or level means any."""
    matched = [
        channel
        for route in settings.routes
        if (not route.pools or any(pool in route.pools for pool in pools))
        and (not route.teams or team in route.teams)
        and (not route.detectors or detector is None or detector in route.detectors)
        and (not route.levels or level is None or level in route.levels)
        for channel in route.channels
    ]
    return configured(settings, matched or settings.alerting.default_channels or settings.channels)


def alert_channels(settings: Settings, alert: StoredAlert, level: Level | None = None) -> list[str]:
    concern = alert.concern
    if concern.about_fairness and settings.alerting.fairness_channels:
        return configured(settings, settings.alerting.fairness_channels)
    return routed_channels(settings, concern.pools, concern.team, alert.key.detector, level or alert.level)


def may_hear(settings: Settings, channel: str, alerts: Iterable[StoredAlert]) -> bool:
    """Say whether a channel may be given the words of all these alerts."""
    kept_to = settings.alerting.fairness_channels
    return not kept_to or channel in kept_to or not any(alert.concern.about_fairness for alert in alerts)


def alarm_channels(settings: Settings, silent: str | None) -> list[str]:
    """Return where an alarm goes. If the only channel named for alarms is the silent one, all the others hear."""
    named = [channel for channel in settings.alerting.trouble_channels if channel != silent]
    return configured(settings, named or (channel for channel in settings.channels if channel != silent))


def digest_channels(settings: Settings) -> list[str]:
    """Unless it is named, the platform gets no digest. The `watch` items would tell it why reads are asked for."""
    platforms = {each.channel for each in (settings.retraining, settings.rereads) if each}
    return configured(
        settings, settings.digest.channels or (name for name in settings.channels if name not in platforms)
    )


def configured(settings: Settings, channels: Iterable[str | None]) -> list[str]:
    """Return those of the channels that exist, once each. A replay has none."""
    return [channel for channel in dict.fromkeys(channels) if channel is not None and channel in settings.channels]
