import csv
import io
import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor._util.spreadsheet import csv_text
from monitor.commands import alerts as steps
from monitor.errors import MonitorError
from tests.support.alerting import Office, concern, verdict, write_plugin


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path)


def states(office):
    return [entry["state"] for entry in office.alerts()]


def silence(office, **time):
    steps.silence(office.context, office.alert_id(), "lead", until=(office.now + timedelta(**time)).isoformat())


def test_a_standing_problem_is_announced_once_and_kept_up_to_date(office):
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
