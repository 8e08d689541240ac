import pytest

from monitor.commands import alerts as steps
from monitor.commands.holds import holds, release, retrained
from monitor.delivery.alarms import active_alarms
from monitor.errors import MonitorError
from monitor.records.concerns import ConcernKey
from monitor.storage.alerts import probations
from tests.support.alerting import CONSOLE, Office, add_raters, add_scores, concern, verdict

CHANNELS = {"leads": CONSOLE, "platform": CONSOLE}
RULE = {"detectors": ["lapse", "slide"], "channel": "platform"}


@pytest.fixture
def office(tmp_path):
    office = Office(tmp_path, channels=CHANNELS, retraining=RULE)
    add_raters(office.store, 8)
    return office


def held(office, key="holds"):
    return [hold["rater_id"] for hold in holds(office.context)[key]]


def orders(office):
    """Return what the platform has newly been told to do."""
    messages = (delivery.message for delivery in office.post() if delivery.channel == "platform")
    return [(each.event, each.notices[0].facts["rater_id"]) for each in messages if each.event in ("hold", "release")]


def test_the_rule_holds_a_rater_once_and_the_alert_says_so(office):
    office.report(concern(), concern("R2", "bias"), concern("R3", level="watch"), concern(None))
    office.report(concern(size=2), concern(detector="slide"))

    [hold] = holds(office.context)["holds"]
    assert (hold["rater_id"], hold["detector"], hold["detectors"]) == ("R1", "lapse", ["lapse", "slide"])
    assert orders(office) == [("hold", "R1")]
    first_alert = next(each.message for each in office.deliveries() if each.channel == "leads")
    assert ["on hold" in notice.text for notice in first_alert.notices] == [True, False, False]


def test_a_rule_at_watch_level_tells_people_of_the_hold_but_never_acts_on_good_news(office):
    office.configure(channels=CHANNELS, retraining=RULE | {"level": "watch"})
    office.report(concern(level="watch"), concern("R2", level="watch", good_news=True))
    assert office.news() == [("platform", "hold"), ("leads", "update")]
    assert held(office) == ["R1"]


def test_a_hold_lasts_until_every_alert_under_it_has_closed(office):
    office.report(concern(), concern(detector="slide"))
    office.report(verdict("withdrawn"))
    assert orders(office) == [("hold", "R1")]
    steps.dismiss(office.context, office.alert_id(detector="slide"), "lead", "Wrong key.")
    assert (orders(office), held(office)) == ([("release", "R1")], [])

    steps.reopen(office.context, office.alert_id(detector="slide"), "director")
    assert (orders(office), held(office)) == ([("hold", "R1")], ["R1"])


def test_a_hold_is_not_interrupted_when_another_cause_explains_it(office):
    office.report(concern())
    office.report(verdict("withdrawn"), concern(detector="slide"))
    assert orders(office) == [("hold", "R1")]
    assert holds(office.context)["holds"][0]["detector"] == "slide"


def test_the_cap_is_a_quarter_of_the_people_and_the_rest_wait(office):
    add_raters(office.store, 8, "another")
    office.report(*(concern(f"R{number}") for number in range(1, 7)))
    assert orders(office) == [("hold", "R1"), ("hold", "R2")]
    assert held(office, "not_held") == ["R3", "R4", "R5", "R6"]
    assert [alarm.key for alarm in active_alarms(office.store)] == ["hold_cap"]

    office.report(verdict("withdrawn", "R1"), verdict("withdrawn", "R3"))
    office.wait(minutes=59)
    assert orders(office) == [("release", "R1")]
    office.wait(minutes=2)
    assert orders(office) == [("hold", "R4"), ("hold", "R5")]
    release(office.context, "R6", "lead", "Needed today.")
    office.wait(hours=2)
    assert (orders(office), active_alarms(office.store)) == ([], [])


def test_trial_mode_only_reports_until_it_is_turned_off(office):
    office.configure(channels=CHANNELS, retraining=RULE | {"trial": True})
    office.report(concern(), concern("R2"), concern("R3", "slide"))
    office.report(verdict("resolved", "R2"))
    office.wait(hours=2)
    assert "R1 would be put on hold" in office.deliveries()[0].message.text
    assert (orders(office), held(office), held(office, "not_held")) == ([], [], ["R1", "R3"])

    office.configure(channels=CHANNELS, retraining=RULE | {"detectors": ["lapse"]})
    office.wait(seconds=10)
    assert (orders(office), held(office), held(office, "not_held")) == ([("hold", "R1")], ["R1"], [])


def test_a_release_reaches_the_platform_after_the_rule_is_removed(office):
    office.report(concern())
    office.configure(channels=CHANNELS)
    office.wait(hours=1)
    office.report(verdict("resolved"))
    assert orders(office) == [("hold", "R1"), ("release", "R1")]


def test_a_release_by_hand_sticks_unless_things_get_clearly_worse(office):
    office.report(concern())
    office.post()
    release(office.context, "R1", "director", "Coached on the spot.")
    office.report(concern(size=0.5))
    office.wait(hours=2)
    assert office.news() == [("platform", "release"), ("leads", "update")]
    event = steps.audit(office.context)["events"][-1]
    assert (event["action"], event["who"], event["why"]) == ("released", "director", "Coached on the spot.")
    assert release(office.context, "R1", "director", "Again.") == {"released": []}
    with pytest.raises(MonitorError, match="There is no rater"):
        release(office.context, "r1", "director", "Mistyped.")

    office.report(concern(size=1.5))
    assert orders(office) == [("hold", "R1")]


def test_a_release_says_where_the_rater_is_still_held(office):
    office.report(concern(pools=("a", "b")))
    office.post()
    release(office.context, "R1", "lead", "Fine on this prompt.", pool="a")
    facts = office.post()[0].message.notices[0].facts
    assert (facts["pool"], facts["still_held_in"]) == ("a", ["b"])


def test_recovery_resolves_the_alerts_and_releases_the_hold(office):
    office.report(concern(), concern(detector="bias"), concern("R2", "bias"))
    office.post()
    retrained(office.context, "R1", "lead")
    assert [each.rater_id for each in probations(office.store)] == ["R1"]
    for reads in (5, 10):
        office.report(verdict("too_early", message=f"Only {reads} reads."), concern())
    assert office.news() == [("leads", "probation"), ("platform", "probation")]
    assert holds(office.context)["probations"][0]["message"] == "Only 10 reads."

    office.report(verdict("recovered"), concern())
    office.report(verdict("recovered"))
    assert office.news() == [("platform", "release"), ("leads", "probation"), ("platform", "probation")]
    assert {(each["rater_id"], each["state"]) for each in office.alerts()} == {("R1", "resolved"), ("R2", "open")}
    assert (held(office), probations(office.store)) == ([], [])


def test_a_failed_probation_keeps_the_hold_and_can_be_followed_by_another(office):
    add_scores(office.store, [(1, "R1", 2)], day="2019-12-30")
    office.report(concern())
    retrained(office.context, "R1", "lead")
    assert office.alerts()[0]["state"] == "acknowledged"
    office.report(verdict("not_recovered"))
    assert (held(office), office.alerts()[0]["state"], probations(office.store)) == (["R1"], "open", [])

    retrained(office.context, "R1", "lead")
    retrained(office.context, "R1", "lead", at="2020-01-01T09:00+01:00")
    [probation] = probations(office.store)
    assert probation.rated_after.isoformat() == "2020-01-01T08:00:00+00:00"


def test_probation_leaves_out_stored_ratings_and_older_ones_that_come_late(office):
    add_scores(office.store, [(1, "R1", 2), (2, "R1", 3)], day="2020-03-01")
    office.report(concern())
    [probation] = retrained(office.context, "R1", "lead")["probations"]
    assert (probation["after_arrival"], probation["rated_after"]) == (1, "2020-03-01T00:00:00Z")


def test_probation_is_only_for_a_known_rater_and_in_all_their_pools(office):
    office.report(concern(pool="a"))
    add_raters(office.store, 1, "b")
    assert [each["pools"] for each in retrained(office.context, "R1", "lead")["probations"]] == [["", "a", "b"]]
    with pytest.raises(MonitorError, match="There is no rater 'r1'"):
        retrained(office.context, "r1", "lead")
    with pytest.raises(MonitorError, match="in the future"):
        retrained(office.context, "R1", "lead", at="2999-01-01")


def orders_by_pool(office):
    messages = (delivery.message for delivery in office.post() if delivery.channel == "platform")
    return [(each.event, each.notices[0].facts["pool"]) for each in messages if each.event in ("hold", "release")]


def test_a_hold_follows_its_alerts_pools_and_the_cap_counts_the_person_once(office):
    office.configure(channels=CHANNELS, retraining=RULE | {"max_holds_per_hour": 2})
    office.report(concern(pools=("a", "b")), concern("R2", pool="z"), concern("R3", pools=("x", "y")))
    assert orders_by_pool(office) == [("hold", "a"), ("hold", "b"), ("hold", "z")]
    assert "1 more rater to hold" in active_alarms(office.store)[0].message

    office.report(concern(pools=("b", "c")))
    assert orders_by_pool(office) == [("hold", "c"), ("release", "a")]
    office.wait(minutes=61)
    assert orders_by_pool(office) == [("hold", "x"), ("hold", "y")]
    office.report(verdict("resolved"))
    assert orders_by_pool(office) == [("release", "b"), ("release", "c")]


def test_a_release_by_hand_outlasts_a_change_of_pools(office):
    office.report(concern(pools=("a", "b")))
    release(office.context, "R1", "lead", "Fine on this prompt.", pool="a")
    office.post()
    office.report(concern(pools=("a", "b", "c")))
    assert orders_by_pool(office) == [("hold", "c")]

    release(office.context, "R1", "lead", "Coached.")
    office.report(concern(pools=("a", "b", "c", "d")))
    assert held(office) == []


def test_a_reopened_alerts_own_released_hold_does_not_count_against_the_cap(office):
    office.configure(channels=CHANNELS, retraining=RULE | {"max_holds_per_hour": 1})
    office.report(concern())
    steps.dismiss(office.context, office.alert_id(), "lead", "A slip of the mouse.")
    steps.reopen(office.context, office.alert_id(), "lead")
    assert (held(office), active_alarms(office.store)) == (["R1"], [])


def test_an_alert_about_a_team_holds_nobody_even_a_rater_of_the_same_name(office):
    office.report(concern(key=ConcernKey(about="team", name="R1", detector="lapse"), team="R1"))
    [entry] = office.alerts()
    assert (entry["team"], entry["rater_id"], held(office), office.alerts(rater_id="R1")) == ("R1", None, [], [])


def test_a_hold_on_an_automated_scorer_says_what_it_means(office):
    office.report(concern("engine", is_automated=True))
    [notice] = office.post()[0].message.notices
    assert notice.facts["is_automated"]
    assert "have people score its responses" in notice.text


def test_a_person_has_one_probation_which_ends_only_the_alerts_in_its_pools(office):
    office.report(
        *(concern(detector=name, pool=pool) for name, pool in [("lapse", "a"), ("slide", "b"), ("bias", "c")])
    )
    for pool in "abb":
        retrained(office.context, "R1", "lead", pool=pool, keep_open=[office.alert_id(detector="slide")])
    assert [each.pools for each in probations(office.store)] == [("a", "b")]
    assert [event["action"] for event in steps.audit(office.context)["events"]].count("retrained") == 2
    assert [office.alerts(pool=pool)[0]["state"] for pool in "abc"] == ["acknowledged", "open", "open"]

    office.report(verdict("recovered"))
    assert [office.alerts(pool=pool)[0]["state"] for pool in "abc"] == ["resolved", "resolved", "open"]
    assert held(office) == []
