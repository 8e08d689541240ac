"""The commands that follow an alert, as a scoring director runs them."""

import csv
import io
import json
from datetime import date, timedelta

import pytest

from monitor.cli.demo.platform import as_table
from monitor.records.results import Example
from monitor.simulation.windows import Design, Fault, simulate
from monitor.storage.store import Store
from tests.support.alerting import Office, concern
from tests.support.commands import invoke
from tests.support.receivers import HttpReceiver
from tests.support.service import Site


def test_from_alert_to_hold_to_retraining_and_back_while_the_service_runs(tmp_path):
    fault = Fault("severity_drift", points=1.0, onset=0.3, end=0.55)
    window = simulate(Design(raters=8, per_rater=260, faults=(fault,)), seed=3)
    rater, cut = window.faults[0].rater_id, int(fault.end * len(window.rows))
    with HttpReceiver() as platform:
        site = Site(
            tmp_path,
            channels={"platform": {"kind": "webhook", "url": platform.url, "secret": "shared secret"}},
            retraining={"detectors": ["severity_drift"], "channel": "platform"},
        )

        def orders():
            bodies = (request.json for request in platform.accepted)
            return [(body["event"], body["rater_id"]) for body in bodies if body["event"] in ("hold", "release")]

        site.feed(as_table(window.rows[:cut]))
        with site.running():
            site.wait_until(orders)
            [hold] = site.ask("holds")["holds"]
            [alert_id] = hold["alert_ids"]
            site.command("acknowledge", alert_id, "--by", "team lead")
            to_rescore = list(csv.DictReader(io.StringIO(site.command("rescore", alert_id).stdout)))
            site.command("retrained", rater, "--note", "Went through the anchor papers.")
            site.feed(as_table(window.rows[cut:]))
            site.wait_until(lambda: len(orders()) > 1)

    assert orders() == [("hold", rater), ("release", rater)]
    chances = [float(row["chance"]) for row in to_rescore]
    assert len(chances) > 20
    assert chances == sorted(chances, reverse=True)
    assert site.ask("holds")["holds"] == []
    actions = [event["action"] for event in site.ask("audit", "--rater", rater)["events"]]
    steps = ["raised_act", "held", "acknowledged", "retrained", "recovered", "released", "resolved"]
    assert [action for action in dict.fromkeys(actions) if action in steps] == steps


@pytest.fixture
def run(tmp_path):
    """Run commands on a store in which one rater is held and another is watched."""
    with Store(tmp_path / "monitor.duckdb") as store:
        office = Office(tmp_path, store, retraining={"detectors": ["lapse"]})
        example = Example(response_id="essay-7", group=None, score=1, expected=3)
        office.report(concern("=R1", examples=(example,)), concern("[red]R2", level="watch"))
        alert_id = office.alert_id("=R1")
    (tmp_path / "monitor.toml").touch()

    def run(*arguments, status=0):
        arguments = [argument.replace("ALERT", alert_id) for argument in arguments]
        return invoke(*arguments, "--config", tmp_path / "monitor.toml", status=status).output

    return run


def test_each_step_says_what_it_did_and_is_in_the_exported_trail(run):
    assert all(words in run("alerts") for words in ("=R1 is off by 0.4 points.", "[red]R2"))
    assert all(words in run("alert", "ALERT") for words in ("Talk to them.", "essay-7", "raised_act"))
    assert "is silenced until" in run("silence", "ALERT", "--for", "2 hours")
    assert "is open" in run("reopen", "ALERT")
    assert "=R1" in run("holds")
    assert "=R1" in run("release", "=R1", "--reason", "+1 from the director")
    assert "Nobody is on hold." in run("holds")
    assert "is dismissed" in run("dismiss", "ALERT", "--reason", "Known.", "--by", "director")
    assert "0 more to watch, and 1 closed" in run("alerts")
    assert "dismissed" in run("alerts", "--all")
    assert "waiting" in run("deliveries")
    assert "No delivery has failed." in run("retry")

    trail = list(csv.DictReader(io.StringIO(run("audit", "--rater", "=R1", "--format", "csv"))))
    assert [row["action"] for row in trail] == ["raised_act", "held", "silenced", "reopened", "released", "dismissed"]
    assert (trail[-2]["rater_id"], trail[-2]["why"], trail[-1]["who"]) == ("'=R1", "'+1 from the director", "director")
    assert {entry["pool"] for entry in json.loads(run("alerts", "--format", "json"))["alerts"]} == {None}


def test_times_are_typed_and_shown_in_the_programmes_zone(run, tmp_path):
    (tmp_path / "monitor.toml").write_text('[detection]\ntime_zone = "Asia/Tokyo"')
    day = date.today() + timedelta(days=3)
    assert f"until {day} 14:00 JST by lead" in run("silence", "ALERT", "--until", f"{day} 14:00", "--by", "lead")
    assert json.loads(run("alert", "ALERT", "--format", "json"))["alert"]["silenced_until"] == f"{day}T05:00:00Z"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["silence", "ALERT"], "either --for or --until"),
        (["silence", "ALERT", "--for", "2"], "like 45m"),
        (["silence", "ALERT", "--until", "03/04/2099"], "like '2027-03-09 14:00'"),
        (["silence", "ALERT", "--until", "9999-12-31"], "a year at most"),
        (["retrained", "=R1", "--at", "0001-01-02T00:00Z"], "Check the date"),
        (["dismiss", "ALERT"], "--reason"),
        (["acknowledge", "ALERT", "--by", ""], "needs a name"),
        (["rescore", "R1"], "There is no alert"),
        (["retrained", "R9"], "There is no rater"),
        (["retry", "--channel", "nowhere"], "no channel"),
    ],
)
def test_bad_input_is_named(run, arguments, words):
    assert words in run(*arguments, status=2)
