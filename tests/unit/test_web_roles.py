"""What each role may see and do. Team 1 has the odd raters, and the groups are called Fluent and Learner."""

import re

import pytest

from monitor.alerts.lifecycle import record
from monitor.commands import holds
from monitor.records.concerns import ConcernKey, Conclusions, Verdict
from monitor.records.results import Example
from monitor.storage.alerts import audit_trail, current_holds, find_alerts
from tests.support.pages import OWN_PAGE, USERS, alert_id, client_of, plot_labels, words
from tests.support.results import START, ask_again, concern, empty_context, fill, raise_alerts
from tests.support.scores import add_reads, read

ABOUT_GROUPS = re.compile(r'Fluent|Learner|drf_|DRF|group B|"B"')
OTHER_TEAM = re.compile(r"R000[24]|Team 2|Team\+2|ENGINE")


def programme(folder, with_bias=True):
    context = empty_context(
        folder,
        web={"users": USERS},
        retraining={"detectors": ["severity_drift", "drf_severity"], "max_holds_per_hour": 9},
        scale={"cut_score": 3},
    )
    fill(context, raters=4, engine=True, rename=lambda text: {"A": "Fluent", "B": "Learner"}.get(text, text))
    examples = [Example(response_id="E0000000", group="Learner", score=2, expected=3)]
    raise_alerts(
        context,
        concern("R0001", examples=examples),
        concern("R0002", examples=examples),
        concern(None, "pool_drift", examples=()),
        concern("Team 2", key=ConcernKey(about="team", name="Team 2", detector="team_drift"), examples=()),
        *(
            concern(rater_id, "drf_severity", group="Learner", message="Harsher on Learner.", examples=examples)
            for rater_id in ("R0001", "R0003")
            if with_bias
        ),
    )
    ask_again(context, 0, "R0001", about="person", name="R0001", state="answered", answered_by="R0002")
    ask_again(context, 1, "R0002", about="team", name="Team 2")
    ask_again(context, 3, "R0004")
    if with_bias:
        ask_again(context, 2, "R0003", about="person", name="R0003", about_fairness=True)
    return context


@pytest.fixture
def context(tmp_path):
    return programme(tmp_path)


def everything(context, user):
    """Return the reply to every address that the application has, asked about every alert, rater and team."""
    client, replies = client_of(context, user), {}
    client.get("/api/v1/rescoring")  # which waits for the queue, as its page does not
    queries = {
        "rater": [f"id={name}" for name in ("R0001", "R0002", "R0003", "ENGINE")],
        "feedback": ["id=R0001", "id=R0002"],
        "team": ["name=Team 1", "name=Team 2"],
        "daily": ["by=rater&day=all", "by=team&team=Team 2", "by=day&rater=R0002"],
    }
    for rule in client.application.url_map.iter_rules():
        if "GET" in rule.methods and rule.endpoint != "static":
            path = re.sub(r"<any\(csv.*>", "csv", rule.rule)
            for address in {path.replace("<alert_id>", alert.id) for alert in find_alerts(context.store)}:
                for query in queries.get(rule.endpoint.partition(".")[2], [""]):
                    replies[f"{address}?{query}"] = client.get(f"{address}?{query}")
    assert {reply.status_code for reply in replies.values()} <= {200, 302, 400, 403, 404}
    return {
        address: re.sub(r'base64,[^"]+', "", reply.text) + str(plot_labels(reply.text))
        for address, reply in replies.items()
        if reply.status_code == 200
    }


def test_only_a_director_sees_groups_and_a_lead_sees_only_their_own_teams(context):
    holds.retrained(context, "R0003", "director", note="On Learner writing")
    watched = concern("R0001", "centrality_drift", level="watch", examples=())
    raise_alerts(context, watched)
    verdict = Verdict(key=watched.key, outcome="withdrawn", message="A bias against Learner explains it.")
    record(context, Conclusions(verdicts=[verdict]), now=START, ratings_seen=2000)

    seen = {user: everything(context, user) for user in USERS}

    def pages_with(pattern, user):
        return {address.partition("?")[0] for address, text in seen[user].items() if pattern.search(text)}

    assert pages_with(ABOUT_GROUPS, "director") >= {"/", "/rater", "/pool", "/feedback", "/api/v1/pool", "/rescoring"}
    assert pages_with(ABOUT_GROUPS, "viewer") == pages_with(ABOUT_GROUPS, "lead") == set()
    assert pages_with(OTHER_TEAM, "viewer") >= {"/", "/daily", "/daily.csv", "/pool", "/api/v1/raters", "/second-reads"}
    for query in ("by=team&team=Team 2", "by=day&rater=R0002"):  # the page's links repeat the address
        assert "There are no ratings to report" in seen["lead"].pop(f"/daily?{query}")
    assert pages_with(OTHER_TEAM, "lead") == set()
    assert {"/rater?id=R0001", f"/alerts/{alert_id(context, 'R0001', 'severity_drift')}/rescore.csv?"} < set(
        seen["lead"]
    )


def test_a_bias_finding_and_its_hold_change_nothing_that_a_lead_sees(context, tmp_path):
    holds.retrained(context, "R0003", "director")
    with_it, without = (client_of(each, "lead") for each in (context, programme(tmp_path, with_bias=False)))
    for path in ("/", "/rater?id=R0003", "/team?name=Team 1", "/pool", "/second-reads", "/api/v1/people"):
        assert words(with_it.get(path).text) == words(without.get(path).text), path


def test_second_reads_and_the_rescoring_queue_follow_the_role(context):
    clients = {user: client_of(context, user) for user in USERS}
    asked = {user: client.get("/api/v1/second-reads").json["second_reads"] for user, client in clients.items()}
    assert {user: [int(row["response_id"][1:]) for row in rows] for user, rows in asked.items()} == {
        "director": [3, 2, 1, 0],
        "viewer": [3, 1, 0],
        "lead": [0],
    }

    director, lead, viewer = (client.get("/api/v1/rescoring?first=40").json for client in clients.values())
    own = [row["place"] for row in director["rows"] if {"R0001", "R0003"} & set(row["scored_by"])]
    assert 0 < len(own) < len(viewer["rows"]) == 40
    assert [row["place"] for row in lead["rows"]] == own
    assert (
        set(lead["rows"][0]) == set(viewer["rows"][0]) == {"place", "response_id", "pool", "chance", "score", "result"}
    )


def test_steps_follow_the_role(context):
    own, other, bias = (
        alert_id(context, *about) for about in (("R0001", "severity_drift"), ("R0002",), ("R0001", "drf_severity"))
    )
    pool = next(alert.id for alert in find_alerts(context.store) if alert.key.about == "pool")
    before, lead, viewer = audit_trail(context.store), client_of(context, "lead"), client_of(context, "viewer")

    def statuses(client, path, **fields):
        form = client.post(path, data=fields, headers=OWN_PAGE)
        return {form.status_code, client.post(f"/api/v1{path}", json=fields).status_code}

    assert statuses(viewer, f"/alerts/{own}/acknowledge") == statuses(viewer, "/rater/retrained?id=R0001") == {403}
    assert "Acknowledge" not in viewer.get(f"/alerts/{own}").text
    for path in (f"/alerts/{other}/acknowledge", f"/alerts/{bias}/acknowledge", "/rater/retrained?id=R0002"):
        assert statuses(lead, path) == {404}
    assert statuses(lead, f"/alerts/{pool}/acknowledge") == {403}
    assert statuses(lead, "/rater/release?id=R0001", reason="Needed") == {403}
    assert statuses(lead, "/rater/release?id=R0003", reason="Needed") == {200, 303}, "as if there were no hold"
    assert statuses(lead, "/rater/retrained?id=R0001", keep_open="") == {400}
    assert lead.post("/deliveries/retry", headers=OWN_PAGE).status_code == 403
    assert audit_trail(context.store) == before

    assert statuses(lead, "/rater/retrained?id=R0001") == {200, 303}
    states = {alert.id: alert.state for alert in find_alerts(context.store)}
    assert (states[own], states[bias]) == ("acknowledged", "open")
    assert len(current_holds(context.store)) == 3


def test_someone_who_has_moved_belongs_to_their_new_lead_alone(tmp_path):
    context = fill(empty_context(tmp_path, web={"users": USERS}), raters=3, per_rater=4, pool="old")
    fill(context, raters=3, per_rater=4, pool="new", teams=3)
    add_reads(context.store, [read("later", "R0003", 3, pool="new", team="Team 3")])
    people = client_of(context, "lead").get("/api/v1/people").json["people"]
    assert [person["rater_id"] for person in people] == ["R0001"]
