"""Simulated scoring windows with planted faults, for `demo`, `plan`, the benchmarks and plugin authors' tests."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints, Texts
from monitor.ratings.rows import Rows
from monitor.simulation.designs import Design, Fault, Trigger
from monitor.simulation.reading import Judgements, read
from monitor.simulation.responses import Responses, write
from monitor.simulation.schedule import ReadSchedule, deal

EXPERT, ENGINE, CODE = "EXPERT", "ENGINE", "off topic"
DOMAINS = ("ideas", "organization", "style", "conventions", "vocabulary", "grammar", "cohesion", "mechanics")


@dataclass(frozen=True)
class Planted:
    rater_id: str | None
    """None for a fault of a team, or of everyone."""
    fault: Fault
    onset_row: int
    """How many rows come before the fault starts."""
    team: str | None = None
    attribute: str | None = None
    size: float | None = None
    """The root-mean-square change in a read's mean score, which the ends of the scale make less than the fault's
    `points`. None if the fault is not measured in points, or is on several scales."""


@dataclass(frozen=True)
class Window:
    rows: Rows
    """In time order."""
    faults: tuple[Planted, ...]
    flawless: Mapping[str, float] = field(default_factory=dict)
    """By response, the mean over the domains of the scores that a rater with no error would give."""

    def with_second_reads(self, share: float, trigger: Trigger = "random", seed: int = 0) -> Self:
        """Return the window with the second reads of only this share of its responses."""
        rows = self.rows
        response = np.unique(rows.response_id, return_inverse=True)[1]
        count, is_first = response.max() + 1, rows.read_type == "first"
        priority = np.random.default_rng(seed).random(count)
        if trigger != "random":
            distance = np.zeros(len(rows))
            for pool in np.unique(rows.pool):
                own = is_first & (rows.pool == pool) & np.isfinite(rows.score)
                lowest, highest = rows.score[own].min(), rows.score[own].max()
                distance[own] = (rows.score[own] - lowest) / (highest - lowest) - 0.5
            from_middle = np.abs(np.bincount(response, distance))
            priority = priority * 1e-6 + (from_middle if trigger == "borderline" else -from_middle)
        eligible = np.unique(response[is_first])
        chosen = eligible[np.argsort(priority[eligible])[: round(share * len(eligible))]]
        return self.rereading(np.isin(response, chosen), "random" if trigger == "random" else "score")

    def rereading(self, chosen: Bools, reason: str = "requested") -> Self:
        """Return the window with only those second reads whose rows are chosen."""
        is_second = self.rows.read_type == "second"
        rows, keep = (
            replace(self.rows, read_reason=np.where(is_second, reason, self.rows.read_reason)),
            ~is_second | chosen,
        )
        return replace(
            self,
            rows=replace(rows[keep], arrival=np.arange(keep.sum())),
            faults=tuple(replace(each, onset_row=int(keep[: each.onset_row].sum())) for each in self.faults),
        )


def simulate(design: Design, seed: int = 0, *, all_twice: bool = False) -> Window:
    """With `all_twice`, every response has a second read, so that the choice among them can be made later."""
    random, triggered = np.random.default_rng(seed), design.trigger != "random"
    dealing, schedule = deal(random, design, all_twice or triggered)
    responses = write(random, design, dealing)
    pool = dealing.pool[schedule.response]
    judgements = read(random, design, schedule, responses, pool)
    planted = tuple(_plant(random, design, schedule, responses, pool, judgements))

    response_ids = np.array([f"E{number:07d}" for number in range(len(dealing.pool))], object)
    scored = ~responses.deserves_code
    flawless = np.rint(_on_scale(design, responses.quality, dealing.pool)).mean(axis=1)
    window = Window(
        _rows(design, schedule, responses, pool, judgements, response_ids),
        planted,
        dict(zip(response_ids[scored], flawless[scored].tolist(), strict=True)),
    )
    return window.with_second_reads(design.double, design.trigger, seed) if triggered and not all_twice else window


def _plant(
    random: np.random.Generator,
    design: Design,
    schedule: ReadSchedule,
    responses: Responses,
    pool: Ints,
    judgements: Judgements,
) -> Iterator[Planted]:
    """Apply each fault to the judgements, and say where it is."""
    rater_ids, teams = _raters(design)
    people, last_teams = iter(rater_ids[: design.raters]), reversed(dict.fromkeys(teams[: design.raters]))
    for fault in design.faults:
        rater_id = next(people, None) if fault.is_personal else ENGINE if fault.automated else None
        team = next(last_teams, None) if fault.kind == "team_drift" else None
        if not (rater_id or team or fault.kind.startswith("pool")):
            raise ValueError("The design has more faults than raters or teams to have them.")
        theirs = rater_ids == rater_id if rater_id else teams == team if team else ~np.isin(rater_ids, [EXPERT, ENGINE])
        active = theirs[schedule.rater] & _applies(design, fault, schedule, responses, pool)

        before = _on_scale(design, judgements.seen[active], pool[active])
        judgements.spoil(random, fault, active, design.categories)
        change = (_on_scale(design, judgements.seen[active], pool[active]) - before).mean(axis=1)
        on_one_scale = len(np.unique(np.ptp(_scales(design)[pool[active]], axis=1))) == 1
        in_points = on_one_scale and fault.kind not in ("halo", "code_rate", "pace")
        yield Planted(
            rater_id,
            fault,
            onset_row=int((schedule.time < fault.onset).sum()) * design.domains,
            team=team,
            attribute=design.affected_group(fault)[0] if fault.is_about_a_group else None,
            size=float(np.sqrt(np.mean(change**2))) if in_points else None,
        )


def _applies(design: Design, fault: Fault, schedule: ReadSchedule, responses: Responses, pool: Ints) -> Bools:
    """Return the reads that a fault would affect, whoever made them."""
    applies = (schedule.time >= fault.onset) & (schedule.time < fault.end)
    if fault.is_about_a_group:
        attribute, group = design.affected_group(fault)
        applies &= (responses.groups[attribute] == group)[schedule.response]
    if fault.pool is not None:
        applies &= pool == [each.name for each in design.pools].index(fault.pool)
    if fault.spares_checks:
        applies &= schedule.read_type != "check"
    if fault.kind == "time_of_day":  # the second half of each working day
        applies &= schedule.time * design.days % 1 >= 0.5
    return applies


def _raters(design: Design) -> tuple[Texts, Texts]:
    """Return the ids and teams of the raters, the expert and the automated scorer."""
    numbers = range(design.raters)
    teams = [f"T{number // design.team_size + 1}" if design.team_size else "" for number in numbers]
    return np.array([*(f"R{n + 1:04d}" for n in numbers), EXPERT, ENGINE], object), np.array([*teams, "", ""], object)


def _scales(design: Design) -> Ints:
    return np.array([pool.scale or (1, design.categories) for pool in design.pools])


def _on_scale(design: Design, quality: Floats, pool: Ints) -> Floats:
    """Return unrounded scores, each row on the scale of its pool."""
    lowest, highest = _scales(design)[pool].T[:, :, None]
    return np.asarray(lowest + (quality / 4 + 0.5).clip(0, 1) * (highest - lowest))


def _rows(
    design: Design,
    schedule: ReadSchedule,
    responses: Responses,
    pool: Ints,
    judgements: Judgements,
    response_ids: Texts,
) -> Rows:
    response, rater, (rater_ids, teams) = schedule.response, schedule.rater, _raters(design)
    is_automated, scores = rater == design.raters + 1, _on_scale(design, judgements.seen, pool)
    scores = np.where(is_automated[:, None], scores.round(2), np.rint(scores))
    scores[judgements.coded] = np.nan
    day, part_of_day = np.divmod(schedule.time * design.days, 1)
    microseconds = (24 * day + design.hours_a_day * part_of_day) * 3600e6
    candidate_ids = np.array([f"C{number:07d}" if number >= 0 else "" for number in responses.candidate], object)
    reads = Rows.of(
        pool=np.array([each.name for each in design.pools], object)[pool],
        response_id=response_ids[response],
        rater_id=rater_ids[rater],
        condition_code=np.array(["", CODE], object)[judgements.coded.astype(int)],
        groups={name: groups[response] for name, groups in responses.groups.items()},
        predictors={name: values[response] for name, values in responses.predictors.items()},
        candidate_id=candidate_ids[response],
        team=teams[rater],
        rated_at=np.datetime64(design.start, "us") + microseconds.astype("timedelta64[us]"),
        seconds=np.ceil(judgements.seconds),
        read_type=schedule.read_type,
        read_reason=np.where(schedule.read_type == "second", "random", ""),
        is_criterion=rater == design.raters,
        is_automated=is_automated,
    )
    return replace(
        reads[np.repeat(np.arange(len(reads)), design.domains)],
        domain=np.tile(np.array(DOMAINS[: design.domains], object), len(reads)),
        score=scores.ravel(),
        arrival=np.arange(scores.size),
    )
