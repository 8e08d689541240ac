"""How a person, a team or an automated scorer has worked, beside the rest of the room."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monitor.context import Context
from monitor.records.results import Record
from monitor.settings.intake import ScaleSettings
from monitor.storage import views
from monitor.storage.agreement import Agreement, AgreementCounts, scores_against_expert
from monitor.storage.scores import Key, Scales, Scores, Selection


class ScoreUse(Record):
    """Counts of scores on live work, summed over the domains that share a scale."""

    domains: tuple[str, ...]
    points: tuple[float, ...]
    labels: tuple[str, ...]
    """The name of each point: its label in the settings, or else its number."""
    own: tuple[int, ...]
    others: tuple[int, ...]
    confusion: tuple[tuple[int, ...], ...]
    """A row for each of the expert's scores, and a column for each of their own."""


class Pace(Record):
    """Medians, and reads a person on a day of scoring. Each is None where the ratings do not say."""

    seconds: float | None = None
    check_seconds: float | None = None
    daily: float | None = None


class PoolPace(Record):
    pool: str
    own: Pace
    others: Pace


class CodeUse(Record):
    """A condition code's share of the scores on live work, in the pools that they scored in."""

    code: str
    times: int
    own: float
    others: float | None


@dataclass(frozen=True)
class WorkFigures:
    overall: list[Agreement]
    """In all their pools."""
    paces: list[PoolPace]
    codes: list[CodeUse]
    agreement: list[Agreement]
    """This and the rest are for one pool."""
    room: list[Agreement]
    score_use: list[ScoreUse]


def work(context: Context, whose: Selection, pool: str) -> WorkFigures:
    """`pool` is the one of their pools to give in detail."""
    settings = context.settings
    whose = replace(whose, zone=settings.detection.time_zone)
    scores = Scores.stored(context.store, settings.scale, whose, whole_pools=True)
    key: Key = "rater_id" if whose.rater_ids else "team"
    own, counts = AgreementCounts(scores), views.category_counts(scores)
    paces = {(row.pop("pool"), row.pop("is_chosen")): Pace(**row) for row in views.paces(scores)}
    against_expert = scores_against_expert(scores.in_pool(pool))
    return WorkFigures(
        overall=own.by(key),
        paces=[
            PoolPace(pool=each, own=paces[each, True], others=paces.get((each, False), Pace()))
            for each in whose.pools or ()
            if paces.get((each, True), Pace()) != Pace()
        ],
        codes=_codes(counts),
        agreement=[row for row in own.by("pool", key) if row.pool == pool],
        room=AgreementCounts(scores.in_pool(pool, choose_all=True)).by("pool"),
        score_use=list(_score_use(pool, scores.scales, counts, against_expert, settings.scale)),
    )


def score_use(scores: Scores, pool: str, settings: ScaleSettings) -> list[ScoreUse]:
    """Return only the use of the scale, without the expert's scores."""
    return list(_score_use(pool, scores.scales, views.category_counts(scores.in_pool(pool)), [], settings))


def _codes(counts: list[dict[str, Any]]) -> list[CodeUse]:
    own, others = Counter[str](), Counter[str]()
    for row in counts:
        (own if row["is_chosen"] else others)[row["code"]] += row["times"]
    return [
        CodeUse(
            code=code,
            times=own[code],
            own=own[code] / own.total(),
            others=others[code] / others.total() if others else None,
        )
        for code in sorted({*own, *others} - {""})
        if own
    ]


def _score_use(
    pool: str, scales: Scales, counts: list[dict[str, Any]], pairs: list[dict[str, Any]], settings: ScaleSettings
) -> Iterator[ScoreUse]:
    by_domain = {domain: scale for (its_pool, domain), scale in scales.items() if its_pool == pool}
    for scale in dict.fromkeys(by_domain.values()):
        domains = tuple(domain for domain, its_scale in by_domain.items() if its_scale == scale)
        given, confusion = np.zeros((2, len(scale)), int), np.zeros((len(scale), len(scale)))
        for row in counts:
            if row["pool"] == pool and row["domain"] in domains and row["category"] is not None:
                given[int(row["is_chosen"]), row["category"]] += row["times"]
        for row in pairs:
            if row["domain"] in domains:
                confusion[row["other_category"], row["category"]] += row["times"]
        if given[1].any():
            rule = settings.rule(pool, domains[0])
            yield ScoreUse(
                domains=domains,
                points=scale.points,
                labels=tuple(map(rule.label, scale.points)),
                own=given[1].tolist(),
                others=given[0].tolist(),
                confusion=confusion.round().tolist(),
            )
