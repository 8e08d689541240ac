"""`fit` and `compare` as a user runs them."""

import json
import re
from pathlib import Path

import arviz
import numpy as np
import pytest

from monitor.analysis import Options
from tests.support.commands import invoke
from tests.support.worlds import facets_world, signal_world

MANUAL = (Path(__file__).parents[2] / "docs/models.md").read_text()


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    path = tmp_path_factory.mktemp("fit") / "ratings.csv"
    facets_world(np.random.default_rng(0), responses=900, drf_severity=1.2)[0].to_csv(path, index=False)
    return path


def test_fit_prints_the_contracts_json_and_saves_draws(cli_json, ratings, tmp_path):
    result = cli_json("fit", ratings, "--save-draws", tmp_path / "draws.nc")
    keys = {"parameter", "pool", "rater_id", "domain", "attribute", "group", "mean", "sd", "lower", "upper", "ess"}
    assert all(keys <= set(row) and row["pool"] is None for row in result["estimates"])
    assert {"min_ess", "max_rhat", "divergences", "log_likelihood"} <= set(result["diagnostics"])
    assert (result["warnings"], result["responses"]) == ([], [])
    assert result["diagnostics"]["draws"] == 4000  # a small pool that is quick to draw from
    assert arviz.from_netcdf(tmp_path / "draws.nc").posterior.severity.shape == (4, 1000, 6)


def test_tables(ratings):
    shown = invoke(
        "fit", ratings, "--draws", 200, "--checks", "--curves", "--fix", "R1", "--fix", "R2:severity=-0.25"
    ).stdout
    assert re.search(r"R2 +-0.25 +0.00", shown)
    assert re.search(r"R0 +group +B +1\.\d\d .* yes", shown)
    assert all(title in shown for title in ("Infit and outfit", "Agreement", "Expected score", "Sampling"))
    assert "DIC prefers ddrfm" in invoke("compare", ratings, "--draws", 200).stdout


def test_compare_with_and_without_the_criterion(tmp_path):
    signal_world(np.random.default_rng(0))[0].to_csv(file := tmp_path / "ratings.csv", index=False)
    arguments = "compare", file, "lcsdt", "criterion-lcsdt", "--blocks", "1,2/3,4", "--draws", 200
    result = json.loads(invoke(*arguments, "--format", "json").stdout)
    assert sorted(row["second_rank"] for row in result["discrimination"]) == list(range(1, 11))
    assert "Discrimination under lcsdt" in invoke(*arguments).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "criterion-lcsdt", "--blocks", "1,2/three"], "blocks.1.0"),
        (["--model", "criterion-lcsdt", "--blocks", "1,2/2,3"], "no score in more than one"),
        (["--fix", "R1:severity=harsh"], "fixed.R1.severity"),
        (["--reference", "group=C"], "no group called 'C'"),
        (["--option", "colour"], "NAME=VALUE"),
        (["--precision-prior", "0,1"], "greater than 0"),
        (["--save-draws", "no/such/folder.nc"], "no folder"),
    ],
)
def test_bad_options(ratings, options, message):
    assert message in invoke("fit", ratings, *options, status=2).stderr


def test_draws_never_overwrite_the_ratings(ratings):
    assert "would overwrite" in invoke("fit", ratings, "--save-draws", ratings, status=2).stderr


def test_the_manuals_own_model_runs_as_a_plugin(ratings, tmp_path):
    (tmp_path / "plugins").mkdir()
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
    (tmp_path / "plugins/top_score.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1])
    (config := tmp_path / "monitor.toml").write_text('[plugins]\nfolder = "plugins"\n')
    arguments = "fit", ratings, "--config", config, "--model", "top-score", "--option", "logit_sd=3", "--format", "json"
    shares = {row["rater_id"]: row["mean"] for row in json.loads(invoke(*arguments).stdout)["estimates"]}
    assert len(shares) == 6
    assert 0 < shares["R5"] < shares["R1"] < 0.5


def test_every_option_is_in_the_manual():
    assert [name for name in Options.__annotations__ if f"`{name}`" not in MANUAL] == []
