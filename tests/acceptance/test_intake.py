"""From a platform's own export to the store, as a user would go."""

import json
import subprocess
import sys

import pytest

from tests.support.commands import invoke, invoke_json
from tests.support.intake import HEADER

EXPORT = """Spring writing test

Essay No;Marker;Gender;Ideas;Word Choice;Total;Scored At
001;07;F;3,5;2;5,5;13.03.2026 09:00
001;7;F;3;2,5;5,5;13.03.2026 09:05
002;07;M;2;4;6;13.03.2026 09:10
003;7;M;4;?;4;13.03.2026 09:15
"""


def test_init_dry_run_ingest_correct_and_send_again(tmp_path, cli):
    export, config, corrected = tmp_path / "export.csv", tmp_path / "monitor.toml", tmp_path / "corrected.csv"
    export.write_text(EXPORT, encoding="utf-16")
    assert "rater-monitor init" in invoke("ingest", export, "--dry-run", status=2).stderr
    cli("init", export, "--output", config)
    assert "File exists" in invoke("init", export, "--output", config, status=2).stderr

    design = invoke_json("ingest", export, "--config", config, "--dry-run")
    (pool,) = design["pools"]
    assert (design["scores"], design["rejected"], design["ignored_columns"]) == (7, 1, ["Total"])
    assert (pool["raters"], pool["groups"], pool["double_scored"]) == (2, {"F": 1, "M": 2}, pytest.approx(1 / 3))
    assert [(each["domain"], each["scale"]) for each in pool["domains"]] == [
        (name, [2, 2.5, 3, 3.5, 4]) for name in ("Ideas", "Word Choice")
    ]
    assert not (tmp_path / "monitor.duckdb").exists()

    assert invoke_json("ingest", export, "--config", config)["ratings"] == 7
    assert "is not a number" in invoke("rejected", "--config", config).stdout
    listing = invoke("rejected", "--config", config, "--format", "csv").stdout
    assert f'"{export}",7,' in listing
    corrected.write_text(listing.replace('"?"', "3"))
    assert invoke_json("ingest", corrected, "--config", config)["ratings"] == 8
    assert invoke_json("rejected", "--config", config) == {"total": 0, "rejected": []}
    assert [row["score"] for row in invoke_json("history", "003", "--config", config)["history"]] == [4, 3]


def test_dry_run_says_which_detectors_a_design_supports(shared):
    (pool,) = invoke_json("ingest", shared / "data/long/adultcontent_criterion.csv", "--dry-run")["pools"]
    supported = {each["detector"]: each["supported"] for each in pool["detectors"]}
    assert (pool["expert_scored"], supported["pool_drift"], supported["drf_severity"]) == (1, True, False)
    options = ["--column", "response_id=student", "--column", "group=language", "--rater-columns", "rater_*"]
    shown = invoke("ingest", shared / "data/as_found/style_ratings.csv", "--dry-run", *options).stdout
    assert "1 (174), 2 (198)" in shown
    assert "all raters are linked" in shown


def test_dry_run_shows_every_attribute_and_leaves_out_a_disabled_detector(tmp_path):
    (tmp_path / "r.csv").write_text(f"{HEADER},group_age,group_gender\n1,a,3,old,F\n1,b,2,old,F\n2,a,1,old,M\n")
    (tmp_path / "c.toml").write_text("[detectors.severity_drift]\nenabled = false\n")
    (pool,) = invoke_json("ingest", tmp_path / "r.csv", "--dry-run", "--config", tmp_path / "c.toml")["pools"]
    assert pool["attributes"] == {"age": {"old": 2}, "gender": {"F": 1, "M": 1}}
    supported = {each["detector"]: each["supported"] for each in pool["detectors"]}
    assert (supported["drf_severity"], supported["pool_drift"], "severity_drift" in supported) == (True, False, False)


def test_ratings_can_be_piped_in(cli):
    piped = cli("ingest", "/dev/stdin", "--dry-run", "--format", "json", input=f"{HEADER}\n1,a,3\n")
    assert json.loads(piped.stdout)["scores"] == 1


def test_reading_and_storing_a_csv_imports_neither_pandas_nor_jax(tmp_path):
    (tmp_path / "r.csv").write_text(f"{HEADER}\n1,a,3\n")
    (tmp_path / "c.toml").touch()
    script = """import sys
from monitor.cli import main
for extra in ([], ["--dry-run"]):
    main(["ingest", "r.csv", "--config", "c.toml", *extra], standalone_mode=False)
assert not {"pandas", "jax"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
