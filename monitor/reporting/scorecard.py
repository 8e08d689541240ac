"""The scorecard at a window's end: one entry for each person, for deciding whom to rehire."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from monitor.context import Context
from monitor.records.alerts import Retraining, StoredAlert
from monitor.records.results import Z_95, Interval
from monitor.records.scorecards import ScorecardEntry
from monitor.reporting.people import Person
from monitor.storage import results, views
from monitor.storage.agreement import Agreement, AgreementCounts
from monitor.storage.scores import Scores, Selection

ESTIMATES = ("severity", "centrality", "discrimination")


def scorecard(
    people: Iterable[Person], alerts: Iterable[StoredAlert], retrainings: Iterable[Retraining]
) -> Iterator[ScorecardEntry]:
    """Only an `act` alert that still stands, or that was resolved, counts against a person."""
    held_against = defaultdict(list)
    for alert in alerts:
        if alert.level == "act" and not alert.concern.good_news and (alert.is_active or alert.state == "resolved"):
            held_against[alert.key.rater_id].append(alert)
    retrained = Counter(each.probation.rater_id for each in retrainings)
    for person in people:
        if person.is_rater:
            theirs = held_against[person.rater_id]
            yield ScorecardEntry(
                rater_id=person.rater_id,
                team=person.team,
                pools=tuple(person.pools),
                responses=person.responses,
                has_enough_evidence=person.status not in ("not enough evidence yet", "fit failed"),
                unresolved=_detectors(alert for alert in theirs if alert.is_active),
                recovered=_detectors(alert for alert in theirs if not alert.is_active),
                about_groups=_detectors(filter(is_about_groups, theirs)),
                retrainings=retrained[person.rater_id] if theirs else 0,
            )


def with_figures(
    context: Context, entries: Sequence[ScorecardEntry], people: Iterable[Person]
) -> Iterator[ScorecardEntry]:
    """Add the estimates and the counts. That is the slow part, so a page asks it only for those it shows."""
    store, settings = context.store, context.settings
    pools, rater_ids = {pool for entry in entries for pool in entry.pools}, [entry.rater_id for entry in entries]
    selection = Selection(zone=settings.detection.time_zone, pools=pools, rater_ids=rater_ids)
    scores = Scores.stored(store, settings.scale, selection)
    rows = AgreementCounts(scores).by("rater_id")
    compared: dict[tuple[str | None, str], Agreement] = {(row.rater_id, row.against): row for row in rows}
    work = {row.pop("rater_id"): row for row in views.work_done(scores)}
    domains = {pool.pool: len(pool.domains) for pool in results.pools(store)}
    by_id = {person.rater_id: person for person in people}
    for entry in entries:
        most_domains = max(domains.get(pool, 1) for pool in entry.pools)
        rates = {
            f"{against}_exact": _exact(compared.get((entry.rater_id, against)), most_domains)
            for against in ("partners", "expert")
        }
        estimates = {name: getattr(by_id[entry.rater_id], name) for name in ESTIMATES}
        yield entry.model_copy(update=estimates | rates | work.get(entry.rater_id, {}))


def is_about_groups(alert: StoredAlert) -> bool:
    return alert.concern.about_fairness or alert.key.attribute is not None or alert.key.group is not None


def _detectors(alerts: Iterable[StoredAlert]) -> tuple[str, ...]:
    return tuple(sorted({alert.key.detector for alert in alerts}))


def _exact(row: Agreement | None, domains: int) -> Interval | None:
    """Return the rate with Wilson's interval. A read's domains are not independent, so each read counts once."""
    if row is None:
        return None
    reads = max(row.scores / domains, 1)
    centre = (row.exact * reads + Z_95**2 / 2) / (reads + Z_95**2)
    half = Z_95 * (max(reads * row.exact * (1 - row.exact), 0) + Z_95**2 / 4) ** 0.5 / (reads + Z_95**2)
    return Interval(mean=row.exact, lower=centre - half, upper=centre + half)
