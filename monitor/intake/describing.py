"""Says what was understood of a file, and what its design lets the detectors see."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from monitor.intake.reading import Reading
from monitor.ratings.ledger import gather_reads
from monitor.ratings.linking import design_warnings, linked_sets
from monitor.ratings.reads import Reads
from monitor.settings import Settings

ENOUGH = 10
"""The fewest responses on which anything is said about a rater or a group."""

NEEDS = {
    "drf_severity": ("comparisons", "groups"),
    "drf_centrality": ("comparisons", "groups"),
    "severity_drift": ("comparisons",),
    "centrality_drift": ("comparisons",),
    "discrimination_drop": ("comparisons",),
    "discrimination_gain": ("comparisons",),
    "severity": ("comparisons",),
    "centrality": ("comparisons",),
    "low_discrimination": ("comparisons",),
    "criterion_discrepancy": ("second reads", "expert"),
    "pool_drift": ("expert",),
    "suspect_check_paper": ("check papers",),
}
LACKS = {
    "comparisons": f"a rater with {ENOUGH} responses that someone else also scored",
    "second reads": f"{ENOUGH} responses that two raters scored",
    "groups": f"two groups with {ENOUGH} responses each that were scored twice",
    "expert": f"{ENOUGH} responses that both the expert and a rater scored",
    "check papers": f"an expert-scored response that {ENOUGH} raters scored",
}


def describe(reading: Reading, settings: Settings) -> dict[str, Any]:
    rows, pools = reading.rows, gather_reads(reading.rows, settings)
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
        "pools": [_describe_pool(reads) for reads in pools],
        "warnings": [*reading.warnings, *(warning for reads in pools for warning in design_warnings(reads))],
    }


def _describe_pool(reads: Reads) -> dict[str, Any]:
    usable, responses = (reads.category >= 0).any(axis=1), len(reads.response_ids)
    by_rater = usable & ~reads.is_criterion
    readers = np.bincount(reads.response[by_rater], minlength=responses)
    is_checked = np.bincount(reads.response[usable & reads.is_criterion], minlength=responses) > 0
    is_compared = readers + is_checked >= 2
    raters = np.unique(reads.rater[~reads.is_criterion])
    compared = np.bincount(reads.rater[by_rater & is_compared[reads.response]], minlength=len(reads.rater_ids))[raters]
    sets, scored = linked_sets(reads)[raters], max(1, int((readers > 0).sum()))

    def by_group(chosen: Any) -> list[int]:
        return np.bincount(reads.response_group[chosen] + 1, minlength=len(reads.groups) + 1)[1:].tolist()  # type: ignore[no-any-return]

    has = {
        "comparisons": compared.max(initial=0) >= ENOUGH,
        "second reads": (readers >= 2).sum() >= ENOUGH,
        "groups": sum(count >= ENOUGH for count in by_group(is_compared)) >= 2,
        "expert": (is_checked & (readers > 0)).sum() >= ENOUGH,
        "check papers": (is_checked & (readers >= ENOUGH)).any(),
    }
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
        "groups": dict(zip(reads.groups, by_group(slice(None)), strict=True)),
        "double_scored": float((readers >= 2).sum() / scored),
        "expert_scored": float((is_checked & (readers > 0)).sum() / scored),
        "linked_sets": [size for size in np.bincount(sets[sets >= 0]).tolist() if size],
        "fewest_compared": int(compared.min()) if len(raters) else 0,
        "median_compared": float(np.median(compared)) if len(raters) else 0.0,
        "detectors": [_support(name, (need for need in needs if not has[need])) for name, needs in NEEDS.items()],
    }


def _support(detector: str, lacking: Iterable[str]) -> dict[str, Any]:
    needs = ", and ".join(LACKS[need] for need in lacking)
    return {"detector": detector, "supported": not needs, "needs": needs or None}
