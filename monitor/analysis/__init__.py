"""Fits the models to a finished window. This is the Python side of the `fit` and `compare` commands."""

from monitor.analysis.comparing import Comparison, DiscriminationChange, RankChange, compare
from monitor.analysis.fitting import fit
from monitor.analysis.pools import Ratings, load
from monitor.analysis.request import Options
from monitor.analysis.results import CategoryUse, Diagnostics, Fit, MeanSquares, ParameterEstimate, Part
from monitor.errors import MonitorError
from monitor.inference.target import ResponseResult, ScoreCurve
from monitor.storage.agreement import Agreement

__all__ = [
    "Agreement",
    "CategoryUse",
    "Comparison",
    "Diagnostics",
    "DiscriminationChange",
    "Fit",
    "MeanSquares",
    "MonitorError",
    "Options",
    "ParameterEstimate",
    "Part",
    "RankChange",
    "Ratings",
    "ResponseResult",
    "ScoreCurve",
    "compare",
    "fit",
    "load",
]
