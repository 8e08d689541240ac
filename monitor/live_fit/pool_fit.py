"""Fits both models to a whole pool. The job is a pure function, so it can run in a thread or on a cluster."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from monitor._util.arrays import Ints
from monitor.errors import ModelError
from monitor.live_fit.curves import PoolCurves
from monitor.live_fit.protocol import PoolFit, Tracker
from monitor.ratings.linking import design_warnings, linked_sets
from monitor.ratings.reads import Reads
from monitor.ratings.scales import Scale

FACETS, SIGNAL = "ddrfm", "criterion-lcsdt"
MOST_GROUPS = 8
"""The model has effects for the reference group and the largest others. Detectors look at every group."""
LEAST_COMPARED = 20
"""With fewer responses read twice than this, the fit has to use those read once."""
MOST_POINTS, FEWER_POINTS = 15, 11
"""Scores on a longer scale are rounded to so many points, since the criterion model's cost is their number squared."""
ABILITY_QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / 40) for step in range(40)])


@dataclass(frozen=True)
class PoolModel:
    number: int
    """Counts the pool's fits."""
    reads: int
    compared: int
    """How many reads, and how many responses read twice, the pool had."""
    domains: tuple[str, ...]
    groups: tuple[str, ...]
    scales: tuple[Scale, ...]
    scored_on: tuple[Scale, ...]
    """The raters' scales, which may have more points than the models' `scales`."""
    cut_score: float | None
    rater_ids: tuple[str, ...]
    linked: Ints
    warnings: tuple[str, ...]
    fits: dict[str, PoolFit]

    @property
    def uses_single_reads(self) -> bool:
        return self.compared < LEAST_COMPARED

    @cached_property
    def curves(self) -> PoolCurves:
        shared = self.fits[FACETS].shared
        share, means = shared["group_share"], shared["ability_mean"]
        spread = np.sqrt(share @ (shared["ability_sd"] ** 2 + (means - share @ means) ** 2))
        abilities = share @ means + spread * ABILITY_QUANTILES
        return PoolCurves(shared["difficulty"], shared["steps"], shared["categories"], self.scales, abilities)

    def to_json(self) -> str:
        scales = {name: [scale.points for scale in getattr(self, name)] for name in ("scored_on", "scales")}
        return json.dumps(asdict(self) | scales, default=lambda array: array.tolist())

    @classmethod
    def from_json(cls, text: str) -> Self:
        saved = json.loads(text)
        for name in ("domains", "groups", "rater_ids", "warnings"):
            saved[name] = tuple(saved[name])
        for name, fit in saved["fits"].items():
            shared = {key: np.array(value) for key, value in fit["shared"].items()}
            arrays = {key: np.array(fit[key]) for key in ("positions", "prior_mean", "prior_sd")}
            saved["fits"][name] = PoolFit(**fit | arrays | {"shared": shared})
        for name in ("scored_on", "scales"):
            saved[name] = tuple(Scale(tuple(points)) for points in saved.get(name, saved["scales"]))
        return cls(**saved | {"linked": np.array(saved["linked"], np.int64)})


def fit_pool(
    trackers: dict[str, Tracker], reads: Reads, set_aside: Ints, cut_score: float | None, previous: PoolModel | None
) -> PoolModel:
    """Fit the pool's reads, other than those `set_aside`, starting from the previous fit if its shapes still hold.

    A response read once says as much about how responses were dealt as about its rater, so it is left out.
    """
    warnings, linked = tuple(design_warnings(reads)), linked_sets(reads)
    scored_on, scales = reads.scales, tuple(map(_shortened, reads.scales))
    reads = replace(_largest_groups(reads), scales=scales, category=regraded(reads.category, scored_on, scales))
    usable = np.any(reads.category >= 0, axis=1)
    compared = int((np.bincount(reads.response, usable) > 1).sum())
    usable[set_aside] = False
    twice = usable & (np.bincount(reads.response, usable) > 1)[reads.response]
    if compared >= LEAST_COMPARED and twice.any():
        usable = twice
    fitted = replace(reads, category=np.where(usable[:, None], reads.category, -1))

    layout = reads.domains, reads.groups, reads.scales
    starts = previous.fits if previous and (previous.domains, previous.groups, previous.scales) == layout else {}
    fits = {name: tracker.fit_pool(fitted, cut_score, starts.get(name)) for name, tracker in trackers.items()}
    for name, fit in fits.items():
        if not (fit.converged and np.isfinite(fit.positions).all()):
            raise ModelError(f"the search for the mode of {name} did not converge")
    number = previous.number + 1 if previous else 1
    raters = tuple(reads.rater_ids)
    return PoolModel(number, len(reads), compared, *layout, scored_on, cut_score, raters, linked, warnings, fits)


def regraded(category: Ints, scored_on: tuple[Scale, ...], scales: tuple[Scale, ...]) -> Ints:
    """Return the nearest categories on `scales`, which have the same ends. Both are reads × domains."""
    ratio = [max(len(new) - 1, 1) / max(len(old) - 1, 1) for old, new in zip(scored_on, scales, strict=True)]
    return np.where(category < 0, -1, category * np.array(ratio) + 0.5).astype(np.int64)


def _shortened(scale: Scale) -> Scale:
    if len(scale) <= MOST_POINTS:
        return scale
    return Scale(tuple(np.linspace(scale.points[0], scale.points[-1], FEWER_POINTS).tolist()))


def _largest_groups(reads: Reads) -> Reads:
    """Return the reads with the responses of all smaller groups marked as of unknown group."""
    if len(reads.groups) <= MOST_GROUPS:
        return reads
    sizes = np.bincount(reads.response_group + 1, minlength=len(reads.groups) + 1)[2:]
    kept = np.append(0, 1 + np.sort(np.argsort(-sizes, kind="stable")[: MOST_GROUPS - 1]))
    renumber = np.full(len(reads.groups) + 1, -1)
    renumber[kept] = np.arange(len(kept))
    return replace(reads, groups=tuple(reads.groups[i] for i in kept), response_group=renumber[reads.response_group])
