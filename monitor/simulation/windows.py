"""Simulated scoring windows with planted faults, for `demo`, `plan` and plugin authors' tests.

Scores come from a graded response model with halo, which is neither of the models that monitoring fits:
a rater sees the response's quality plus error, in score points, and rounds it to the scale.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints, Texts
from monitor.ratings.rows import Rows

EXPERT = "EXPERT"
DOMAINS = ("ideas", "organization", "style", "conventions", "vocabulary", "grammar", "cohesion", "mechanics")
FaultKind = Literal[
    "drf_severity", "drf_centrality", "severity_drift", "centrality_drift", "discrimination_drop", "halo"
]

# Standard deviations in score points, for a five-point scale; other scales stretch them.
ABILITY_SD = 0.9
DOMAIN_SD = 0.25
IMPRESSION_SD = 0.17
SCORE_SD = 0.35
SEVERITY_SD = 0.08
EXPERT_ERROR = 0.5  # as a share of a rater's


@dataclass(frozen=True)
class Fault:
    """Something wrong with one rater. DRF faults affect the last group only."""

    kind: FaultKind
    points: float = 0.5
    """The shift, the gap between curves or the added error; for `halo`, the share of domain differences lost."""
    onset: float = 0.5
    """When it starts, as a share of the window."""
    end: float = np.inf


@dataclass(frozen=True)
class Design:
    """How a window is run. Rater n has fault n; the rest are sound."""

    raters: int = 20
    per_rater: int = 400
    double: float = 1.0
    """The share of responses that a second rater reads."""
    checked: float = 0.1
    """The share of responses that the expert scores."""
    common_checks: float = 0.0
    """The share of each rater's reads that are check papers, the same for everyone."""
    domains: int = 4
    categories: int = 5
    group_shares: tuple[float, ...] = (0.5, 0.5)
    school_sd: float = 0.0
    """Above zero, whole schools go to one rater, and differ this much in ability and in the gap between groups."""
    ability_trend: float = 0.0
    """How many points abler the last responses are than the first."""
    faults: tuple[Fault, ...] = ()
    start: datetime = datetime(2026, 3, 2, 8)
    length: timedelta = timedelta(days=10)
    late_error: float = 1.0
    """How many times as large everyone's error is on the second half of the responses, which are harder to score."""


@dataclass(frozen=True)
class Planted:
    rater_id: str
    fault: Fault
    onset_row: int
    """How many rows come before the fault starts."""


@dataclass(frozen=True)
class Window:
    rows: Rows
    """In time order."""
    faults: tuple[Planted, ...]


@dataclass(frozen=True)
class _Schedule:
    """One entry for each read, in time order. The last rater is the expert."""

    response: Ints
    rater: Ints
    time: Floats


def simulate(design: Design, seed: int = 0) -> Window:
    random = np.random.default_rng(seed)
    count = round(design.raters * design.per_rater * (1 - design.common_checks) / (1 + design.double))
    checks = round(design.per_rater * design.common_checks)
    start = np.concatenate([np.sort(random.random(count)), (np.arange(checks) + 0.5) / max(checks, 1)])
    school = np.concatenate([np.arange(count) * design.raters * 3 // count, np.zeros(checks, int)])
    schedule = _schedule(random, design, start, school[:count])

    group = random.choice(len(design.group_shares), len(start), p=design.group_shares)
    school_effect = random.normal(0, design.school_sd, (school.max() + 1, len(design.group_shares)))
    ability = random.normal(0.2 * group + design.ability_trend * (start - 0.5), ABILITY_SD)
    ability += school_effect[school, 0] + school_effect[school, group] * (group > 0)
    quality = random.normal(ability[:, None], DOMAIN_SD, (len(start), design.domains))
    focal = group[schedule.response] == len(design.group_shares) - 1
    seen = _perceive(random, design, schedule, quality[schedule.response], focal)

    scores = np.rint((seen / 4 + 0.5) * (design.categories - 1)).clip(0, design.categories - 1) + 1
    rater_ids = np.array([*(f"R{number + 1:04d}" for number in range(design.raters)), EXPERT], object)
    planted = tuple(
        Planted(rater_id, fault, int((schedule.time < fault.onset).sum()) * design.domains)
        for rater_id, fault in zip(rater_ids, design.faults, strict=False)
    )
    return Window(_rows(design, schedule, scores, group, rater_ids), planted)


def _schedule(random: np.random.Generator, design: Design, start: Floats, school: Ints) -> _Schedule:
    count, raters = len(school), design.raters
    first = random.permutation(raters)[school % raters] if design.school_sd else random.integers(raters, size=count)
    if design.school_sd:  # raters work through their schools side by side, each in turn
        start = start.copy()
        start[:count] = (school // raters + random.random(count)) / 3
    second = (first + random.integers(1, max(raters, 2), count)) % raters
    twice = np.flatnonzero(random.random(count) < design.double)
    common = np.arange(count, len(start))
    keyed = np.concatenate([np.flatnonzero(random.random(count) < design.checked), common])

    response = np.concatenate([keyed, np.arange(count), twice, np.repeat(common, raters)])
    rater = np.concatenate([np.full(len(keyed), raters), first, second[twice], np.tile(np.arange(raters), len(common))])
    time = start[response] + random.exponential(1 / design.per_rater, len(response)) * (rater < raters)
    order = np.argsort(time, kind="stable")
    return _Schedule(response[order], rater[order], time[order])


def _perceive(
    random: np.random.Generator, design: Design, schedule: _Schedule, quality: Floats, focal: Bools
) -> Floats:
    """Return what each rater makes of each response, in points from the middle of a five-point scale."""
    per_point = 4 / (design.categories - 1)
    severity = np.append(random.normal(0, SEVERITY_SD, design.raters), 0)[schedule.rater, None]
    stretch = np.append(random.lognormal(0, 0.06, design.raters), 1)[schedule.rater, None]
    error = np.append(random.lognormal(0, 0.1, design.raters), EXPERT_ERROR)[schedule.rater, None]
    noise = random.normal(0, IMPRESSION_SD, (len(quality), 1)) + random.normal(0, SCORE_SD, quality.shape)
    noise *= np.where(schedule.time < 0.5, 1, design.late_error)[:, None]
    seen = stretch * quality - severity + error * noise

    for rater, fault in enumerate(design.faults):
        active = (schedule.rater == rater) & (schedule.time >= fault.onset) & (schedule.time < fault.end)
        if fault.kind.startswith("drf"):
            active &= focal
        size, before = fault.points * per_point, seen[active]
        if fault.kind in ("drf_severity", "severity_drift"):
            seen[active] = before - size
        elif fault.kind in ("drf_centrality", "centrality_drift"):
            seen[active] = before * (1 - size / ABILITY_SD)
        elif fault.kind == "discrimination_drop":  # the spread of scores stays; their link to quality weakens
            link = 1 - size**2 / (2 * ABILITY_SD**2)
            guess = random.normal(0, ABILITY_SD, (len(before), 1))
            seen[active] = link * before + np.sqrt(max(1 - link**2, 0)) * guess
        else:
            seen[active] = before + fault.points * (before.mean(axis=1, keepdims=True) - before)
    return np.asarray(seen)


def _rows(design: Design, schedule: _Schedule, scores: Floats, group: Ints, rater_ids: Texts) -> Rows:
    response, rater = np.repeat(schedule.response, design.domains), np.repeat(schedule.rater, design.domains)
    elapsed = np.repeat(schedule.time, design.domains) * design.length.total_seconds() * 1e6
    groups = "ABCDEFGHIJKLMNOPQRSTUVWXYZ" if len(design.group_shares) > 1 else [""]
    return Rows.of(
        response_id=np.array([f"E{number:07d}" for number in range(len(group))], object)[response],
        rater_id=rater_ids[rater],
        domain=np.tile(np.array(DOMAINS[: design.domains], object), len(scores)),
        score=scores.ravel(),
        groups={"group": np.array(list(groups), object)[group[response]]},
        rated_at=np.datetime64(design.start, "us") + elapsed.astype("timedelta64[us]"),
        is_criterion=rater == design.raters,
        is_independent=np.ones(len(rater), bool),
        arrival=np.arange(len(rater)),
    )
