"""Where every rater and pool stands."""

from typing import Any

from monitor.operations import Context, operation
from monitor.operations.health import health
from monitor.storage import ratings, results


@operation
def status(context: Context) -> dict[str, Any]:
    """Give the number of ratings, each rater's and pool's standing, the refits so far, and the monitor's health."""
    store = context.store
    return {
        "ratings": ratings.count(store),
        "raters": [each.model_dump(mode="json") | {"pool": each.pool or None} for each in results.raters(store)],
        "pools": [each.model_dump(mode="json") | {"pool": each.pool or None} for each in results.pools(store)],
        "refits": results.refit_counts(store),
        "health": health(context),
    }
