import csv

import pyarrow.csv
import pytest

from monitor.cli.demo.platform import as_table
from monitor.loading.settings import load_settings
from monitor.simulation.windows import Design, Fault, simulate
from tests.support.commands import invoke
from tests.support.results import concern, empty_context, fill, raise_alerts


@pytest.fixture
def ratings(tmp_path):
    window = simulate(Design(raters=8, per_rater=100, faults=(Fault("drf_severity", 1.2, onset=0),)))
    pyarrow.csv.write_csv(as_table(window.rows), tmp_path / "ratings.csv")
    return tmp_path / "ratings.csv"


def test_a_report_straight_from_a_file_finds_the_planted_fault(cli, ratings, tmp_path):
    cli("report", ratings, "--tables", "tables", cwd=tmp_path)
    assert "R0001 has scored group B" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "report.html").stat().st_mode & 0o077 == 0
    with (tmp_path / "tables" / "group_gaps.csv").open(encoding="utf-8-sig") as file:
        gaps = {row["rater_id"]: float(row["severity"]) for row in csv.DictReader(file) if row["group"] == "B"}
    assert gaps.pop("R0001") == pytest.approx(1.2, abs=0.35)
    assert max(map(abs, gaps.values())) < 0.5
    assert {path.name for path in tmp_path.iterdir()} == {"ratings.csv", "report.html", "tables"}


def test_a_feedback_sheet_from_the_store_covers_all_of_a_persons_pools(tmp_path):
    context = empty_context(tmp_path, in_memory=False)
    for pool in ("first", "second"):
        fill(context, pool=pool, rename=lambda text: f"../{text}")
    raise_alerts(context, concern("../R0001", pool="second"))
    context.store.close()
    (tmp_path / "monitor.toml").touch()

    invoke("report", "--config", "monitor.toml", "--rater", "../R0001", cwd=tmp_path)
    sheet = (tmp_path / "feedback-..%2FR0001.html").read_text()
    assert (sheet.count("<h1>"), sheet.count("0.5 points lower"), "first, second" in sheet) == (1, 1, True)


def test_the_daily_report_and_the_scorecard_from_the_store(tmp_path):
    context = fill(empty_context(tmp_path, in_memory=False))
    raise_alerts(context, concern("R0002"))
    context.store.close()
    (tmp_path / "monitor.toml").write_text("[daily_report.partners]\nmin_exact = 0.99")

    invoke("report", "--config", "monitor.toml", "--day", "all", "--tables", ".", cwd=tmp_path)
    assert "Fail" in (tmp_path / "daily-report-all.html").read_text()
    assert '"partners_result"' in (tmp_path / "daily_report.csv").read_text()

    invoke("scorecard", "--config", "monitor.toml", cwd=tmp_path)
    (tmp_path / "next.toml").write_text('[scorecard]\npast = "scorecard.csv"')
    assert load_settings(tmp_path / "next.toml")[0].scorecard.raters_to_read_early() == {"R0002"}
    assert "would replace" in invoke("scorecard", "--config", "next.toml", status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Give a ratings FILE"),
        (["--config", "monitor.toml"], "There is no store"),
        (["ratings.csv", "--rater", "R9"], "has no rater 'R9'"),
        (["ratings.csv", "-o", "ratings.csv"], "would replace"),
        (["ratings.csv", "-o", "nowhere/report.html"], "no folder"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(ratings, tmp_path, arguments, cause):
    (tmp_path / "monitor.toml").touch()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in invoke("report", *arguments, status=2, cwd=tmp_path).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
