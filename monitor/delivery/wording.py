"""The words of notices, and the facts that go with them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from monitor.records.alerts import Hold, HoldState, StoredAlert, published
from monitor.records.messages import Event, Notice, one_line
from monitor.records.results import Concern, Verdict
from monitor.settings import Settings

LABELS: dict[Event, tuple[str, str]] = {
    "alert": ("Alert", "alerts"),
    "worsened": ("Worse", "alerts have worsened"),
    "reminder": ("Reminder", "alerts await an answer"),
    "resolved": ("Resolved", "alerts resolved"),
    "withdrawn": ("Withdrawn", "alerts withdrawn"),
    "probation": ("After retraining", "verdicts after retraining"),
    "trouble": ("Monitor trouble", "troubles with the monitor"),
    "trouble_cleared": ("Monitor trouble is over", "troubles with the monitor are over"),
}
HOLD_NEWS: dict[HoldState, str] = {
    "held": "{} is on hold until retrained or released.",
    "waiting": "{} is not on hold yet, because the hourly cap on holds has been reached.",
    "trial": "{} would be put on hold, but holds are in trial mode.",
    "released": "{} is no longer on hold.",
}
OUTCOMES = {"recovered": "has recovered", "not_recovered": "has not recovered", "too_early": "is too early to judge"}
NAMES_IN_TITLE = 5


def title(event: Event, notices: Sequence[Notice]) -> str:
    if event == "digest":
        return "Daily digest"
    one, several = LABELS.get(event, (event.capitalize(), f"{event}s"))
    if len(notices) == 1:
        return f"{one}: {notices[0].heading}"
    raters = list(dict.fromkeys(str(rater) for notice in notices if (rater := notice.facts.get("rater_id"))))
    named = ", ".join(raters[:NAMES_IN_TITLE]) + (" and others" if len(raters) > NAMES_IN_TITLE else "")
    return one_line(f"{len(notices)} {several}: {named}".removesuffix(": "))


def name(pool: str, rater_id: str | None) -> str:
    if rater_id is None:
        return one_line(f"Pool {pool}" if pool else "The pool")
    return one_line(f"{rater_id} in {pool}" if pool else rater_id)


def moment(time: datetime) -> str:
    return f"{time:%a %d %b %H:%M} UTC"


def paragraphs(*texts: str) -> str:
    return "\n".join(one_line(text) for text in texts if text)


def describe(concern: Concern) -> list[str]:
    examples = "; ".join(
        f"{example.response_id} (scored {example.score:.1f}, expected {example.expected:.1f})"
        for example in concern.examples
    )
    return [concern.message, concern.advice, f"Responses to go through: {examples}." if examples else ""]


def hold_news(hold: Hold | None) -> str:
    return HOLD_NEWS[hold.state].format(hold.rater_id) if hold else ""


def alert_notice(settings: Settings, alert: StoredAlert, *texts: str) -> Notice:
    concern = alert.concern
    facts = published(concern) | {"alert_id": alert.id, "level": alert.level, "state": alert.state}
    return Notice(
        heading=f"{name(concern.pool, concern.rater_id)}, {concern.detector}",
        text=paragraphs(*texts),
        link=settings.web.alert_url(alert.id),
        facts=facts,
    )


def hold_notice(hold: Hold, reason: str, **more: Any) -> Notice:
    facts = {
        "hold_id": hold.id,
        "rater_id": hold.rater_id,
        "pool": hold.pool or None,
        "team": hold.team,
        "detector": next(iter(hold.grounds.values())),
        "alert_ids": list(hold.grounds),
        "reason": reason,
    }
    return Notice(heading=name(hold.pool, hold.rater_id), text=paragraphs(hold_news(hold), reason), facts=facts | more)


def probation_notice(verdict: Verdict, reason: str, hold: Hold | None) -> Notice:
    return Notice(
        heading=f"{name(verdict.pool, verdict.rater_id)} {OUTCOMES[verdict.outcome]}",
        text=paragraphs(reason, hold_news(hold)),
        facts={
            "rater_id": verdict.rater_id,
            "pool": verdict.pool or None,
            "outcome": verdict.outcome,
            "reason": reason,
        },
    )
