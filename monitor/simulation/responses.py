"""The simulated responses: who wrote them, and how good they are, in points from the middle of a five-point scale."""

from dataclasses import dataclass

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints, Texts
from monitor.simulation.designs import AttributeDesign, Design
from monitor.simulation.schedule import Dealing

ABILITY_SD = 0.9
DOMAIN_SD = 0.25
WEAKER_BY = 0.5
CANDIDATE_CORRELATION = 0.7  # between the responses of one writer


@dataclass(frozen=True)
class Responses:
    quality: Floats
    """Responses × domains."""
    groups: dict[str, Texts]
    predictors: dict[str, Floats]
    candidate: Ints
    """-1 where none is recorded."""
    deserves_code: Bools


def write(random: np.random.Generator, design: Design, dealing: Dealing) -> Responses:
    count, attributes = len(dealing.pool), design.all_attributes
    anonymous = dealing.is_check & design.seeded
    candidate = _candidates(dealing) if design.candidates else np.arange(count)
    groups = [_groups(random, attribute, dealing.school)[candidate] for attribute in attributes]

    school_effect = random.normal(0, design.school_sd, (dealing.school.max() + 1, len(attributes[0].shares)))
    ability = random.normal(0, ABILITY_SD, count)
    if design.candidates:
        shared = random.normal(0, ABILITY_SD, count)[candidate]
        ability = np.sqrt(CANDIDATE_CORRELATION) * shared + np.sqrt(1 - CANDIDATE_CORRELATION) * ability
    ability += design.ability_trend * (dealing.place - 0.5)
    ability += school_effect[dealing.school, 0] + school_effect[dealing.school, groups[0]] * (groups[0] > 0)
    labels = {}
    for attribute, group in zip(attributes, groups, strict=True):
        ability += np.array([attribute.advantages.get(name, 0) for name in attribute.shares])[group]
        labels[attribute.name] = np.where(anonymous, "", np.array(list(attribute.shares), object)[group])
    first_sound = sum(fault.is_personal for fault in design.faults)
    ability -= WEAKER_BY * (np.isin(dealing.rater - first_sound, range(design.weaker_papers)) & (dealing.place > 0.5))

    predictors = {}
    if design.predictor:
        error = np.sqrt(1 - design.predictor**2) * random.normal(size=count)
        standard = design.predictor * ability / ability.std() + error
        predictors["objective"] = np.where(anonymous, np.nan, np.rint(100 + 15 * standard))
    ability -= np.array([pool.difficulty for pool in design.pools])[dealing.pool]
    return Responses(
        quality=random.normal(ability[:, None], DOMAIN_SD, (count, design.domains)),
        groups=labels,
        predictors=predictors,
        candidate=np.where(design.candidates & ~dealing.is_check, candidate, -1),
        deserves_code=~dealing.is_check & (random.random(count) < design.codes if design.codes else False),
    )


def _groups(random: np.random.Generator, attribute: AttributeDesign, school: Ints) -> Ints:
    shares = list(attribute.shares.values())
    group = random.choice(len(shares), len(school), p=shares)
    if attribute.clustering:
        of_school = random.choice(len(shares), school.max() + 1, p=shares)
        group = np.where(random.random(len(school)) < attribute.clustering, of_school[school], group)
    return group


def _candidates(dealing: Dealing) -> Ints:
    """Give the nth response of every pool to one writer, who is known by the number of one of those responses."""
    of_pool = [np.flatnonzero(dealing.pool == pool) for pool in np.unique(dealing.pool)]
    candidate, longest = np.empty_like(dealing.pool), max(of_pool, key=len)
    for responses in of_pool:
        candidate[responses] = longest[: len(responses)]
    return candidate
