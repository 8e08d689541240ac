"""The windows that the alert studies replay: the shared trial's, and real ratings disturbed."""

import csv
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.studies import SHARED
from monitor.intake import read_ratings
from monitor.settings import Settings
from monitor.simulation.windows import Fault, Planted, Window


def trial_window(seed, raters=40, per_rater=600, double=1.0, checked=0.1, copies=1):
    """Return a window from make_window.py: its facets world for an even seed, and its classes world for an odd one."""
    sys.path.insert(0, str(SHARED / "trials"))
    import make_window

    world = ("facets", "classes")[seed % 2]
    scores, reads, *_, faults = made = make_window.simulate(world, seed, raters, per_rater, double, checked, copies)
    with tempfile.TemporaryDirectory() as folder:
        make_window.write(Path(folder), *made)
        rows = read_ratings(Path(folder) / "ratings.csv", Settings()).rows
    onset_rows = (int((reads.time < fault.onset).sum()) * scores.shape[1] for fault in faults)
    planted = (Planted(f.rater_id, Fault(f.kind, 0, f.onset), row) for f, row in zip(faults, onset_rows, strict=True))
    return Window(rows, tuple(planted))


@cache
def real_rows(name):
    return read_ratings(SHARED / "data" / "long" / f"{name}.csv", Settings()).rows


def reordered(rows, key):
    """Return the rows in the order of `key`, undated."""
    rows = rows[np.argsort(key, kind="stable")]
    return replace(rows, arrival=np.arange(len(rows)), rated_at=np.full(len(rows), "NaT", "datetime64[us]"))


def shuffled(name, seed):
    """Return real ratings with the groups dealt again and the responses in a random order."""
    random, rows = np.random.default_rng(seed), real_rows(name)
    _, first, response = np.unique(rows.response_id, return_index=True, return_inverse=True)
    groups = (
        rows.groups["group"][first]
        if rows.groups["group"].any()
        else random.choice(np.array(["A", "B"], object), len(first))
    )
    rows = replace(rows, groups={"group": random.permutation(groups)[response]})
    return Window(reordered(rows, random.permutation(len(first))[response]), ())


def planted(name, seed, kind):
    """Return shuffled real ratings in which one of the three busiest raters has a large fault in their second half."""
    random, rows = np.random.default_rng(seed), shuffled(name, seed).rows
    response = np.unique(rows.response_id, return_inverse=True)[1]
    rows = replace(rows, groups={"group": random.choice(np.array(["A", "B"], object), response.max() + 1)[response]})
    raters, counts = np.unique(rows.rater_id, return_counts=True)
    rater = raters[np.argsort(-counts, kind="stable")[seed % 3]]
    own = np.flatnonzero(rows.rater_id == rater)
    onset = int(own[len(own) // 2])
    active = own[own >= onset]
    active = active[rows.groups["group"][active] == "B"] if kind.startswith("drf") else active

    score, points = rows.score.copy(), np.unique(rows.score)
    step, middle = np.diff(points).min(), (points[0] + points[-1]) / 2 if name == "rankme_likert" else np.median(score)
    if kind == "discrimination_drop":  # each read is given the scores of another of the rater's reads
        reads = active[len(active) % len(set(rows.domain)) :].reshape(-1, len(set(rows.domain)))
        score[reads] = score[random.permutation(reads)]
    elif kind == "drf_centrality":  # two thirds of the way to the middle
        score[active] += step * np.floor((middle - score[active]) * 2 / 3 / step + random.random(len(active)))
    else:
        score[active] -= 1
    return Window(replace(rows, score=score.clip(points[0], points[-1])), (Planted(rater, Fault(kind, 1), onset),))


def uto_in_time_order():
    with (SHARED / "data" / "long" / "uto_drift.csv").open() as file:
        time_points = [int(row["time_point"]) for row in csv.DictReader(file)]
    return Window(reordered(real_rows("uto_drift"), time_points), ())
