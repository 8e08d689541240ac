"""From retraining to its verdict."""

from collections.abc import Sequence

from monitor.alerts.changes import AlertChanges
from monitor.delivery import wording
from monitor.delivery.routing import configured, may_hear, routed_channels
from monitor.records.alerts import Retraining, StoredAlert
from monitor.records.results import Probation, Verdict
from monitor.storage.alerts import find_alerts, retrainings, save_retrainings


def start(work: AlertChanges, probation: Probation, who: str, note: str) -> None:
    """Start a probation in place of any under way. The rater's open alerts count as acknowledged."""
    pool, rater_id = probation.pool, probation.rater_id
    earlier = retrainings(work.store, pool, rater_id, pending=True)
    superseded = [retraining.model_copy(update={"outcome": "superseded"}) for retraining in earlier]
    save_retrainings(work.store, [*superseded, Retraining(probation=probation, who=who, note=note)])
    work.audit.note_rater((pool, rater_id), "retrained", note)
    for alert in find_alerts(work.store, pool=pool, rater_id=rater_id):
        if alert.state == "open":
            work.move(alert, "acknowledged", "Retrained, and now on probation.")


def judge(work: AlertChanges, verdicts: Sequence[Verdict], latest: dict[str, StoredAlert]) -> set[str]:
    """Record and tell the verdicts that are news. Update `latest`, and return the keys of the concerns that ended."""
    if not verdicts:
        return set()
    pending = {(each.probation.pool, each.probation.rater_id): each for each in retrainings(work.store, pending=True)}
    judged, ended = [], set[str]()
    for rater, verdict in {(verdict.pool, verdict.rater_id or ""): verdict for verdict in verdicts}.items():
        if rater not in pending or (pending[rater].outcome, pending[rater].message) == (
            verdict.outcome,
            verdict.message,
        ):
            continue
        judged.append(pending[rater].model_copy(update={"outcome": verdict.outcome, "message": verdict.message}))
        if pending[rater].outcome == verdict.outcome:
            continue
        work.audit.note_rater(rater, verdict.outcome, verdict.message, verdict.fit_id)
        theirs = {key: alert for key, alert in latest.items() if (alert.concern.pool, alert.concern.rater_id) == rater}
        _tell(work, verdict, list(theirs.values()))
        for key, alert in theirs.items():
            if alert.ended or alert.concern.good_news:
                continue
            if verdict.outcome == "recovered":
                latest[key] = work.end(alert, verdict)
                ended.add(key)
            elif verdict.outcome == "not_recovered" and alert.state == "acknowledged":
                latest[key] = work.move(alert, "open", verdict.message, action="reopened", fit_id=verdict.fit_id)
    save_retrainings(work.store, judged)
    return ended


def _tell(work: AlertChanges, verdict: Verdict, alerts: list[StoredAlert]) -> None:
    settings, rater = work.settings, (verdict.pool, verdict.rater_id or "")
    hold = work.holds.current.get(rater)
    platform = settings.retraining.channel if settings.retraining else None
    team = alerts[0].concern.team if alerts else None
    people = work.audience(alerts) or routed_channels(settings, verdict.pool, team, level="act")
    if verdict.outcome == "recovered":
        hold = work.holds.release(rater, "Recovered after retraining.")
    for channel in configured(settings, [*people, platform]):
        reason = verdict.message if may_hear(settings, channel, alerts) else ""
        work.post.add_alone(channel, "probation", wording.probation_notice(verdict, reason, hold))
