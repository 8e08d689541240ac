"""The words of notices, and the facts that go with them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from monitor._util.phrases import listed
from monitor.records.alerts import Hold, HoldState, StoredAlert
from monitor.records.concerns import Concern, ProbationVerdict, published_pools
from monitor.records.messages import Event, Notice, one_line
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


def in_pools(name: str, pools: Sequence[str]) -> str:
    return one_line(f"{name} in {listed(filter(None, pools))}" if any(pools) else name)


def name(concern: Concern) -> str:
    key = concern.key
    if key.about in ("person", "team"):
        return in_pools(key.name, concern.pools)
    return one_line(f"Pool {key.name}" if key.name else "The pool")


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


def hold_news(holds: Sequence[Hold]) -> str:
    return HOLD_NEWS[holds[0].state].format(holds[0].rater_id) if holds else ""


def alert_notice(settings: Settings, alert: StoredAlert, *texts: str) -> Notice:
    return Notice(
        heading=f"{name(alert.concern)}, {alert.key.detector}",
        text=paragraphs(*texts),
        link=settings.web.alert_url(alert.id),
        facts=alert.concern.published() | {"alert_id": alert.id, "state": alert.state},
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
