"""The status of every rater and pool."""

from collections import defaultdict
from typing import Any

from monitor.commands import operation
from monitor.commands.health import health
from monitor.context import Context
from monitor.records.results import Level, RaterSummary, status_given
from monitor.reporting.people import STATUSES
from monitor.storage import ratings, results
from monitor.storage.alerts import active_alerts


@operation
def status(context: Context, most_urgent: int | None = None) -> dict[str, Any]:
    """Give the number of ratings, each rater's and pool's status, the refits so far, and the monitor's health.

    With `most_urgent`, only so many raters are given, and `more_raters` counts any others.
    """
    store = context.store
    levels: defaultdict[tuple[str, str | None], list[Level]] = defaultdict(list)
    for alert in active_alerts(store):
        if not alert.concern.good_news:
            for pool in alert.concern.pools:
                levels[pool, alert.key.rater_id].append(alert.level)
    everyone = [(status_given(each.status, levels[each[:2]]), each) for each in results.statuses(store)]
    shown = (
        everyone if most_urgent is None else sorted(everyone, key=lambda each: STATUSES.index(each[0]))[:most_urgent]
    )
    raters = [
        RaterSummary.model_validate_json(each.summary).model_dump(mode="json")
        | {"pool": each.pool or None, "standing": current}
        for current, each in shown
    ]
    return {
        "ratings": ratings.count(store),
        "raters": raters,
        **({"more_raters": len(everyone) - len(shown)} if len(shown) < len(everyone) else {}),
        "pools": [each.model_dump(mode="json") | {"pool": each.pool or None} for each in results.pools(store)],
        "refits": results.refit_counts(store),
        "health": health(context),
    }
