"""The words of notices, and the facts that go with them."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from monitor._util.phrases import listed
from monitor.records.alerts import MONITOR, Hold, HoldState, StoredAlert
from monitor.records.concerns import Concern, ConcernKey, ProbationVerdict, published_pools
from monitor.records.messages import Event, Notice, one_line
from monitor.settings import Settings

LABELS: dict[Event, tuple[str, str]] = {
    "alert": ("Alert", "alerts"),
    "worsened": ("Worse", "alerts have worsened"),
    "reminder": ("Reminder", "alerts await an answer"),
    "update": ("Change to a hold", "changes to holds"),
    "reread": ("Second reads", "requests for second reads"),
    "resolved": ("Resolved", "alerts resolved"),
    "withdrawn": ("Withdrawn", "alerts withdrawn"),
    "probation": ("After retraining", "verdicts after retraining"),
    "trouble": ("Monitor alarm", "alarms about the monitor"),
    "trouble_cleared": ("Monitor alarm is over", "alarms about the monitor are over"),
}
HOLD_NEWS: dict[HoldState, str] = {
    "held": "{name} is on hold{where} until retrained or released.",
    "waiting": "{name} is not on hold{where} yet, because the hourly cap on holds has been reached.",
    "trial": "{name} would be put on hold{where}, but holds are in trial mode.",
    "released": "{name} is no longer on hold{where}.",
}
AUTOMATED_HOLD = (
    "It is an automated scorer: have people score its responses, and keep its scores out of the results. "
    "Go on sending its scores to the monitor, which needs them to tell when it has recovered."
)
OUTCOMES = {"recovered": "has recovered", "not_recovered": "has not recovered", "too_early": "is too early to judge"}
NAMES_IN_TITLE = 5


def title(event: Event, notices: Sequence[Notice]) -> str:
    if event == "digest":
        return "Daily digest"
    one, several = LABELS.get(event, (event.capitalize(), f"{event}s"))
    if len(notices) == 1:
        return f"{one}: {notices[0].heading}"
    findings = (notice for notice in notices if "rater_id" in notice.facts)
    names = list(dict.fromkeys(str(notice.facts["rater_id"] or notice.heading) for notice in findings))
    named = ", ".join(names[:NAMES_IN_TITLE]) + (" and others" if len(names) > NAMES_IN_TITLE else "")
    return one_line(f"{len(notices)} {several}: {named}".removesuffix(": "))


def team_name(team: str) -> str:
    return _labelled("Team", team)


def pool_name(pool: str) -> str:
    return _labelled("Pool", pool) if pool else "The pool"


def _labelled(label: str, name: str) -> str:
    """Put the label before a name, unless it is already a word of the name, as in "Team 3" or "team_3"."""
    return name if label.lower() in re.findall(r"[^\W\d_]+", name.lower()) else f"{label} {name}"


def in_pools(name: str, pools: Sequence[str]) -> str:
    return one_line(f"{name} in {listed(filter(None, pools))}" if any(pools) else name)


def name(concern: Concern) -> str:
    """Return who or what a concern is about."""
    key = concern.key
    if key.about == "pool":
        return one_line(pool_name(key.name))
    names = {"person": key.name, "team": team_name(key.name), "check_paper": f"Check paper {key.subject}"}
    return in_pools(names[key.about], concern.pools)


def moment(settings: Settings, time: datetime) -> str:
    return f"{time.astimezone(settings.detection.time_zone):%a %d %b %Y %H:%M %Z}"


def state(settings: Settings, alert: StoredAlert) -> str:
    """Return an alert's state and who has it, such as "acknowledged by lead1"."""
    by = "" if alert.changed_by == MONITOR or alert.state == "open" else f" by {alert.changed_by}"
    until = f" until {moment(settings, alert.silenced_until)}" if alert.silenced_until else ""
    return f"{alert.state}{by}{until}"


def paragraphs(*texts: str) -> str:
    return "\n".join(one_line(text) for text in texts if text)


def describe(concern: Concern) -> list[str]:
    examples = "; ".join(
        f"{in_pools(example.response_id, [example.pool] if len(concern.pools) > 1 else [])} "
        f"(scored {example.score:.1f}, expected {example.expected:.1f})"
        for example in concern.examples
    )
    return [concern.message, concern.advice, f"Responses to go through: {examples}." if examples else ""]


def rescore_note(key: ConcernKey) -> str:
    if key.group is None:
        return ""
    whose = f"in group {key.group}" if key.attribute in (None, "group") else f"whose {key.attribute} is {key.group}"
    return f"This list has only the responses of writers {whose}. The rater's other responses are left out."


def hold_news(holds: Sequence[Hold]) -> str:
    """Say where one person's holds stand."""
    sentences = [
        HOLD_NEWS[state].format(name=holds[0].rater_id, where=in_pools("", pools))
        for state in HOLD_NEWS
        if (pools := [hold.pool for hold in holds if hold.state == state])
    ]
    if any(hold.is_automated and hold.state == "held" for hold in holds):
        sentences.append(AUTOMATED_HOLD)
    return " ".join(sentences)


def alert_notice(settings: Settings, alert: StoredAlert, *texts: str) -> Notice:
    return Notice(
        heading=name(alert.concern),
        text=paragraphs(*texts),
        link=settings.web.alert_url(alert.id),
        facts=alert.concern.published() | {"alert_id": alert.id, "state": alert.state, "changed_by": alert.changed_by},
    )


def hold_notice(holds: Sequence[Hold], reason: str, **more: Any) -> Notice:
    """Tell of one person's holds. The platform is given one at a time."""
    first, pools = holds[0], [hold.pool for hold in holds]
    facts = {
        "hold_id": first.id,
        "rater_id": first.rater_id,
        **published_pools(pools),
        "team": first.team,
        "is_automated": first.is_automated,
        "detector": next(iter(first.grounds.values())),
        "alert_ids": list({alert_id: None for hold in holds for alert_id in hold.grounds}),
        "reason": reason,
    }
    text = paragraphs(hold_news(holds), reason)
    return Notice(heading=in_pools(first.rater_id, pools), text=text, facts=facts | more)


def probation_notice(verdict: ProbationVerdict, pools: Sequence[str], reason: str, holds: Sequence[Hold]) -> Notice:
    return Notice(
        heading=f"{in_pools(verdict.rater_id, pools)} {OUTCOMES[verdict.outcome]}",
        text=paragraphs(reason, hold_news(holds)),
        facts={"rater_id": verdict.rater_id, **published_pools(pools), "outcome": verdict.outcome, "reason": reason},
    )
