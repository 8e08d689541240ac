"""Who reads which response, and when. Times are shares of the window."""

import math
from dataclasses import dataclass

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints, Texts
from monitor.simulation.designs import Design

SHIFTS_A_DAY = 2


@dataclass(frozen=True)
class Dealing:
    """One entry for each response, with the check papers last."""

    rater: Ints
    """Who reads it first; -1 for a check paper."""
    pool: Ints
    school: Ints
    place: Floats
    """In the order in which responses were written."""

    @property
    def is_check(self) -> Bools:
        return self.rater < 0


@dataclass(frozen=True)
class ReadSchedule:
    """One entry for each read, in time order. After the raters come the expert, and then the automated scorer."""

    response: Ints
    rater: Ints
    time: Floats
    read_type: Texts


def deal(random: np.random.Generator, design: Design, all_twice: bool) -> tuple[Dealing, ReadSchedule]:
    """With `all_twice`, every response gets a second read, which waits for the first."""
    raters, schools_each = design.raters, design.schools_per_rater
    count = round(raters * design.per_rater * (1 - design.common_checks) / (1 + design.double))
    checks = round(design.per_rater * design.common_checks)
    live, papers = np.arange(count), count + np.arange(checks)
    place = np.concatenate([np.sort(random.random(count)), (np.arange(checks) + 0.5) / max(checks, 1)])
    school, start = live * raters * schools_each // count, place.copy()
    if design.school_sd and design.dealing == "schools":  # raters work side by side, each through a school at a time
        first = random.permutation(raters)[school % raters]
        start[live] = (school // raters + random.random(count)) / schools_each
    else:
        first = random.integers(raters, size=count)
    second = (first + random.integers(1, max(raters, 2), count)) % raters
    twice = np.flatnonzero(random.random(count) < (1 if all_twice else design.double))
    keyed = np.flatnonzero(random.random(count) < design.checked)
    by_engine = live if design.engine_error else live[:0]

    kinds = (
        ("", keyed, np.full(len(keyed), raters)),
        ("check", papers, np.full(checks, raters)),
        ("", by_engine, np.full(len(by_engine), raters + 1)),
        ("first", live, first),
        ("second", twice, second[twice]),
        ("check", np.repeat(papers, raters), np.tile(np.arange(raters), checks)),
    )
    names, responses, readers = zip(*kinds, strict=True)
    read_type = np.repeat(np.array(names, object), list(map(len, responses)))
    response, rater = np.concatenate(responses), np.concatenate(readers)
    wait = random.exponential(1 / design.per_rater, len(response)) * (rater < raters)
    if all_twice:
        wait[read_type == "second"] += wait[read_type == "first"]
    time = start[response] + wait
    if design.seeded:
        time = np.where(read_type == "check", random.random(len(time)) * (rater < raters), time)

    pool = np.arange(count + checks) % len(design.pools)
    if len(design.pools) > 1:
        shifts = SHIFTS_A_DAY * design.days
        pool_of_shift = random.integers(len(design.pools), size=(raters, math.ceil(shifts)))
        pool[live] = pool_of_shift[first, (start[live] * shifts).astype(int)]
    order = np.argsort(time, kind="stable")
    return (
        Dealing(np.pad(first, (0, checks), constant_values=-1), pool, np.pad(school, (0, checks)), place),
        ReadSchedule(response[order], rater[order], time[order], read_type[order]),
    )
