"""From retraining to its verdict."""

import uuid
from collections.abc import Collection, Iterable, Sequence

from monitor.alerts.changes import AlertChanges
from monitor.delivery import wording
from monitor.delivery.routing import configured, may_hear, routed_channels
from monitor.records.alerts import Hold, Retraining, StoredAlert
from monitor.records.concerns import ConcernKey, Probation, ProbationVerdict
from monitor.storage.alerts import find_alerts, retrainings, save_retrainings


def start(work: AlertChanges, probation: Probation, their_pools: Sequence[str], note: str) -> Retraining:
    """Start a probation, which replaces any under way and takes over its pools."""
    earlier = retrainings(work.store, rater_id=probation.rater_id, pending=True)
    scopes = [probation.pools, *(each.probation.pools for each in earlier)]
    pools = tuple(sorted({pool for scope in scopes for pool in scope})) if all(scopes) else ()
    probation = probation.model_copy(update={"pools": pools})
    retraining = Retraining(
        id=str(uuid.uuid4()), probation=probation, pools=pools or tuple(their_pools), who=work.who, note=note
    )
    if earlier and _is_repeated(earlier[0], retraining):
        return earlier[0]
    save_retrainings(work.store, [*(each.model_copy(update={"outcome": "superseded"}) for each in earlier), retraining])
    work.audit.note_rater(probation.rater_id, retraining.pools, "retrained", note)
    return retraining


def acknowledge(work: AlertChanges, probation: Probation, keep_open: Collection[str]) -> None:
    """Mark the open alerts that a probation covers as dealt with."""
    for alert in _covered(probation, find_alerts(work.store, rater_id=probation.rater_id)):
        if alert.state == "open" and alert.id not in keep_open:
            work.move(alert, "acknowledged", "Retrained, and now on probation.")


def judge(work: AlertChanges, verdicts: Sequence[ProbationVerdict], alerts: Sequence[StoredAlert]) -> set[ConcernKey]:
    """Record the verdicts, and tell those that are news. Return the keys of the alerts that a recovery has ended."""
    if not verdicts:
        return set()
    latest = {verdict.rater_id: verdict for verdict in verdicts}
    judged, ended = [], set[ConcernKey]()
    for retraining in retrainings(work.store, pending=True):
        verdict = latest.get(retraining.probation.rater_id)
        if verdict is None or (retraining.outcome, retraining.message) == (verdict.outcome, verdict.message):
            continue
        judged.append(retraining.model_copy(update={"outcome": verdict.outcome, "message": verdict.message}))
        if retraining.outcome != verdict.outcome:
            ended |= _apply(work, retraining, verdict, _covered(retraining.probation, alerts))
    save_retrainings(work.store, judged)
    return ended


def _is_repeated(earlier: Retraining, later: Retraining) -> bool:
    """Say whether two retrainings differ only in when they were entered, as after a double click."""
    probation = later.probation.model_copy(update={"started_at": earlier.probation.started_at})
    return (earlier.probation, earlier.who, earlier.note) == (probation, later.who, later.note)


def _covered(probation: Probation, alerts: Iterable[StoredAlert]) -> list[StoredAlert]:
    theirs = (alert for alert in alerts if alert.key.rater_id == probation.rater_id)
    return [alert for alert in theirs if any(map(probation.covers, alert.concern.pools))]


def _apply(
    work: AlertChanges, retraining: Retraining, verdict: ProbationVerdict, alerts: list[StoredAlert]
) -> set[ConcernKey]:
    work.audit.note_rater(verdict.rater_id, retraining.pools, verdict.outcome, verdict.message, verdict.fit_id)
    faults = [alert for alert in alerts if not alert.ended and not alert.concern.good_news]
    if verdict.outcome == "recovered":
        released = [hold for alert in faults for hold in work.holds.drop(alert, "Recovered after retraining.")]
        _tell(work, retraining, verdict, alerts, released)
        return {work.end(alert, verdict).key for alert in faults}
    _tell(work, retraining, verdict, alerts, work.holds.of(verdict.rater_id))
    for alert in faults:
        if verdict.outcome == "not_recovered" and alert.state == "acknowledged":
            work.move(alert, "open", verdict.message, action="reopened", fit_id=verdict.fit_id)
    return set()


def _tell(
    work: AlertChanges, retraining: Retraining, verdict: ProbationVerdict, alerts: list[StoredAlert], holds: list[Hold]
) -> None:
    settings = work.settings
    platform = settings.retraining.channel if settings.retraining else None
    team = alerts[0].concern.team if alerts else None
    people = work.audience(alerts) or routed_channels(settings, retraining.pools, team, level="act")
    for channel in configured(settings, [*people, platform]):
        reason = verdict.message if may_hear(settings, channel, alerts) else ""
        notice = wording.probation_notice(verdict, retraining.pools, reason, holds)
        work.messages.add_alone(channel, "probation", notice)
