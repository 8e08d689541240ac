"""A store made by release 0.1.1 opens whole, carries on, and announces nothing twice."""

import json
import lzma
import subprocess
import sys

import pytest

from monitor.records.concerns import ConcernKey
from monitor.storage.alerts import find_alerts, probations
from monitor.storage.store import Store
from tests.support import format1
from tests.support.alerting import Office, concern, verdict
from tests.support.commands import invoke

BEFORE = json.loads(lzma.decompress(format1.LISTINGS.read_bytes()))
ENTRIES = BEFORE["alerts"]["alerts"]
BOTH_POOLS = ("essay", "letter")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "monitor.duckdb").write_bytes(lzma.decompress(format1.STORE.read_bytes()))
    (tmp_path / "monitor.toml").write_text(format1.SETTINGS)
    return tmp_path


@pytest.fixture
def office(folder):
    with Store(folder / "monitor.duckdb") as store:
        office = Office(folder, store, retraining={"detectors": ["severity_drift"], "channel": "leads"})
        office.post()
        yield office


def run(folder, *arguments):
    return invoke(*arguments, "--config", folder / "monitor.toml").stdout


def listing(folder, *arguments):
    return json.loads(run(folder, *arguments, "--format", "json"))


def without_additions(new, old):
    """Return `new` with only the keys that `old` has."""
    if isinstance(old, dict):
        return {key: without_additions(new[key], old[key]) for key in old}
    return [without_additions(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new


def test_everything_is_listed_as_it_was(folder):
    expected = json.loads(json.dumps(BEFORE).replace("9999-12-31T23:59:00Z", "9999-01-01T00:00:00Z"))
    expected["holds"]["probations"] = [expected["holds"]["probations"][0] | {"pool": None}]  # now one for both pools
    for command in ("alerts", "holds", "audit", "deliveries"):
        assert without_additions(listing(folder, command), expected[command]) == expected[command]
    for alert_id, rescore_list in BEFORE["rescore"].items():
        assert run(folder, "rescore", alert_id) == rescore_list


def test_old_alerts_gain_their_attribute_and_who_has_them(folder):
    (folder / "monitor.toml").write_text(f'{format1.SETTINGS}\n[detection]\ntime_zone = "Asia/Tokyo"')
    [entry] = listing(folder, "alerts", "--rater", "R3")["alerts"]
    assert (entry["about"], entry["attribute"], entry["group"], entry["pools"]) == ("person", "group", "B", ["essay"])
    assert "is silenced until 9999-01-01 09:00 JST by director" in run(folder, "alert", entry["id"])


def test_reports_of_what_was_already_known_are_not_news(office):
    bias = ConcernKey(about="person", name="R3", detector="drf_severity", attribute="group", group="B")
    office.report(
        concern("R1", "severity_drift", pools=BOTH_POOLS),
        concern("R2", "severity_drift", pool="letter"),
        concern(key=bias, pool="essay"),
    )
    assert office.news() == []
    assert {each["id"]: each["state"] for each in office.alerts()} == {each["id"]: each["state"] for each in ENTRIES}


@pytest.mark.parametrize("outcome", ["resolved", "recovered"])
def test_one_verdict_ends_a_persons_alerts_and_holds_in_both_pools(office, outcome):
    assert [each.pools for each in probations(office.store)] == [BOTH_POOLS]
    office.report(concern("R1", "severity_drift", pools=BOTH_POOLS))
    office.report(verdict(outcome, "R1", "severity_drift"))

    assert [alert.state for alert in find_alerts(office.store, rater_id="R1")] == ["resolved", "resolved"]
    releases = [each.message.notices[0].facts for each in office.post() if each.message.event == "release"]
    assert {each["hold_id"] for each in releases} == {each["id"] for each in BEFORE["holds"]["holds"]}


def test_monitoring_carries_on_and_announces_nothing_twice(folder):
    known = {each["id"] for each in listing(folder, "deliveries", "--all")["deliveries"]}
    format1.write_ratings(folder / "later.csv", format1.LATER)
    run(folder, "ingest", str(folder / "later.csv"))
    subprocess.run([sys.executable, "-m", "monitor", "run", "--once", "--config", folder / "monitor.toml"], check=True)

    deliveries = listing(folder, "deliveries", "--all")["deliveries"]
    assert {each["state"] for each in deliveries} == {"sent"}
    assert [each["title"] for each in deliveries if each["id"] not in known] == [
        "After retraining: R1 in essay, letter has not recovered"
    ]
    acts = {each["id"] for each in listing(folder, "alerts")["alerts"] if each["level"] == "act"}
    assert acts == {each["id"] for each in ENTRIES if each["level"] == "act"}
