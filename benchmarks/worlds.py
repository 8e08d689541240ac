"""The windows that the benchmarks replay: simulated designs, and real ratings disturbed."""

import csv
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow.csv

from benchmarks.studies import SHARED
from monitor.intake import read_ratings
from monitor.settings import Settings
from monitor.simulation.designs import PROGRAMME, Design, Fault
from monitor.simulation.tables import as_table
from monitor.simulation.windows import Planted, Window

PAPERS = Design(
    raters=40,
    per_rater=600,
    faults=(
        Fault("drf_severity", 0.35, onset=0),
        Fault("drf_severity", 0.5),
        Fault("drf_centrality", 0.3, onset=0),
        Fault("drf_centrality", 0.4),
        Fault("severity_drift", 0.35),
        Fault("discrimination_drop", 0.7),
    ),
)
QUEUE = replace(
    PROGRAMME,
    faults=(
        Fault("severity_drift", 0.5, onset=0.35),
        Fault("severity_drift", -0.5, onset=0.45),
        Fault("centrality_drift", 0.45, onset=0.4),
        Fault("drf_severity", 0.6, onset=0, attribute="gender"),
        Fault("drf_severity", 0.7, onset=0.2, attribute="language"),
        Fault("discrimination_drop", 0.9, onset=0.35),
        Fault("discrimination_drop", 0.9, onset=0.45, spares_checks=True),
        Fault("team_drift", 0.25, onset=0.4),
    ),
)
PREDICTED = replace(QUEUE, predictor=0.7)
BATCHES = replace(PREDICTED, dealing="schools", weaker_papers=4)
ENGINE = replace(QUEUE, engine_error=1.1, faults=(*QUEUE.faults, Fault("drf_severity", 0.35, automated=True)))


def resized(design, raters, scores):
    """Return the design with this many raters, and at least about this many scores."""
    return replace(design, raters=raters, per_rater=math.ceil(1.02 * scores / raters / design.domains))


def write_csv(rows, file):
    pyarrow.csv.write_csv(as_table(rows), file)
    return file


@cache
def real_rows(name):
    return read_ratings(SHARED / "data" / "long" / f"{name}.csv", Settings()).rows


def numbered(*columns):
    """Return a number for each row, the same where the columns are."""
    return np.unique(np.rec.fromarrays([column.astype(str) for column in columns]), return_inverse=True)[1]


def dated(rows, read):
    """Spread the rows over ten days, in the order of their reads' numbers. A response's later reads are second."""
    order = np.argsort(read, kind="stable")
    rows, read = rows[order], np.unique(read[order], return_inverse=True)[1]
    response, is_human = numbered(rows.response_id), ~rows.is_criterion
    first_read = np.full(response.max() + 1, len(rows))
    np.minimum.at(first_read, response[is_human], read[is_human])
    read_type = np.select([~is_human, read == first_read[response]], ["", "first"], "second").astype(object)
    return replace(
        rows,
        arrival=np.arange(len(rows)),
        rated_at=np.datetime64(PROGRAMME.start) + np.timedelta64(PROGRAMME.length) // read.max() * read,
        read_type=read_type,
        read_reason=np.where(read_type == "second", "random", "").astype(object),
    )


def shuffled(name, seed):
    """Return real ratings in a random order, with two groups dealt at random in place of the real ones."""
    random, rows = np.random.default_rng(seed), real_rows(name)
    response, read = numbered(rows.response_id), numbered(rows.response_id, rows.rater_id)
    responses, reads = response.max() + 1, read.max() + 1
    rows = replace(rows, groups={"group": random.choice(np.array(["A", "B"], object), responses)[response]})
    return Window(dated(rows, random.permutation(responses)[response] * reads + random.permutation(reads)[read]), ())


def planted(name, seed):
    """Return shuffled real ratings in which one of the three busiest raters has a large fault in their second half."""
    random, rows = np.random.default_rng(seed), shuffled(name, seed).rows
    kind = ("drf_severity", "drf_centrality", "severity_drift", "discrimination_drop")[seed % 4]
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
        time_points = np.array([int(row["time_point"]) for row in csv.DictReader(file)])
    rows = real_rows("uto_drift")
    return Window(dated(rows, time_points * len(rows) + numbered(rows.response_id, rows.rater_id)), ())
