"""What a detector may need of a pool's ratings, and which of those needs a pool meets."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from monitor.ratings.ledger import Ledger
from monitor.ratings.scales import Scale

Need = Literal[
    "comparisons", "groups", "criterion", "check_papers", "times", "seconds", "teams", "codes", "three_categories"
]
WORDING: dict[Need, str] = {
    "comparisons": "responses that two raters scored",
    "groups": "two groups of writers",
    "criterion": "responses that both the expert and a rater scored",
    "check_papers": "an expert-scored response that several raters scored",
    "times": "the time of each read",
    "seconds": "the seconds that each read took",
    "teams": "two teams",
    "codes": "condition codes",
    "three_categories": "a scale of three or more categories",
}
"""Each completes "would need ..."."""
CHECK_PAPER_READERS = 3


def met_needs(ledger: Ledger, scales: Iterable[Scale]) -> set[Need]:
    reads, responses = slice(len(ledger)), len(ledger.responses)
    response, is_criterion, is_scored = ledger.response[reads], ledger.is_criterion[reads], ledger.is_scored[reads]
    readers = np.bincount(response[is_scored & ~is_criterion], minlength=responses)
    readers_of_keyed = readers[response[is_scored & is_criterion]].max(initial=0)
    is_met: dict[Need, object] = {
        "comparisons": readers.max(initial=0) >= 2,
        "groups": any(len(attribute.groups) >= 2 for attribute in ledger.attributes.values()),
        "criterion": readers_of_keyed >= 1,
        "check_papers": readers_of_keyed >= CHECK_PAPER_READERS,
        "times": not np.isnat(ledger.rated_at[reads]).all(),
        "seconds": not np.isnan(ledger.seconds[reads]).all(),
        "teams": sum(map(bool, ledger.teams.labels)) >= 2,
        "codes": ledger.codes[reads].any(),
        "three_categories": any(len(scale) >= 3 for scale in scales),
    }
    return {need for need, met in is_met.items() if met}
