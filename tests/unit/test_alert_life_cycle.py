import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor._util.spreadsheet import csv_text
from monitor.cli.operations import csv_bytes
from monitor.commands import alerts as steps
from monitor.errors import MonitorError
from monitor.records.concerns import ConcernKey
from tests.support.alerting import Office, concern, key, verdict, write_plugin


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path)


def states(office):
    return [entry["state"] for entry in office.alerts()]


def silence(office, **time):
    steps.silence(office.context, office.alert_id(), "lead", until=(office.now + timedelta(**time)).isoformat())


def test_a_lasting_problem_is_announced_once_and_kept_up_to_date(office):
    for size in (0.4, 0.5, 0.45):
        office.report(concern(size=size))

    [entry] = office.alerts()
    assert (entry["message"], entry["ratings_seen"]) == ("R1 is off by 0.4 points.", 100)
    assert entry["current"]["message"] == "R1 is off by 0.45 points."
    [delivery] = office.post()
    assert delivery.message.text.splitlines() == [
        "R1",
        "R1 is off by 0.4 points.",
        "Talk to them.",
        f"http://127.0.0.1:8750/alerts/{entry['id']}",
    ]


def test_a_watch_item_is_told_and_listed_again_when_it_rises_and_never_falls(office):
    office.report(concern(level="watch"))
    assert office.news() == []
    office.report(concern(level="act"))
    office.report(concern(level="watch"))
    office.report(concern(level="act"))

    assert office.news() == [("leads", "alert")]
    first, second = office.alerts()
    assert [(each["level"], each["ratings_seen"]) for each in (first, second)] == [("watch", 100), ("act", 200)]
    assert first["id"] == second["id"]


def test_later_reports_never_change_an_entry_as_raised(tmp_path):
    script = [
        [concern(level="watch"), concern("R2")],
        [concern(size=0.5), concern(None, "slide")],
        [concern(size=1.5), verdict("withdrawn", "R2")],
        [concern("R2"), verdict("resolved")],
    ]

    def replay(length):
        office = Office(tmp_path, channels={})
        office.now = office.now.replace(2027, 1, 1, 0, 0, 0, 0)
        for findings in script[:length]:
            office.report(*findings)
        assert office.deliveries() == []
        return office.alerts(as_raised=True)

    whole = replay(len(script))
    assert len(whole) == 5
    for length in (1, 2, 3):
        assert replay(length) == [entry for entry in whole if entry["ratings_seen"] <= 100 * length]


@pytest.mark.parametrize("sign", [1, -1])
def test_only_a_clear_worsening_is_sent_again(office, sign):
    office.report(concern(size=0.4 * sign))
    steps.acknowledge(office.context, office.alert_id(), "lead")
    office.post()
    for size in (0.5, 0.6, 0.7, 0.1):
        office.report(concern(size=size * sign))
    assert (office.news(), states(office)) == ([], ["acknowledged"])

    office.report(concern(size=0.9 * sign))
    office.report(concern(size=1.0 * sign))
    assert (office.news(), states(office)) == ([("leads", "worsened")], ["open"])


def test_a_dismissed_alert_stays_dismissed_until_it_is_clearly_worse_than_what_was_dismissed(office):
    office.report(concern(size=0.4))
    office.report(concern(size=0.7))
    steps.dismiss(office.context, office.alert_id(), "director", "Known, and harmless.")
    office.post()
    office.report(concern(size=1.0))
    assert (office.news(), states(office)) == ([], ["dismissed"])
    office.report(concern(size=1.2))
    assert (office.news(), states(office)) == ([("leads", "worsened")], ["open"])


def test_dismissing_a_watch_item_does_not_hide_its_rise(office):
    office.report(concern(level="watch"))
    steps.dismiss(office.context, office.alert_id(), "lead", "Probably noise.")
    office.report(concern(level="act"))
    assert office.news() == [("leads", "alert")]


def test_a_dismissed_alert_ends_quietly_and_cannot_then_be_reopened(office):
    office.report(concern())
    steps.dismiss(office.context, office.alert_id(), "lead", "Known.")
    office.post()
    office.report(verdict("resolved"))
    assert (office.news(), states(office)) == ([], ["dismissed"])
    with pytest.raises(MonitorError, match="no longer stands"):
        steps.reopen(office.context, office.alert_id(), "lead")


@pytest.mark.parametrize("outcome", ["resolved", "withdrawn"])
def test_an_ending_is_told_once_and_a_return_is_a_new_alert(office, outcome):
    office.report(concern(), concern("R2", level="watch"))
    for _ in range(2):
        office.report(verdict(outcome), verdict(outcome, "R2"), verdict(outcome, "never flagged"))
    office.report(concern())

    assert office.news() == [("leads", "alert"), ("leads", outcome), ("leads", "alert")]
    assert states(office) == [outcome, outcome, "open"]
    assert len({entry["id"] for entry in office.alerts()}) == 3


def test_a_rater_who_went_home_is_not_resolved(office):
    office.report(concern())
    office.report(concern("R2", level="watch"))
    office.wait(days=30)
    assert states(office) == ["open", "open"]


def test_a_silence_holds_back_everything_until_it_ends(office):
    office.report(concern(level="watch"))
    silence(office, hours=2)
    office.report(concern(level="act"))
    office.report(concern(size=2.0))
    office.wait(minutes=119)
    assert (office.news(), set(states(office))) == ([], {"silenced"})

    office.wait(minutes=2)
    office.wait(minutes=2)
    assert (office.news(), set(states(office))) == ([("leads", "alert")], {"open"})
    silence(office, hours=1)
    office.wait(hours=2)
    assert office.news() == [("leads", "reminder")]


def test_reminders_repeat_until_someone_acknowledges(office):
    office.configure(alerting={"remind_after_minutes": 30})
    office.report(concern(), concern("R2", level="watch"))
    office.post()
    told = []
    for _ in range(6):
        office.wait(minutes=11)
        told.append(len(office.news()))
    assert told == [0, 0, 1, 0, 0, 1]

    steps.acknowledge(office.context, office.alert_id(), "lead")
    office.wait(days=1)
    assert office.news() == []


def test_an_alert_and_its_message_are_written_together_or_not_at_all(office):
    def fail_after_recording():
        with office.store.transaction():
            office.report(concern())
            raise RuntimeError

    with pytest.raises(RuntimeError):
        fail_after_recording()
    assert (office.alerts(), office.news(), steps.audit(office.context)["events"]) == ([], [], [])
    office.report(concern())
    assert office.news() == [("leads", "alert")]


def test_the_statements_do_not_grow_with_the_number_of_concerns(office, monkeypatch):
    office.configure(retraining={"detectors": ["lapse"], "channel": "leads", "max_holds_per_hour": 1000})
    cursor, statements = office.store.cursor(), []

    class Counting:
        def __getattr__(self, name):
            statements.append(name)
            return getattr(cursor, name)

    monkeypatch.setattr(office.store, "cursor", Counting)

    def cost(raters):
        statements.clear()
        office.report(*(concern(f"R{each}") for each in raters))
        return len(statements)

    assert cost([]) == 0
    assert cost([0]) == cost(range(1, 300)) <= 12


def test_the_audit_trail_says_who_when_why_and_under_what_settings_without_secrets(office, tmp_path):
    write_plugin(
        tmp_path,
        "remote",
        """
        from pydantic import SecretStr
        from monitor.api import Section
        from monitor.api import hookimpl

        class Remote(Section):
            token: SecretStr

        @hookimpl
        def register_detectors(register):
            register("remote", lambda evidence, settings: None, Remote)
        """,
    )
    slack = {"kind": "slack", "webhook_url": "http://127.0.0.1/hunter2"}
    office.configure(channels={"leads": slack}, detectors={"remote": {"token": "hunter2"}})
    office.report(concern())
    office.configure(detection={"min_points": 0.3})
    steps.acknowledge(office.context, office.alert_id(), "lead", "On it.")
    office.report(verdict("resolved", fit_id="fit-2"))

    events = steps.audit(office.context, alert_id=office.alert_id())["events"]
    assert [(each["action"], each["who"], each["why"], each["fit_id"]) for each in events] == [
        ("raised_act", "monitor", "R1 is off by 0.4 points.", "fit-1"),
        ("acknowledged", "lead", "On it.", "fit-1"),
        ("resolved", "monitor", "resolved", "fit-2"),
    ]
    assert events[0]["settings_digest"] != events[1]["settings_digest"] == events[2]["settings_digest"]
    assert json.loads(events[1]["settings"])["detection"] == {"min_points": 0.3}
    assert "token" in events[0]["settings"]
    assert "hunter2" not in json.dumps(events)


def test_steps_that_make_no_sense_are_refused(office):
    office.report(concern())
    alert_id = office.alert_id()
    for step, arguments, words in [
        (steps.acknowledge, {"alert_id": "nonsense"}, "There is no alert"),
        (steps.dismiss, {"reason": "  "}, "Give a reason"),
        (steps.acknowledge, {"note": "x" * 3000}, "at most 2,000"),
        (steps.silence, {"until": "2001-01-01"}, "has passed"),
        (steps.silence, {"until": "teatime"}, "is not a time"),
        (steps.silence, {"until": "9999-12-31T23:59"}, "a year at most"),
        (steps.silence, {"until": "9999-12-31T23:59-06:00"}, "is not a time"),
        (steps.silence, {"until": "0001-01-01"}, "has passed"),
    ]:
        with pytest.raises(MonitorError, match=words):
            step(office.context, **{"alert_id": alert_id, "who": "lead"} | arguments)
    assert states(office) == ["open"]

    office.report(verdict("resolved"))
    with pytest.raises(MonitorError, match="already been resolved"):
        steps.acknowledge(office.context, f" {alert_id.upper()} ", "lead")


@given(st.text(" \t\r\n=+-@;,\"'aé1", max_size=8))
def test_no_text_becomes_a_formula_and_none_is_lost(text):
    [_, [cell, number]] = csv.reader(io.StringIO(csv_text(["text", "number"], [[text, -0.5]]), newline=""))
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert cell in (text, f"'{text}")
    assert number == "-0.5"


def test_a_bias_against_another_group_is_its_own_alert(office):
    office.report(concern(detector="bias", group="B"))
    steps.dismiss(office.context, office.alert_id(detector="bias"), "director", "Known.")
    by_gender = key(detector="bias", group="B").model_copy(update={"attribute": "gender"})
    office.report(concern(detector="bias", group="C"), concern(key=by_gender), concern(detector="bias", group="B"))
    office.report(verdict("resolved", detector="bias", group="C"))

    assert {(each["attribute"], each["group"]): each["state"] for each in office.alerts()} == {
        ("group", "B"): "dismissed",
        ("group", "C"): "resolved",
        ("gender", "B"): "open",
    }


def test_an_alert_in_several_pools_is_listed_under_each(office):
    office.report(concern(pool="a"))
    office.report(concern(pools=("a", "b")), concern("R2", pool="ab"))
    [entry] = office.alerts(pool="b")
    assert (entry["pool"], entry["current"]["pool"], entry["current"]["pools"]) == ("a", None, ["a", "b"])
    assert office.alerts(pool="a") == [entry]


@pytest.mark.parametrize(
    ("about", "name", "heading"),
    [
        ("team", "3", "Team 3 in a"),
        ("team", "Team 3", "Team 3 in a"),
        ("team", "Steam", "Team Steam in a"),
        ("pool", "pool_2", "pool_2"),
        ("check_paper", "a", "Check paper 007 in a"),
    ],
)
def test_a_heading_names_what_the_alert_is_about(office, about, name, heading):
    office.report(concern(key=ConcernKey(about=about, name=name, detector="lapse", subject="007"), pool="a"))
    assert office.post()[0].message.title == f"Alert: {heading}"


def test_a_relapse_keeps_the_first_alerts_rescore_list_and_a_groups_list_says_so(office):
    def flag(response_id):
        row = {"pool": "a", "response_id": response_id, "rated_at": None, "group": "B"}
        rows = [row | {"score": 2, "score_without_fault": 3, "chance": 0.9}]
        office.report(concern(group="B"), rescore_lists={key(group="B"): rows, key("never flagged"): rows})
        return office.alert_id()

    first = flag("early")
    office.report(verdict("resolved", group="B"))
    lists = [steps.rescore(office.context, alert_id) for alert_id in (first, flag("late"))]
    assert [csv_bytes(each["columns"], each["rows"]).decode().splitlines()[1:] for each in lists] == [
        [f'"a","R1","{response_id}","","B",2.0,3.0,0.9'] for response_id in ("early", "late")
    ]
    assert "only the responses of writers in group B" in lists[0]["notes"][0]


@pytest.mark.parametrize(
    ("step", "arguments"),
    [(steps.dismiss, {"reason": "Known."}), (steps.acknowledge, {}), (steps.reopen, {})],
)
def test_a_double_click_takes_a_step_once(office, step, arguments):
    office.report(concern())
    silence(office, hours=1)
    [shown] = office.alerts()
    first, second = (step(office.context, shown["id"], "director", seen=shown["changed_at"], **arguments) for _ in "12")
    assert first["alert"] == second["alert"]
    assert [event["who"] for event in steps.audit(office.context)["events"]] == ["monitor", "lead", "director"]


def test_nobody_ends_a_colleagues_silence_without_knowing_of_it(office):
    office.report(concern())
    [stale] = office.alerts()
    silence(office, hours=2)
    for seen in (stale["changed_at"], None):
        with pytest.raises(MonitorError, match="silenced by lead until"):
            steps.acknowledge(office.context, stale["id"], "director", seen=seen)

    [fresh] = office.alerts()
    taken = steps.acknowledge(office.context, fresh["id"], "director", seen=fresh["changed_at"])["alert"]
    assert (fresh["changed_by"], taken["state"], taken["changed_by"]) == ("lead", "acknowledged", "director")


def test_a_stale_page_cannot_dismiss_an_alert_that_has_since_worsened(office):
    office.report(concern())
    [stale] = office.alerts()
    office.wait(minutes=1)
    office.report(concern(size=2))
    with pytest.raises(MonitorError, match="has changed since you saw it"):
        steps.dismiss(office.context, stale["id"], "lead", "Too small to matter.", seen=stale["changed_at"])


def test_times_in_messages_are_in_the_programmes_zone(office):
    office.configure(detection={"time_zone": "America/Chicago"}, alerting={"remind_after_minutes": 30})
    office.now = datetime(2026, 7, 1, 2, tzinfo=UTC)
    office.report(concern())
    office.wait(hours=1)
    assert "since Tue 30 Jun 2026 21:00 CDT." in office.post()[-1].message.text
