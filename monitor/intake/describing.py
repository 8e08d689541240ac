"""Says what was understood of a file, and what its design lets the detectors see."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from monitor.intake.reading import Reading
from monitor.loading.plugins import Plugins
from monitor.ratings.ledger import Ledger, agreed_group
from monitor.ratings.linking import design_warnings, linked_sets
from monitor.ratings.needs import WORDING, Need, met_needs
from monitor.ratings.reads import Reads
from monitor.ratings.rows import Rows
from monitor.settings import Settings

UNKNOWN_ORDER = (
    "Without times, the order of these scores is not known, so no drift or other change among them can be seen. "
    "Map rated_at or, if the rows are in the order of scoring, say so with --in-order or detection.in_order."
)


def describe(reading: Reading, settings: Settings, plugins: Plugins) -> dict[str, Any]:
    rows = reading.rows
    pools = [_gather(pool, rows, settings) for pool in dict.fromkeys(rows.pool)]
    needs = {
        name: getattr(plugin.implementation, "needs", ())
        for name, plugin in plugins.of("detector").items()
        if getattr(settings.detectors.get(name), "enabled", True)
    }
    times = rows.rated_at[~np.isnat(rows.rated_at)]
    first, last = (
        (f"{time.astype('datetime64[s]')}Z" for time in (times.min(), times.max())) if len(times) else (None, None)
    )
    return {
        "layout": reading.layout,
        "ignored_columns": reading.ignored_columns,
        "scores": len(rows),
        "rejected": reading.rejected,
        "condition_codes": reading.condition_codes,
        "first_rated_at": first,
        "last_rated_at": last,
        "pools": [_describe_pool(ledger, reads, needs) for ledger, reads in pools],
        "warnings": [
            *reading.warnings,
            *(warning for _, reads in pools for warning in design_warnings(reads)),
            *[UNKNOWN_ORDER] * (2 * len(times) < len(rows) and not settings.detection.in_order),
        ],
    }


def _gather(pool: str, rows: Rows, settings: Settings) -> tuple[Ledger, Reads]:
    ledger = Ledger(pool)
    ledger.absorb(rows[rows.pool == pool])
    return ledger, ledger.snapshot(settings)


def _describe_pool(ledger: Ledger, reads: Reads, needs: Mapping[str, Collection[Need]]) -> dict[str, Any]:
    usable, responses = (reads.category >= 0).any(axis=1), len(reads.response_ids)
    by_rater = usable & ~reads.is_criterion
    readers = np.bincount(reads.response[by_rater], minlength=responses)
    is_checked = np.bincount(reads.response[usable & reads.is_criterion], minlength=responses) > 0
    is_compared = readers + is_checked >= 2
    raters = np.unique(reads.rater[~reads.is_criterion])
    compared = np.bincount(reads.rater[by_rater & is_compared[reads.response]], minlength=len(reads.rater_ids))[raters]
    sets, scored = linked_sets(reads)[raters], max(1, int((readers > 0).sum()))
    attributes = {name: _responses_by_group(ledger, name) for name in ledger.attributes}
    met = met_needs(ledger, reads.scales)
    return {
        "pool": reads.pool or None,
        "raters": len(raters),
        "responses": responses,
        "reads": int(usable.sum()),
        "domains": [
            {
                "domain": domain or None,
                "scale": scale.points,
                "counts": np.bincount(column[column >= 0], minlength=len(scale)).tolist(),
            }
            for domain, scale, column in zip(reads.domains, reads.scales, reads.category.T, strict=True)
        ],
        "groups": next(iter(attributes.values()), {}),
        "attributes": attributes,
        "predictors": sorted(ledger.predictors),
        "double_scored": float((readers >= 2).sum() / scored),
        "expert_scored": float((is_checked & (readers > 0)).sum() / scored),
        "linked_sets": [size for size in np.bincount(sets[sets >= 0]).tolist() if size],
        "fewest_compared": int(compared.min()) if len(raters) else 0,
        "median_compared": float(np.median(compared)) if len(raters) else 0.0,
        "detectors": [_support(name, [need for need in its if need not in met]) for name, its in needs.items()],
    }


def _responses_by_group(ledger: Ledger, name: str) -> dict[str, int]:
    attribute, reads = ledger.attributes[name], slice(len(ledger))
    group = agreed_group(ledger.response[reads], attribute.group[reads], len(ledger.responses))
    counts = np.bincount(group[group >= 0], minlength=len(attribute.groups))
    return dict(sorted(zip(attribute.groups.labels, counts.tolist(), strict=True)))


def _support(detector: str, lacking: list[Need]) -> dict[str, Any]:
    needs = ", and ".join(WORDING.get(need, need) for need in lacking)
    return {"detector": detector, "supported": not needs, "needs": needs or None}
