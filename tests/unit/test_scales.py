"""Scales inferred from scores, and the warnings about a design."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from monitor.errors import IntakeError
from monitor.intake import read_ratings
from monitor.ratings.ledger import gather_reads
from monitor.ratings.linking import design_warnings, linked_sets
from monitor.ratings.reads import Reads
from monitor.ratings.scales import Scale, choose_scales
from monitor.settings import Settings
from monitor.settings.intake import ScaleSettings
from tests.support.intake import HEADER, read

USUAL = {1: 40, 2: 200, 3: 400, 4: 200, 5: 40}


def inferred(*tallies, **configured):
    """Return (lowest, highest, step) for each domain, given how often each score occurs in it."""
    scores = np.full((max(1, *(sum(tally.values()) for tally in tallies)), len(tallies)), np.nan)
    for column, tally in zip(scores.T, tallies, strict=True):
        column[: sum(tally.values())] = np.repeat(list(tally), list(tally.values()))
    scales = choose_scales(scores, "", tuple("abcdef"[: len(tallies)]), ScaleSettings(**configured))
    return [(scale.points[0], scale.points[-1], round(scale.step, 3)) if scale else None for scale in scales]


@pytest.mark.parametrize(
    ("tally", "scale"),
    [
        (USUAL | {99: 1, -9: 3, 3.7: 1, 33: 1}, (1, 5, 1)),
        (USUAL | {99: 5000}, (1, 5, 1)),
        (USUAL | {97: 50, 98: 50, 99: 50, -8: 50, -9: 50}, (1, 5, 1)),
        (USUAL | {9: 600, -1: 30}, (1, 5, 1)),
        (USUAL | {3.5: 1}, (1, 5, 1)),
        (USUAL | {6: 1}, (1, 6, 1)),
        (USUAL | {2.5: 20, 3.5: 30}, (1, 5, 0.5)),
        ({3: 2, 4: 1, 99: 1}, (3, 4, 1)),
        ({3: 2, 4: 1, 3.7: 1}, (3, 4, 1)),
        ({3: 1, 3.5: 1, 4: 1}, (3, 4, 0.5)),
        ({3: 10, 99: 10}, (3, 3, 1)),
        ({99: 3}, None),
        ({}, None),
        ({-2: 10, -1: 30, 0: 50, 1: 30, 2: 10, -9: 4}, (-2, 2, 1)),
        (dict.fromkeys(range(11), 40) | {-1: 9}, (0, 10, 1)),
        ({-1: 90, 0: 20, 1: 50, 2: 30}, (0, 2, 1)),
        ({-1: 20, 0: 50, 1: 50, 2: 30}, (-1, 2, 1)),
        ({-1: 30, 1: 30}, (-1, 1, 1)),
        ({1: 40, 2: 100, 4: 100, 5: 2}, (1, 5, 1)),
        ({1: 40, 2: 100, 5: 100, 6: 20}, (1, 6, 1)),
        ({1: 10, 3: 300, 4: 400, 5: 100}, (1, 5, 1)),
        ({3: 9, 5: 9, 7: 9, 9: 4}, (3, 9, 2)),
        ({1: 20, 3: 30, 5: 20}, (1, 5, 1)),
        ({0: 20, 25: 30, 50: 50, 75: 30, 100: 9, 99: 30}, (0, 100, 25)),
        ({0: 30, 100: 30}, (0, 100, 100)),
        ({1: 9, 1.33: 9, 1.67: 9, 2: 20, 2.33: 9}, (1, pytest.approx(2.333, abs=1e-3), 0.333)),
        (dict.fromkeys(range(-10, 11), 5), (-10, 10, 1)),
        (dict.fromkeys(range(101), 5) | {999: 4}, (0, 100, 1)),
        (dict.fromkeys([50, 51, 52, 53, 61, 62, 63, 76, 77, 78, 79, 80], 1), (50, 80, 1)),
        (USUAL | dict.fromkeys([11, 22, 33, 34, 44, 45], 2), (1, 5, 1)),
        (dict.fromkeys([41, 52, 55, 63, 70, 77, 78, 88, 93], 1), (41, 93, 1)),
        (dict.fromkeys(np.arange(3, 10.5, 0.5), 100) | {0: 1, 1: 2, 2.5: 1, 99: 2}, (0, 10, 0.5)),
    ],
)
def test_the_scale_of_one_domain(tally, scale):
    assert inferred(tally) == [scale]


@pytest.mark.parametrize(
    ("other", "scale"),
    [
        ({2: 5, 3: 9, 4: 5}, (1, 5, 1)),
        ({2: 30, 3: 500, 4: 300, 5: 50}, (1, 5, 1)),
        ({3: 800}, (1, 5, 1)),
        ({}, (1, 5, 1)),
        ({1: 200, 2: 400, 3: 280}, (1, 3, 1)),
        ({0: 9, 1: 400, 2: 300}, (0, 2, 1)),
        ({0: 300, 10: 200, 20: 200, 30: 100}, (0, 30, 10)),
        ({1: 99, 1.5: 99, 2: 99, 2.5: 99, 3: 99, 3.5: 99, 4: 99, 5: 99}, (1, 5, 0.5)),
    ],
)
def test_domains_share_a_scale_unless_they_evidently_differ(other, scale):
    assert inferred(USUAL, other) == [(1, 5, 1), scale]


def test_a_configured_scale_stands_whatever_is_seen():
    assert inferred(USUAL, USUAL, domains={"b": {"lowest": 0, "highest": 10, "step": 0.5}}) == [(1, 5, 1), (0, 10, 0.5)]


@pytest.mark.parametrize("values", [np.random.default_rng(0).normal(3, 1, 300), np.arange(300)])
def test_scores_that_are_not_in_categories_are_refused(values):
    with pytest.raises(IntakeError, match="at most 101"):
        inferred(dict.fromkeys(values, 1))


def test_every_real_file_keeps_all_its_scores_on_one_scale(shared):
    for path in sorted((shared / "data/long").glob("*.csv")):
        rows = read_ratings(path, Settings()).rows
        (reads,) = gather_reads(rows, Settings())
        assert set(reads.scales) == {Scale(tuple(np.unique(rows.score)))}, path.name


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), min_size=1, max_size=30))
def test_linked_sets_are_the_connected_components(pairs):
    response, rater = np.array(pairs).T
    labels = tuple(map(str, range(15)))
    reads = Reads(
        "",
        response,
        rater,
        np.zeros((len(pairs), 1), int),
        response < 0,
        np.full(15, -1),
        labels,
        labels,
        ("",),
        (),
        (),
    )
    _, component = connected_components(coo_array((np.ones(len(pairs)), (rater, 15 + response)), (30, 30)))
    sets = linked_sets(reads)
    assert np.array_equal(sets[rater][:, None] == sets[rater], component[rater][:, None] == component[rater])
    assert np.array_equal(np.flatnonzero(sets >= 0), np.unique(rater))
    assert np.bincount(sets[rater]).argmax() == 0


def test_warnings_name_what_was_set_aside_and_who_cannot_be_compared(tmp_path):
    text = f"{HEADER},group\n1,a,3,F\n1,b,4,M\n2,a,2,f\n2,b,99,f\n3,island,3,F\n4,coded,blank,F\n"
    warnings = design_warnings(*gather_reads(read(tmp_path, text).rows, Settings()))
    expected = ["set aside: 99 (1 time)", "neither: 1", "no usable scores: coded", "with them: island"]
    assert [part in warning for part, warning in zip(expected, warnings, strict=True)] == [True] * 4
