"""Where every rater and pool stands."""

from collections import defaultdict
from typing import Any

from monitor.commands import operation
from monitor.commands.health import health
from monitor.context import Context
from monitor.records.results import Level
from monitor.storage import ratings, results
from monitor.storage.alerts import standing_alerts


@operation
def status(context: Context) -> dict[str, Any]:
    """Give the number of ratings, each rater's and pool's standing, the refits so far, and the monitor's health."""
    store = context.store
    levels: defaultdict[tuple[str, str | None], list[Level]] = defaultdict(list)
    for alert in standing_alerts(store):
        if not alert.concern.good_news:
            for pool in alert.concern.pools:
                levels[pool, alert.key.rater_id].append(alert.level)
    raters = [
        rater.model_dump(mode="json")
        | {"pool": rater.pool or None, "standing": rater.standing_given(levels[rater.pool, rater.rater_id])}
        for rater in results.raters(store)
    ]
    return {
        "ratings": ratings.count(store),
        "raters": raters,
        "pools": [each.model_dump(mode="json") | {"pool": each.pool or None} for each in results.pools(store)],
        "refits": results.refit_counts(store),
        "health": health(context),
    }
