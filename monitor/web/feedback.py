"""What a rater's feedback sheet says. It speaks to the rater, and uses no statistical terms."""

from collections.abc import Iterator
from dataclasses import dataclass

from monitor.records.alerts import StoredAlert
from monitor.records.results import Example
from monitor.reporting.people import Person
from monitor.storage import views
from monitor.storage.agreement import Agreement, AgreementCounts
from monitor.storage.scores import Scores, Selection
from monitor.web import content, filters, selections, wording
from monitor.web.access import Access
from monitor.web.work import ScoreUse, score_use

MOST_EXAMPLES, MOST_FINDINGS = 5, 6
GOOD_NEWS = "Well done: your scoring has improved."


@dataclass(frozen=True)
class Sheet:
    person: Person
    pool: str
    """The one whose use of the scale is shown."""
    tendencies: list[str]
    """Left out beside findings, which an average over the whole window could seem to contradict."""
    agreement: list[Agreement]
    findings: list[str]
    good_news: str | None
    examples: list[tuple[Example, str]]
    """Each with the scores that the rater gave."""
    score_use: list[ScoreUse]


def sheet(access: Access, rater_id: str, pool: str | None) -> Sheet:
    """A suspicion that is only being watched, and an alert that has been closed, are left out."""
    context, person = access.context, access.person(rater_id)
    rater = content.in_pool(person, pool)
    [person] = filters.find_people([person], {"pool": pool or ""})
    theirs = filters.find_alerts(access.alerts, {"pool": pool or ""})
    theirs = [alert for alert in theirs if alert.key.rater_id == rater_id and alert.is_active]
    faults = [alert for alert in theirs if alert.level == "act" and not alert.concern.good_news]
    examples = selections.examples(faults, access.fit(rater))
    selection = Selection(pools=person.pools, rater_ids=[rater_id])
    scores = Scores.stored(context.store, context.settings.scale, selection, whole_pools=True)
    least = context.settings.detection.for_unit(access.pool(rater.pool).unit).min_points
    return Sheet(
        person=person,
        pool=rater.pool,
        tendencies=[] if faults else list(_tendencies(person, least * person.units.get(rater.pool, 1))),
        agreement=[row for row in AgreementCounts(scores).by("rater_id") if row.against in ("partners", "expert")],
        findings=list(dict.fromkeys(_finding(access, alert) for alert in faults))[:MOST_FINDINGS],
        good_news=GOOD_NEWS if any(alert.concern.good_news for alert in theirs) else None,
        examples=list(_with_scores(access, rater_id, examples))[:MOST_EXAMPLES],
        score_use=score_use(scores, rater.pool, context.settings.scale),
    )


def _finding(access: Access, alert: StoredAlert) -> str:
    sentence, since = access.alert_wording.feedback(alert), alert.concern.since
    if since is None or not wording.is_dated(since):
        return sentence
    return f"{sentence} This began around {wording.day(since.astimezone(access.context.settings.detection.time_zone))}."


def _tendencies(person: Person, least: float) -> Iterator[str]:
    """Tell a rater their severity and centrality, where each is beyond doubt and at least `least` score points."""
    for interval, typical, *sentences in (
        (
            person.severity,
            "Over the whole window, your scores are not clearly higher or lower than a typical rater's.",
            "Over the whole window, you score about {} lower than a typical rater.",
            "Over the whole window, you score about {} higher than a typical rater.",
        ),
        (
            person.centrality,
            "You use the ends of the scale about as much as a typical rater.",
            "You keep nearer the middle of the scale than a typical rater.",
            "You go farther toward the ends of the scale than a typical rater.",
        ),
    ):
        if interval:
            is_clear = interval.lower * interval.upper > 0 and abs(interval.mean) >= least
            yield wording.by_sign(sentences, interval).format(wording.points(interval.mean)) if is_clear else typical


def _with_scores(access: Access, rater_id: str, examples: list[Example]) -> Iterator[tuple[Example, str]]:
    given = views.scores_given(access.context.store, rater_id, [example.response_id for example in examples])
    for example in examples:
        scores = []
        for row in given:
            if row["response_id"] == example.response_id and example.pool in ("", row["pool"]):
                rule = access.context.settings.scale.rule(row["pool"], row["domain"])
                scores.append(f"{row['domain']} {rule.label(row['score'])}".strip())
        if scores:
            yield example, ", ".join(scores)
