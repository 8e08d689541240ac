"""Finds automated scorers whose scores say too little of a response to be compared with anyone's."""

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints

LEAST_CORRELATION, LEAST_PAIRS = 0.3, 30
"""An automated scorer is useless if, over at least this many scores, it follows the people's less well than this."""


def useless_scorers(scores: Floats, response: Ints, rater: Ints, is_automated: Bools) -> dict[int, float]:
    """Return each one's correlation with people's mean scores. `scores` is reads × domains, NaN where there is none."""
    if not is_automated.any():
        return {}
    scored, scores, found = ~np.isnan(scores), np.nan_to_num(scores), {}
    total, count = (
        np.column_stack([np.bincount(response, column * ~is_automated) for column in each.T])
        for each in (scores, scored)
    )
    for each in np.unique(rater[is_automated]).tolist():
        its = response[rater == each]
        paired = scored[rater == each] & (count[its] > 0)
        sides = np.stack([scores[rater == each], total[its] / count[its].clip(min=1)]) * paired
        own, theirs = (sides - sides.sum(axis=1, keepdims=True) / paired.sum(axis=0).clip(min=1)) * paired
        correlation = float(np.vdot(own, theirs)) / max(float(np.linalg.norm(own) * np.linalg.norm(theirs)), 1e-9)
        if paired.sum() >= LEAST_PAIRS and correlation < LEAST_CORRELATION:
            found[each] = correlation
    return found
