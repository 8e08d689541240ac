"""Who may see and do what. Pages, the API, downloads and reports take their results from here, and nowhere else.

A director sees everything. A lead sees their own teams, and a viewer sees everyone but takes no steps. Only a director
sees findings or figures about groups of writers. What a user may not see is treated as if it did not exist.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from monitor.commands import alerts as alert_commands
from monitor.commands import deliveries
from monitor.commands.health import health
from monitor.context import Context
from monitor.errors import MonitorError
from monitor.records.alerts import MONITOR, AuditEvent, Hold, Retraining, StoredAlert
from monitor.records.results import Example, PoolSummary, RaterFit, TrendPoint, status_given
from monitor.records.scorecards import ScorecardEntry
from monitor.reporting.daily import Line
from monitor.reporting.people import Person, Placement, ShownRater, common_units, natural_order
from monitor.reporting.scorecard import is_about_groups, scorecard
from monitor.settings.web import UserSettings
from monitor.storage import results, views
from monitor.storage.agreement import Agreement, agreement
from monitor.storage.alerts import audit_trail, current_holds, find_alerts, retrainings
from monitor.storage.scores import Selection
from monitor.web.alert_wording import AlertWording
from monitor.web.rescoring import QueueHead, Queues
from monitor.web.responses import only_of, replaced, texts

DIRECTOR = UserSettings(role="director")
SMALLEST_GROUP = 10
"""No figure is shown for a group with fewer responses."""
ALARM = "The monitor has raised an alarm about its own work. A director can see what it is."


class NotFoundError(MonitorError):
    """There is no such alert, rater, team or pool, or none that this user may see."""


class NotAllowedError(MonitorError):
    """The user's role does not allow this."""


class Access:
    """The store as one user sees it. Results are read once, so make a new one for each request and after a step."""

    def __init__(self, context: Context, user: UserSettings = DIRECTOR) -> None:
        self.context, self.role = context, user.role
        self._store, self._user = context.store, user

    def afresh(self) -> "Access":
        return Access(self.context, self._user)

    @property
    def is_director(self) -> bool:
        return self.role == "director"

    @property
    def takes_steps(self) -> bool:
        return self.role != "viewer"

    def require_director(self, to: str) -> None:
        if not self.is_director:
            raise NotAllowedError(f"Only a director can {to}.")

    def sees_team(self, team: str | None) -> bool:
        return self.role != "lead" or team in self._user.teams

    # People and pools

    def people(self, rater_ids: Iterable[str] | None = None, pool: str | None = None) -> list[Person]:
        """Return everyone or some, in the order in which people count. With a `pool`, they have no other."""
        wanted = filter(self.has_page, self._team_of if rater_ids is None else rater_ids)
        alerts, by_rater = defaultdict(list), defaultdict[str, dict[str, Placement]](dict)
        for alert in self.alerts:
            if not (alert.concern.good_news or alert.ended):
                for its_pool in alert.concern.pools:
                    alerts[alert.key.rater_id, its_pool].append(alert)
        for rater_id, its_pool, *stored in views.summaries(self._store, list(wanted), pool):
            by_rater[rater_id][its_pool] = self._shown_placement(alerts.get((rater_id, its_pool), []), *stored)
        units = common_units(self._pools)
        return [
            Person(rater_id, self._team_of[rater_id], by_rater[rater_id], units)
            for rater_id in sorted(by_rater, key=natural_order)
        ]

    def has_page(self, rater_id: str) -> bool:
        return rater_id in self._team_of and self._sees_rater(rater_id)

    def person(self, rater_id: str) -> Person:
        for person in self.people([rater_id]):
            return person
        raise NotFoundError(f"There is no rater {rater_id!r}{self._for_this_user}.")

    @cached_property
    def teams(self) -> list[str]:
        return sorted({team for team in self._team_of.values() if team and self.sees_team(team)}, key=natural_order)

    def members(self, name: str) -> list[str]:
        """Return the ids of a team's present members."""
        if name not in self.teams:
            raise NotFoundError(f"There is no team {name!r}{self._for_this_user}.")
        return [rater_id for rater_id, team in self._team_of.items() if team == name]

    @cached_property
    def pools(self) -> dict[str, PoolSummary]:
        """A pool's notes may name any of its raters, so a lead has none."""
        hidden: dict[str, Any] = {} if self.is_director else {"groups": (), "attributes": {}}
        hidden |= {"notes": ()} if self.role == "lead" else {}
        return {pool.pool: pool.model_copy(update=hidden) for pool in self._pools if self._sees_pool(pool.pool)}

    def pool(self, name: str) -> PoolSummary:
        if name not in self.pools:
            raise NotFoundError(f"There are no results for pool {name!r}." if name else "There are no results yet.")
        return self.pools[name]

    def fit(self, rater: ShownRater) -> RaterFit | None:
        fit = results.rater_fits(self._store, rater.pool, rater.rater_id).get(rater.rater_id)
        if fit is None or self.is_director:
            return fit
        return RaterFit(
            estimates=tuple(estimate for estimate in fit.estimates if estimate.group is None),
            curves=tuple(curve for curve in fit.curves if curve.group is None),
            examples=_without_groups(fit.examples),
        )

    def trend(self, rater: ShownRater) -> list[TrendPoint]:
        return results.trend(self._store, rater.pool, rater.rater_id)

    def estimates(self, pool: PoolSummary) -> pa.Table:
        table = views.estimates(self._store, pool.pool)
        if self.is_director:
            return table
        return table.filter(pc.field("rater_id").isin(self._seen_ids) & pc.field("group").is_null())

    def agreement_by_group(self, person: Person) -> list[Agreement]:
        if not self.is_director:
            return []
        selection = Selection(pools=person.pools, rater_ids=[person.rater_id])
        rows = agreement(self._store, self.context.settings.scale, selection, "rater_id", "attribute", "group")
        least = SMALLEST_GROUP * max(len(self.pool(pool).domains) for pool in person.pools)
        return [row for row in rows if row.against == "automated" and row.group and row.scores >= least]

    def report_lines(self, lines: Iterable[Line]) -> list[Line]:
        """A team's figures are its lead's to see even when some who scored them have since left the team."""

        def is_seen(line: Line) -> bool:
            if line.rater_id is not None:
                return self._sees_rater(line.rater_id, line.team)
            return self._sees_pool(line.pool) if line.unit == "pool" else self.sees_team(line.team)

        return list(filter(is_seen, lines))

    def scorecard(self, people: Iterable[Person]) -> list[ScorecardEntry]:
        self.require_director("see the scorecard")
        return list(scorecard(people, self.alerts, self.retrainings))

    def past(self, person: Person) -> dict[str, ScorecardEntry]:
        past = self.context.settings.scorecard.past_of(person.rater_id)
        return past if self.is_director else {window: _past_without_groups(entry) for window, entry in past.items()}

    # Alerts, and what follows from them

    @cached_property
    def alerts(self) -> list[StoredAlert]:
        """Unanswered `act` alerts come first, largest first; closed ones come last, latest first."""
        return sorted((self._shown_alert(alert) for alert in self._alerts if self._sees_alert(alert)), key=_urgency)

    @cached_property
    def alert_wording(self) -> AlertWording:
        return AlertWording(self.context.plugins)

    def alert(self, alert_id: str) -> StoredAlert:
        for alert in self.alerts:
            if alert.id == alert_id:
                return alert
        raise NotFoundError(f"There is no alert {alert_id!r}{self._for_this_user}.")

    @cached_property
    def holds(self) -> list[Hold]:
        """A hold is shown only with the alerts that the user may see, and not at all if it rests on no such alert."""
        shown = []
        for hold in current_holds(self._store):
            if grounds := {each: detector for each, detector in hold.grounds.items() if each not in self._hidden_ids}:
                shown.append(hold.model_copy(update={"grounds": grounds}))
        return shown

    @cached_property
    def retrainings(self) -> list[Retraining]:
        """Only a director sees their notes and the words of their verdicts, which may name a group."""
        found = [each for each in retrainings(self._store) if self._sees_steps_on(each.probation.rater_id)]
        return found if self.is_director else [each.model_copy(update={"note": "", "message": ""}) for each in found]

    def history(self, *, alert_id: str | None = None, rater_id: str | None = None) -> list[AuditEvent]:
        events = audit_trail(self._store, alert_id=alert_id, rater_id=rater_id)
        if self.is_director:
            return events
        return [
            event.model_copy(update={"settings": "", "why": event.why if _is_free_of_groups(event) else ""})
            for event in events
            if (event.alert_id not in self._hidden_ids if event.alert_id else self._sees_steps_on(event.rater_id))
        ]

    def rescore_list(self, alert: StoredAlert) -> tuple[list[str], list[dict[str, Any]]]:
        """Return its columns and rows."""
        found = alert_commands.rescore(self.context, alert.id)
        return [name for name in found["columns"] if self.is_director or name != "group"], found["rows"]

    def rereads(self) -> pa.Table:
        """Those that were asked for to settle a question about a group are left out for all but a director."""
        table = views.rereads(self._store)
        if not self.is_director:
            table = table.filter(~pc.field("about_fairness"))
        if self.role == "lead":
            about, name, reader = pc.field("about"), pc.field("name"), table["answered_by"]
            subjects = pc.if_else(about == "team", name.isin(texts(self.teams)), name.isin(self._seen_ids))
            table = replaced(table, answered_by=pc.if_else(pc.is_in(reader, self._seen_ids), reader, None))
            table = only_of(table.filter(about.is_null() | subjects), self._seen_ids)
        return table.drop_columns("about_fairness")

    def rescoring_queue(self, queues: Queues, first: int | None, patience: float) -> QueueHead | None:
        """A bias moves its rater's work up the queue, so only a director sees who scored a response or who wrote it."""
        queue = queues.latest(self.context, first, patience)
        if queue is None or self.is_director:
            return queue and replace(queue, groups=[row for row in queue.groups if row["results"] >= SMALLEST_GROUP])
        if self.role == "lead":
            queue = replace(queue, rows=only_of(queue.rows, self._seen_ids), notes=[])
        return replace(queue, rows=queue.rows.drop_columns(["scored_by", "candidate_id", "total"]), groups=[])

    # The monitor itself

    def health(self) -> dict[str, Any]:
        """An alarm may name any rater or file."""
        found = health(self.context)
        if self.is_director:
            return found
        alarms = [{"key": "alarm", "message": ALARM, "since": None}] if found["troubles"] else []
        return found | {"troubles": alarms, "feed": found["feed"] | {"problem": None}}

    def failed_deliveries(self) -> list[dict[str, Any]]:
        found = deliveries.deliveries(self.context)["deliveries"] if self.is_director else []
        return [delivery for delivery in found if delivery["state"] == "failed"]

    # Steps

    def may_answer(self, alert: StoredAlert) -> bool:
        """An alert about a pool or a check paper concerns every team, so it is not one lead's to close."""
        return self.is_director or (self.takes_steps and alert.key.about in ("person", "team"))

    def check_step_on_alert(self, alert_id: str) -> None:
        self._require_steps()
        if not self.may_answer(self.alert(alert_id)):
            self.require_director("answer an alert about a whole pool")

    def check_step_on_rater(self, step: str, rater_id: str) -> dict[str, Any] | None:
        """Return the arguments that keep a step from changing hidden alerts, or None if it would change only those."""
        self._require_steps()
        if not self._sees_rater(rater_id):
            self.person(rater_id)
        if step == "retrained":
            return {"keep_open": sorted(self._hidden_ids)}
        grounds = {each for hold in current_holds(self._store) if hold.rater_id == rater_id for each in hold.grounds}
        if self.is_director:
            return {}
        if grounds <= self._hidden_ids:
            return None
        if grounds & self._hidden_ids:
            self.require_director("release this hold")
        return {}

    def _require_steps(self) -> None:
        if not self.takes_steps:
            raise NotAllowedError("A viewer cannot take steps. Ask a team lead or a director.")

    # The rules

    @property
    def _for_this_user(self) -> str:
        return "" if self.is_director else " that you may see"

    @cached_property
    def _pools(self) -> list[PoolSummary]:
        return sorted(results.pools(self._store), key=lambda pool: natural_order(pool.pool))

    @cached_property
    def _placements(self) -> list[tuple[str, str, str | None]]:
        return views.placements(self._store)

    @cached_property
    def _team_of(self) -> dict[str, str | None]:
        """Someone who has moved belongs to their latest team alone, even in a pool that they have left."""
        named = defaultdict[str, set[str]](set)
        for rater_id, _, team in self._placements:
            named[rater_id].update([team] if team else [])
        moved = [name for name, teams in named.items() if len(teams) > 1]
        latest = views.latest_teams(self._store, moved) if moved else {}
        return {name: latest.get(name) or min(teams, default=None) for name, teams in named.items()}

    @cached_property
    def _seen_ids(self) -> pa.Array:
        return texts(filter(self.has_page, self._team_of))

    @cached_property
    def _alerts(self) -> list[StoredAlert]:
        return find_alerts(self._store)

    @cached_property
    def _hidden_ids(self) -> set[str]:
        return {alert.id for alert in self._alerts if not self._sees_alert(alert)}

    @cached_property
    def _own_pools(self) -> set[str]:
        return {pool for rater_id, pool, _ in self._placements if self._sees_rater(rater_id)}

    def _sees_pool(self, pool: str) -> bool:
        return self.role != "lead" or pool in self._own_pools

    def _sees_rater(self, rater_id: str, team: str | None = None) -> bool:
        """`team` stands in for that of someone who has no results yet."""
        return self.role != "lead" or self.sees_team(self._team_of.get(rater_id, team))

    def _sees_alert(self, alert: StoredAlert) -> bool:
        if is_about_groups(alert):
            return self.is_director
        if alert.key.about == "person":
            return self._sees_rater(alert.key.name, alert.concern.team)
        if alert.key.about == "team":
            return self.sees_team(alert.key.name)
        return any(map(self._sees_pool, alert.concern.pools))

    def _sees_steps_on(self, rater_id: str | None) -> bool:
        """A retraining or a release would give away an alert if that were the only reason for it."""
        if rater_id is None or not self._sees_rater(rater_id):
            return self.is_director
        theirs = {alert.id for alert in self._alerts if alert.key.rater_id == rater_id and alert.level == "act"}
        return not theirs or not theirs <= self._hidden_ids

    def _shown_alert(self, alert: StoredAlert) -> StoredAlert:
        if self.is_director:
            return alert
        concern = alert.concern.model_copy(update={"examples": _without_groups(alert.concern.examples)})
        note = "" if alert.changed_by == MONITOR else alert.note  # a verdict may put the fault down to a group
        return alert.model_copy(update={"concern": concern, "note": note, "as_raised": ()})

    def _shown_placement(
        self, alerts: list[StoredAlert], is_automated: bool, responses: int, status: str, summary: str
    ) -> Placement:
        """A status such as "no problem found" depends on the gaps between groups, so only a director sees it."""
        problems = [alert for alert in alerts if alert.is_active]
        status = status_given(status, [alert.level for alert in problems])
        if not self.is_director and not problems and status != "expert":
            status = "dismissed" if alerts else "nothing to report"
        detectors = tuple(alert.key.detector for alert in problems)
        return Placement(is_automated, responses, status, detectors, shows_gaps=self.is_director, summary=summary)


def _urgency(alert: StoredAlert) -> tuple[float, ...]:
    if not alert.is_active:
        return 2, -alert.changed_at.timestamp()
    size = alert.concern.size
    return alert.concern.good_news, alert.level != "act", alert.state != "open", -abs(size.mean if size else 0)


def _is_free_of_groups(event: AuditEvent) -> bool:
    """Verdicts, and steps on a whole person, may speak of any of their alerts."""
    return bool(event.alert_id) and (event.who != MONITOR or event.action not in ("withdrawn", "resolved", "reopened"))


def _without_groups(examples: Iterable[Example]) -> tuple[Example, ...]:
    return tuple(example.model_copy(update={"group": None}) for example in examples)


def _past_without_groups(entry: ScorecardEntry) -> ScorecardEntry:
    unresolved, recovered = (
        tuple(name for name in names if name not in entry.about_groups) for names in (entry.unresolved, entry.recovered)
    )
    changes = {"unresolved": unresolved, "recovered": recovered, "about_groups": (), "has_enough_evidence": True}
    return entry.model_copy(update=changes | {"retrainings": entry.retrainings if unresolved or recovered else 0})
