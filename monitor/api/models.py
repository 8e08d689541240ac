"""What a model plugin is given and must provide. Importing this loads JAX, and sets it to 64-bit numbers."""

from monitor._util.arrays import Bools, Floats, Ints
from monitor.errors import ModelError
from monitor.inference.diagnostics import bulk_ess, rhat
from monitor.inference.facets import IMPOSSIBLE, score_log_weights, score_probabilities, step_sums
from monitor.inference.hmc import Chains, sample_whitened
from monitor.inference.mixture import (
    CollapsedResponses,
    Patterns,
    collapse,
    distinct_rows,
    draw_from,
    ladder,
    mixture_log_likelihood,
    weighted_counts,
)
from monitor.inference.mode import Mode, find_mode
from monitor.inference.target import Flags, Model, Position, Prediction, Quantity, ResponseResult, ScoreCurve, Target
from monitor.ratings.linking import linked_sets
from monitor.ratings.reads import Reads
from monitor.ratings.scales import Scale
from monitor.ratings.trimming import trimmed

__all__ = [
    "IMPOSSIBLE",
    "Bools",
    "Chains",
    "CollapsedResponses",
    "Flags",
    "Floats",
    "Ints",
    "Mode",
    "Model",
    "ModelError",
    "Patterns",
    "Position",
    "Prediction",
    "Quantity",
    "Reads",
    "ResponseResult",
    "Scale",
    "ScoreCurve",
    "Target",
    "bulk_ess",
    "collapse",
    "distinct_rows",
    "draw_from",
    "find_mode",
    "ladder",
    "linked_sets",
    "mixture_log_likelihood",
    "rhat",
    "sample_whitened",
    "score_log_weights",
    "score_probabilities",
    "step_sums",
    "trimmed",
    "weighted_counts",
]
