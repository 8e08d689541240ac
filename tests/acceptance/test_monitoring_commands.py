"""`replay` and `status`, as users run them."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("name", ["guilford", "sirt_ratings1", "adultcontent_criterion"])
def test_replay_finishes_on_awkward_real_files(cli_json, shared, name):
    result = cli_json("replay", shared / f"data/long/{name}.csv")
    assert any("severity towards one group" in warning for warning in result["warnings"])
    assert not any("failed" in warning for warning in result["warnings"])
    assert result["refits"]["rater"] == 0 or result["refits"]["median_ess"] >= 100
    assert {rater["standing"] for rater in result["raters"]} >= {"not enough evidence yet"}


def test_replay_finds_the_raters_who_were_told_to_drift_and_sends_nothing(cli, cli_json, shared, tmp_path):
    header, *lines = (shared / "data/long/uto_drift.csv").read_text().splitlines()
    file, config = tmp_path / "by_time.csv", tmp_path / "config.toml"
    file.write_text("\n".join([header, *sorted(lines, key=lambda line: line[-1])]))
    config.write_text('[channels.screen]\nkind = "console"\n')
    unordered = cli_json("replay", file, "--config", config)
    assert not [alert for alert in unordered["alerts"] if alert["detector"].endswith("drift")]
    assert any("--in-order" in warning for warning in unordered["warnings"])
    raised = cli_json("replay", file, "--config", config, "--in-order")["alerts"]
    drifted = {
        alert["rater_id"] for alert in raised if (alert["level"], alert["detector"]) == ("act", "severity_drift")
    }
    assert drifted == {"11", "12"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["by_time.csv", "config.toml"]


@pytest.mark.parametrize("arguments", [["--help"], ["status", "--config", "config.toml"]])
def test_quick_commands_do_not_load_jax(tmp_path, arguments):
    (tmp_path / "config.toml").write_text("")
    command = [sys.executable, "-X", "importtime", "-m", "monitor", *arguments]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "monitor.cli" in imports
    assert "jax" not in imports
