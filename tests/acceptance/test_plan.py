"""`plan`, as users run it."""

import pytest

from monitor.settings import Settings
from monitor.simulation.designs import Design
from monitor.simulation.planning import plan
from monitor.simulation.scoring import Catch, Score
from tests.support.commands import invoke_json


def test_plan_gives_false_alarms_and_delays(cli_json):
    result = cli_json("plan", "--raters", 8, "--per-rater", 150, "--points", 1, "--windows", 1)
    assert result["false_alarms"]["sound_raters_simulated"] == 6
    assert result["false_alarms"]["budgeted"] == pytest.approx(0.08)
    assert [(fault["detector"], fault["caught"]) for fault in result["faults"]] == [
        ("severity_drift", 1),
        ("discrimination_drop", 1),
    ]
    assert all(10 <= fault["median_delay"] < 100 for fault in result["faults"])


@pytest.mark.parametrize(("target", "undirected", "directed"), [(100, 0.25, 0.1), (2000, 0.02, 0.02), (15, None, 1)])
def test_the_share_needed_is_the_smallest_that_meets_the_target(monkeypatch, target, undirected, directed):
    def score_window(design, seed, settings, share, directed):
        return Score(6, (), (Catch(design.faults[0], 1, (9 if directed else 20) / share, True, True),))

    monkeypatch.setattr("monitor.simulation.planning._score_window", score_window)
    needed = plan(Design(), 0.5, 2, 0, Settings(), lambda *_: None, target_cost=target)["share_needed"]
    assert (needed["undirected"], needed["directed"]) == (undirected, directed)


def test_directed_reads_are_compared_on_the_same_programme():
    design = "--programme", "--raters", 8, "--per-rater", 250, "--pools", 2, "--double", 0.2, "--points", 1.2
    result = invoke_json("plan", *design, "--directed", "--windows", 1)
    assert (result["chosen_by"], result["directed"]["chosen_by"]) == ("random", "monitor")
    for outcome in result, result["directed"]:
        drift = outcome["faults"][0]
        assert (outcome["share"], drift["detector"], drift["caught"]) == (0.2, "severity_drift", 1)
        # Only a fifth of the responses are reread, so most of the rater's reads are first reads.
        assert drift["mean_cost"] <= drift["median_delay"] < 1.7 * drift["mean_cost"]
