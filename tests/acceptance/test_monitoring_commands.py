"""`replay` and `status`, as users run them."""

import csv
import subprocess
import sys

import pyarrow.csv
import pytest

from monitor.simulation.tables import as_table
from tests.support.commands import invoke, invoke_json
from tests.support.monitoring import small_window


@pytest.mark.parametrize("name", ["guilford", "sirt_ratings1", "adultcontent_criterion"])
def test_replay_finishes_on_awkward_real_files(shared, name):
    result = invoke_json("replay", shared / f"data/long/{name}.csv")
    assert any("severity towards one group" in warning for warning in result["warnings"])
    assert not any("failed" in warning for warning in result["warnings"])
    assert result["refits"]["rater"] == 0 or result["refits"]["median_ess"] >= 100
    assert {rater["standing"] for rater in result["raters"]} >= {"not enough evidence yet"}


def test_replay_says_that_a_real_automated_scorer_is_useless_and_accuses_nobody(cli_json, shared):
    result = cli_json("replay", shared / "data/long/llm_rubric.csv")
    assert any("GPT-3.5 say almost nothing" in warning for warning in result["warnings"])
    assert [alert for alert in result["alerts"] if alert["level"] == "act" and alert["rater_id"] != "GPT-3.5"] == []


def test_replay_finds_the_raters_who_were_told_to_drift_and_sends_nothing(shared, tmp_path):
    header, *lines = (shared / "data/long/uto_drift.csv").read_text().splitlines()
    file, config = tmp_path / "by_time.csv", tmp_path / "config.toml"
    file.write_text("\n".join([header, *sorted(lines, key=lambda line: line[-1])]))
    config.write_text('[channels.screen]\nkind = "console"\n')
    unordered = invoke_json("replay", file, "--config", config)
    assert not [alert for alert in unordered["alerts"] if alert["detector"].endswith("drift")]
    assert any("--in-order" in warning for warning in unordered["warnings"])
    raised = invoke_json("replay", file, "--config", config, "--in-order")["alerts"]
    drifts = {alert["rater_id"]: alert for alert in raised if alert["detector"] == "severity_drift"}
    assert (drifts["11"]["size"]["lower"] > 0, drifts["11"]["good_news"]) == (True, False)
    # Rater 12 began far too harsh, and drifted back towards the others.
    assert (drifts["12"]["size"]["upper"] < 0, drifts["12"]["good_news"]) == (True, True)
    assert ("12", "severity", "act") in {(alert["rater_id"], alert["detector"], alert["level"]) for alert in raised}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["by_time.csv", "config.toml"]


@pytest.mark.parametrize("arguments", [["--help"], ["status", "--config", "config.toml"]])
def test_quick_commands_do_not_load_jax(tmp_path, arguments):
    (tmp_path / "config.toml").write_text("")
    command = [sys.executable, "-X", "importtime", "-m", "monitor", *arguments]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "monitor.cli" in imports
    assert "jax" not in imports


def test_replay_writes_the_rescoring_queue_and_never_over_its_input(tmp_path):
    file, config, queue = (tmp_path / name for name in ("ratings.csv", "config.toml", "queue.csv"))
    rows = small_window(raters=6, per_rater=60, checked=0.0).rows
    pyarrow.csv.write_csv(as_table(rows), file)
    assert "needs the lowest passing score" in invoke("replay", file, "--rescore", queue, status=2).stderr
    config.write_text("[scale]\ncut_score = 3\n")
    assert "a file of its own" in invoke("replay", file, "--config", config, "--rescore", file, status=2).stderr

    result = invoke_json("replay", file, "--config", config, "--rescore", queue, "--second-reads", 0.2)
    listed, first = list(csv.DictReader(queue.read_text().splitlines())), rows[rows.read_type == "first"]
    assert {row["response_id"] for row in listed} == set(first.response_id)
    assert result["rescoring"]["summary"]["expected_wrong"] == pytest.approx(
        sum(float(row["chance"]) for row in listed), abs=0.1
    )
    # Only the reads that were asked for are seen, and they change no score.
    read_twice = {row["response_id"] for row in listed if "," in row["not_by"]}
    assert read_twice == {each["response_id"] for each in result["rereads"] if each["state"] == "answered"} != set()
    assert all(float(row["score"]) == first.score[first.response_id == row["response_id"]].mean() for row in listed)
