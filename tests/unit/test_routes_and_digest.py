from datetime import UTC, datetime

import pytest

from monitor.commands.alerts import acknowledge
from monitor.commands.holds import retrained
from monitor.delivery.alarms import active_alarms, clear_alarm, raise_alarm
from monitor.errors import SettingsError
from tests.support.alerting import CONSOLE, Office, add_pool, add_scores, concern, verdict

CHANNELS = dict.fromkeys(["red", "blue", "director", "platform"], CONSOLE)
ROUTES = [
    {"channels": ["red"], "teams": ["red"]},
    {"channels": "blue", "pools": "grade 8", "detectors": ["lapse"], "levels": ["act"]},
]


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path, channels=CHANNELS)


def heard_by(office):
    return {delivery.channel for delivery in office.post()}


def test_without_routes_every_channel_gets_alerts_raised_together_as_one_message(office):
    office.report(*(concern(f"R{number}") for number in range(7)))
    post = office.post()
    assert [delivery.channel for delivery in post] == list(CHANNELS)
    assert {delivery.message.title for delivery in post} == {"7 alerts: R0, R1, R2, R3, R4 and others"}
    assert len({delivery.message.id for delivery in post}) == len(CHANNELS)


def test_every_matching_route_is_used_and_nothing_goes_unheard(office):
    office.configure(channels=CHANNELS, routes=ROUTES, alerting={"default_channels": ["director"]})
    for reported, channels in [
        (concern("R1", team="red"), {"red"}),
        (concern("R2", team="red", pool="grade 8"), {"red", "blue"}),
        (concern("R3", "slide", pool="grade 8"), {"director"}),
    ]:
        office.report(reported)
        assert heard_by(office) == channels

    office.configure(channels=CHANNELS, routes=ROUTES[1:])
    office.report(verdict("resolved", "R1"))
    assert heard_by(office) == {"red"}
    office.report(concern("R4"))
    assert heard_by(office) == set(CHANNELS)


def test_the_words_of_a_fairness_alert_reach_only_the_named_channels(office):
    office.configure(
        channels=CHANNELS,
        routes=ROUTES,
        alerting={"fairness_channels": ["director"], "remind_after_minutes": 5},
        retraining={"detectors": ["bias"], "channel": "platform"},
        digest={},
    )
    office.wait(seconds=1)
    office.report(concern(detector="bias", team="red", message="Harsh on group B."), concern(team="red"))
    office.wait(days=1)
    retrained(office.context, "R1", "lead")
    office.report(verdict("recovered", message="Fair to group B again."))

    post = office.post()
    assert {delivery.channel for delivery in post if "group B" in delivery.message.model_dump_json()} == {"director"}
    assert {each.channel for each in post if each.message.event == "probation"} == {"director", "red", "platform"}


def test_mistakes_in_the_settings_are_reported_together_under_their_keys(office):
    with pytest.raises(SettingsError) as raised:
        office.configure(
            channels={
                "leads": {"kind": "slack", "webhook_url": "hooks.slack.com/hunter2"},
                "mail": {"kind": "email", "host": "h", "sender": "a@b\nBcc: c@d", "recipients": []},
                "plain": {"kind": "email", "host": "h", "sender": "a@b", "recipients": "c@d", "security": "none"}
                | {"username": "u", "password": "hunter2"},
            },
            routes=[{"channels": ["leeds"], "detectors": ["laps"]}],
            retraining={"detectors": [], "channel": "platform"},
            digest={"at": 17, "time_zone": "Nowhere/Land"},
        )
    keys = {line.split(":")[0].strip() for line in str(raised.value).splitlines()[1:]}
    assert keys == {
        *("channels.leads.webhook_url", "channels.mail.sender", "channels.mail.recipients", "channels.plain"),
        *("routes.0.channels.0", "routes.0.detectors.0", "retraining.detectors", "retraining.channel"),
        *("digest.at", "digest.time_zone"),
    }
    assert "hunter2" not in str(raised.value)


def test_an_alarm_is_told_once_and_one_that_flaps_is_damped(office):
    office.configure(channels=CHANNELS, alerting={"trouble_channels": ["director"]})
    for attempt in range(3):
        raise_alarm(office.context, "feed", f"Locked, {attempt}.", office.now)
    assert [alarm.message for alarm in active_alarms(office.store)] == ["Locked, 2."]
    for _ in range(5):
        clear_alarm(office.context, "feed", office.now)
        office.wait(minutes=1)
        raise_alarm(office.context, "feed", "Locked.", office.now)
    assert office.news() == [("director", "trouble"), ("director", "trouble_cleared")]

    office.wait(minutes=15)
    office.wait(minutes=60)
    assert office.news() == [("director", "trouble")]


def test_one_digest_a_day_at_local_time_with_watch_items_and_that_days_agreement(office):
    office.configure(digest={"at": "17:00", "time_zone": "America/New_York"})
    office.now = datetime(2027, 3, 13, 12, tzinfo=UTC)
    add_pool(office.store)
    add_scores(office.store, [(1, "R1", 2), (1, "R2", 2), (2, "R1", 1), (2, "R2", 3)])
    office.report(concern(level="watch"))
    office.wait(hours=1)
    office.wait(hours=8, minutes=59)
    assert office.news() == []

    office.wait(minutes=1)
    office.wait(minutes=1)
    [first] = (delivery.message for delivery in office.post())
    assert "Items to watch: 1" in first.text
    assert "R1 is off by 0.4 points." in first.text
    assert "Mon 1 Mar: 2 responses. First against second human reads: 50% exact, 50% discrepant." in first.text
    assert first.table.rows[0][:5] in {(rater, "partners", 2, 50, 50) for rater in ("R1", "R2")}

    add_scores(office.store, [(3, "R1", 4), (3, "E", 3)], day="2027-03-02")
    office.wait(hours=23)  # the clocks went forward
    [second] = (delivery.message for delivery in office.post())
    assert second.table.rows == (("R1", "expert", 1, 0, 100, 0.0, 1.0, "2027-03-02"),)

    office.wait(days=5)
    assert office.news() == []


def test_a_digest_keeps_to_what_its_channel_is_routed(office):
    routes = [{"channels": ["red"], "pools": ["a"]}, {"channels": ["blue"], "pools": ["b"], "levels": ["act"]}]
    retraining = {"detectors": ["slide"], "channel": "platform"}
    alerting = {"default_channels": ["director"]}
    office.configure(channels=CHANNELS, routes=routes, alerting=alerting, retraining=retraining, digest={})
    office.wait(seconds=1)
    for pool in "ab":
        add_pool(office.store, pool)
        add_scores(office.store, [(1, "R1", 2), (1, "E", 2)], pool)
        office.report(concern(f"R{pool}", pool=pool, level="watch"))
    office.wait(days=1)

    digests = office.post()
    attached = {each.channel: {row[2] for row in each.message.attachment.rows} for each in digests}
    assert attached == {"red": {"a"}, "blue": {"b"}, "director": {"a", "b"}}
    seen = {
        each.channel: (
            [notice.heading for notice in each.message.notices[1:-1]],
            [row[0] for row in each.message.table.rows],
        )
        for each in digests
    }
    assert seen == {
        "red": (["Ra in a"], ["R1 in a"]),
        "blue": ([], ["R1 in b"]),
        "director": (["Rb in b"], ["R1 in a", "R1 in b"]),
    }


def test_a_route_matches_any_of_an_alerts_pools_and_hears_once_when_its_pool_is_added(office):
    routes = [{"channels": "red", "pools": "a"}, {"channels": "blue", "pools": "b"}]
    office.configure(channels=CHANNELS, routes=routes, digest={"channels": ["red", "blue"]})
    office.wait(seconds=0)
    for pools in ("a", "ab", "a", "ab"):
        office.report(concern(pools=tuple(pools)))
    assert office.news() == [("red", "alert"), ("blue", "alert")]

    acknowledge(office.context, office.alert_id(), "lead")
    office.wait(days=1)
    items = {each.channel: each.message.notices[1].text for each in office.post()}
    assert items == dict.fromkeys(["red", "blue"], "To act on (acknowledged by lead): R1 is off by 0.4 points.")
