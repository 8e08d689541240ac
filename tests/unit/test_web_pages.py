import csv
import html
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from pydantic_core import to_json

from monitor.commands import holds
from monitor.records.concerns import ConcernKey
from monitor.records.results import GroupGap, Interval, PoolSummary, TrendPoint
from monitor.reporting.people import combined, common_units
from monitor.storage import outbox
from monitor.web import create_app, figures, wording
from monitor.web.report_command import report
from tests.support.pages import OWN_PAGE, alert_id, client_of, plot_labels, words
from tests.support.results import START, around, concern, empty_context, fill, raise_alerts
from tests.support.scores import add_reads, read

RETRAINING = {"retraining": {"detectors": ["severity_drift"]}}


def office(folder):
    context = fill(empty_context(folder, **RETRAINING))
    raise_alerts(
        context,
        concern("R0001", size=0.5),
        concern("R0002", "drf_severity", size=-0.9, group="B"),
        concern("R0003", level="watch", size=1.5),
        concern(None, "pool_drift", size=0.2, message="The whole pool has moved."),
    )
    return context


@pytest.fixture
def context(tmp_path):
    return office(tmp_path)


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    return office(tmp_path_factory.mktemp("untouched"))


def test_an_empty_store_has_pages_that_say_so(tmp_path):
    client = client_of(empty_context(tmp_path))
    assert "There are no results yet" in client.get("/").text
    assert "No alert has been raised" in client.get("/alerts").text
    assert "There are no results yet" in client.get("/pools").text
    assert client.get("/api/v1/raters").json == {"raters": []}
    for path in ("/pool", "/rater?id=R1", "/alerts/a1", "/alerts/a1/rescore.csv"):
        assert client.get(path).status_code == 404
    assert client.get("/api/v1/rater?id=R1").json == {"error": "There is no rater 'R1'."}


def test_the_first_page_puts_the_largest_unanswered_alert_first(context):
    client = client_of(context)
    assert [a["rater_id"] for a in client.get("/api/v1/overview").json["alerts"]] == ["R0002", "R0001", None, "R0003"]
    page = words(client.get("/").text)
    assert "3 alerts need an answer" in page
    assert page.index("R0002 · More lenient with group B") < page.index("R0001 · Has become harsher On hold")

    client.post(f"/api/v1/alerts/{alert_id(context, 'R0002')}/acknowledge", json={})
    assert [a["rater_id"] for a in client.get("/api/v1/overview").json["alerts"]] == ["R0001", None, "R0002", "R0003"]
    assert "2 alerts need an answer" in client.get("/").text


def test_raters_are_searched_sorted_and_paged(tmp_path):
    client = client_of(
        fill(empty_context(tmp_path), raters=60, per_rater=4, rename=lambda text: text.replace("0", "", 2))
    )

    def listed(query):
        return re.findall(r'href="/rater\?id=(\w+)"', client.get(f"/?{query}").text)

    assert listed("sort=-severity")[:2] == ["R60", "R59"]
    assert listed("sort=-severity&page=2")[-1] == "R01"
    assert client.get("/api/v1/raters?sort=-severity").json["raters"][-1]["rater_id"] == "EXPERT", "unknown comes last"
    assert listed("page=99") == listed("page=2") != listed("page=nonsense") == listed("")
    assert listed("search=+r6") == ["R60"]
    assert "No rater matches" in client.get("/?search=%25").text
    assert client.get("/?sort=shoe_size").status_code == 400


def test_filters_match_whole_names_and_ignore_accents(tmp_path):
    context = empty_context(tmp_path)
    for pool in ("ARG", "ARG 2"):
        fill(context, raters=12, per_rater=4, pool=pool, teams=12, rename=lambda text: text.replace("R0012", "José"))
    raise_alerts(context, concern("R0003", pool="ARG 2"))
    client = client_of(context)

    def found(**query):
        return [person["rater_id"] for person in client.get("/api/v1/people", query_string=query).json["people"]]

    assert found(search="team  1") == found(team="Team 1") == ["R0001"]
    assert found(search="jose") == found(search="JOSÉ") == ["José"]
    assert (found(standing="alert", pool="ARG 2"), found(standing="alert", pool="ARG")) == (["R0003"], [])
    page = words(client.get("/").text)
    assert "12 raters and 96 responses in 2 pools" in page
    assert "Team Team" not in page


def test_a_persons_pools_are_combined_on_the_scale_of_the_largest():
    short, long = (
        PoolSummary(pool=pool, raters=1, responses=size, domains=[""], groups=[], scales=[points], notes=[])
        for pool, size, points in (("short", 200, (1, 2, 3)), ("long", 100, (0, 10, 20)))
    )
    units = common_units([short, long])
    assert units == {"short": 1, "long": 0.1}
    both = combined([(around(0.1, 0.3), units["short"]), (around(6, 4), units["long"]), (None, 1)])
    assert (both.mean, both.upper - both.mean) == pytest.approx((0.28, 0.24))
    lopsided = Interval(mean=2, lower=1.5, upper=4)
    assert vars(combined([(lopsided, 1)])) == pytest.approx(vars(lopsided))


def test_a_persons_page_sets_their_work_beside_the_rooms(tmp_path):
    context = fill(empty_context(tmp_path), raters=2, per_rater=4, pool="first")
    fill(context, raters=2, per_rater=4, pool="second")
    with context.store.transaction() as cursor:
        cursor.execute("DELETE FROM rating_versions")
    reads = [read(n, "R0001", score, seconds=20, team="Team 1") for n, score in enumerate([3, 3, 3, "blank"])]
    reads += [read(n, "R0002", score, seconds=100) for n, score in enumerate([3, 5, 1, 2])]
    reads += [read("seed", name, 4, seconds=90, read_type="check", team="Team 1") for name in ("R0001", "KEY")]
    reads += [read(n, "L", score, read_type="back_read") for n, score in enumerate([3, 4])]
    add_reads(
        context.store, (each | {"pool": pool, "domain": "ideas"} for each in reads for pool in ("first", "second"))
    )

    page = words(client_of(context).get("/rater?id=R0001").text)
    assert "Exact on live work 25% of 8 scores Exact on check papers 100% of 2 scores" in page
    assert "Overturned in a back read 50% of 4 scores" in page
    assert "second 5 (others 4) 20 s (others 100) 90 s (others –)" in page
    assert "blank 2 25.0% 0.0%" in page
    assert "3 100% 25%" in page
    assert "Exact on live work 25% of 8 scores" in words(client_of(context).get("/team?name=Team 1").text)


def test_an_automated_scorers_page_has_its_difference_for_each_group(tmp_path):
    thresholds = {"automated": {"max_standardised_mean_difference": 0}}
    client = client_of(fill(empty_context(tmp_path, daily_report=thresholds), engine=True))
    by_group = client.get("/api/v1/rater?id=ENGINE").json["by_group"]
    assert [row["group"] for row in by_group] == ["A", "B"]
    difference = wording.number(by_group[1]["standardised_mean_difference"], signed=True)
    assert f"{difference} Fail on standardised difference" in words(client.get("/rater?id=ENGINE").text)
    assert "6 raters" in words(client.get("/").text)


def test_the_daily_report_is_the_same_on_its_page_and_in_its_files(tmp_path):
    client = client_of(fill(empty_context(tmp_path, daily_report={"partners": {"min_exact": 0.99}}), per_rater=100))
    [pool, *rest] = csv.DictReader(client.get("/daily.csv?day=2026-03-05").data.decode("utf-8-sig").splitlines())
    assert (pool["unit"], pool["day"], pool["partners_result"]) == ("pool", "2026-03-05", "fail")
    assert Counter(row["unit"] for row in rest) == {"team": 2, "rater": 6}
    figures = f"{pool['partners_scores']} {float(pool['partners_exact']):.1%}"
    for path in ("/daily?day=2026-03-05", "/daily?by=day", "/daily.html?day=2026-03-05"):
        assert figures in words(client.get(path).text)
    assert client.get("/api/v1/daily").json["lines"][0]["day"] == "2026-03-11"
    for day in ("yesterday", "9999-12-31"):
        assert "is not a day" in client.get(f"/daily?day={day}").text


def test_the_view_by_day_is_paged_by_whole_days_and_states_its_thresholds(tmp_path):
    thresholds = {"partners": {"min_exact": 0.555}, "pools": {"b": {"max_resolution_rate": 0.05}}}
    context = empty_context(tmp_path, daily_report=thresholds)
    for pool in "abc":
        fill(context, raters=2, per_rater=50, pool=pool)
    client = client_of(context)

    def days(query):
        return list(dict.fromkeys(re.findall(r'"row">\w+ (\d+) Mar', client.get(f"/daily?by=day&{query}").text)))

    assert (sorted(map(int, days(""))), sorted(map(int, days("page=2")))) == (list(range(5, 12)), [2, 3, 4])
    assert len(days("pool=a")) == len(days("rater=R0001")) == 10
    page = words(client.get("/daily").text)
    assert "human reads: exact at least 55.5% Resolutions, in b: resolution rate at most 5%" in page


def test_what_pools_cannot_show_is_listed_for_all_of_them(tmp_path):
    client = client_of(fill(fill(empty_context(tmp_path), per_rater=4, pool="a"), per_rater=4, pool="b"))
    assert 'href="/pools#limits"' in client.get("/").text
    assert re.search(r'id="limits".*cannot be judged\. .*all pools', client.get("/pools").text, re.DOTALL)


def test_an_alerts_page_has_the_hold_and_what_became_of_it(context):
    client, address = client_of(context), f"/alerts/{alert_id(context, 'R0001')}"
    assert re.search("On hold since .* Mark as retrained.* Release the hold", words(client.get(address).text))
    client.post("/api/v1/rater/retrained?id=R0001", json={"who": "lead"})
    client.post("/api/v1/rater/release?id=R0001", json={"reason": "Short of people"})
    page = words(client.get(address).text)
    assert all(text in page for text in ("On probation", "Acknowledged by lead", "Short of people"))
    assert "On hold since" not in page


def test_a_failed_delivery_can_be_retried(tmp_path):
    context = empty_context(tmp_path, channels={"screen": {"kind": "console"}})
    raise_alerts(context, concern("R1"))
    [delivery] = outbox.deliveries(context.store, ["waiting"])
    outbox.record_attempt(context.store, delivery.model_copy(update={"state": "failed", "error": "No such room"}))
    client = client_of(context)
    assert "1 message to screen failed" in words(client.get("/").text)
    for _ in range(2):
        assert client.post("/deliveries/retry", data={"channel": "screen"}, headers=OWN_PAGE).status_code == 303
    assert len(outbox.deliveries(context.store, ["waiting"])) == 1


def test_ids_sort_as_people_count(tmp_path):
    context = fill(empty_context(tmp_path), raters=11, per_rater=4, rename=lambda text: text.lstrip("R0"))
    raters = client_of(context).get("/api/v1/raters?sort=rater").json["raters"]
    assert [rater["rater_id"] for rater in raters] == [*map(str, range(1, 12)), "EXPERT"]


def test_score_use_agrees_with_counting_by_hand(untouched):
    rows = untouched.store.query("FROM ratings")
    key = {(row["response_id"], row["domain"]): row["score"] for row in rows if row["is_criterion"]}
    own = [row for row in rows if row["rater_id"] == "R0002" and row["is_independent"]]
    pairs = Counter((key.get((row["response_id"], row["domain"])), row["score"]) for row in own)
    live = Counter(
        (row["rater_id"] == "R0002", row["score"]) for row in rows if row["read_type"] in ("first", "second")
    )

    [use] = client_of(untouched).get("/api/v1/rater?id=R0002").json["score_use"]
    assert use["own"] == [live[True, point] for point in use["points"]]
    assert use["others"] == [live[False, point] for point in use["points"]]
    assert use["confusion"] == [[pairs[expert, given] for given in use["points"]] for expert in use["points"]]
    assert sum(map(sum, use["confusion"])) == 4


def test_a_scale_with_labels_is_shown_by_them(tmp_path):
    context = fill(empty_context(tmp_path, scale={"labels": ["A1", "A2", "B1", "B2", "C1"]}))
    assert "Expert gave A1 A2 B1 B2 C1" in words(client_of(context).get("/rater?id=R0001").text)


def test_a_raters_plots_mark_the_onset_and_the_retraining(context):
    raise_alerts(context, concern("R0001", "discrimination_drop", since=START + timedelta(days=2)))
    holds.retrained(context, "R0001", "lead", at=(START + timedelta(days=7)).isoformat())
    *trends, curves = plot_labels(client_of(context).get("/rater?id=R0001").text)
    assert len(trends) == 3
    assert all(
        {"Onset: has become harsher", "Onset: has become less accurate", "Retrained"} <= set(labels)
        for labels in trends
    )
    assert {"Group A", "Group B", "Typical rater"} <= set(curves)


@pytest.mark.parametrize("hours", [0.5, 7, 30, 50, 100, 240, 2000])
def test_a_trends_ticks_name_their_days_across_a_change_of_clocks(hours):
    change = datetime(2026, 3, 8, 8, tzinfo=UTC)
    points = [
        TrendPoint(
            at=change + timedelta(hours=hours * part),
            responses=1,
            severity=around(0),
            centrality=None,
            discrimination=around(3) if part > 0 else None,
        )
        for part in (-0.6, 0, 0.4)
    ]
    ticks = []
    for measure in ("severity", "discrimination"):
        [labels] = plot_labels(figures.trend(points, measure, "", [], [], ZoneInfo("America/Chicago")) + '"')
        ticks.append(labels[: labels.index("Time (America/Chicago)")])
    assert ticks[0] == ticks[1], "one estimate after a backlog has the same axis as the others"
    assert sum(bool(re.fullmatch(r"\d+ [A-Z][a-z]{2}", label)) for label in ticks[0]) >= 2


def test_a_large_pools_plot_names_and_links_whoever_has_an_alert(tmp_path):
    def long_id(text):
        return re.sub(r"R(\d+)", r"northern.scoring.centre.\1.contractor@example.org", text)

    context = fill(empty_context(tmp_path), raters=60, per_rater=2, rename=long_id)
    raise_alerts(context, concern(long_id("R0057"), "drf_severity", group="B"))
    page = client_of(context).get("/pool").text
    names = [label for label in plot_labels(page)[0] if "…" in label]
    assert len(set(names)) == len(names) == 40
    assert "…0057…" in names
    assert re.search(r'With an alert about this: <a href="/rater\?id=northern.scoring.centre.0057', page)


def test_two_long_ids_among_short_ones_are_told_apart_briefly():
    ids = ["R1", *(f"scoring.contractor.{place}.0041@example.org" for place in ("north", "south"))]
    [labels] = plot_labels(figures.intervals_by_rater(dict.fromkeys(ids, around(0)), (), "") + '"')
    assert labels[-3:] == ["R1", "…north…", "…south…"]


def test_a_pools_page_keeps_attributes_apart_and_starts_with_a_group_that_has_an_alert(tmp_path):
    context = fill(empty_context(tmp_path), raters=2, per_rater=4)
    gaps = [
        GroupGap(attribute=attribute, group="yes", responses=20, severity=around(size), centrality=None)
        for attribute, size in (("deaf", 0), ("learner", 0.7))
    ]
    attributes = {"attributes": {"deaf": ["no", "yes"], "learner": ["no", "yes"]}}
    with context.store.transaction() as cursor:
        for table, changes in (("raters", {"gaps": gaps}), ("pools", attributes)):
            cursor.execute(f"UPDATE {table} SET summary = json_merge_patch(summary, ?)", [to_json(changes).decode()])
    about = ConcernKey(about="person", name="R0002", detector="drf_severity", attribute="learner", group="yes")
    raise_alerts(context, concern("R0002", key=about))
    client = client_of(context)
    assert re.search(r"for group yes \(learner\).*With an alert about this: R0002", words(client.get("/pool").text))
    assert "With an alert about this" not in client.get("/pool?group=deaf: yes").text
    assert "Deaf: yes 20 0.00 (−0.10 to 0.10) – Learner: yes 20 +0.70" in words(client.get("/rater?id=R0001").text)


def test_a_pools_page_has_the_papers_figures(untouched):
    page = client_of(untouched).get("/pool?domain=style").text
    severity, centrality, by_domain, thresholds, compared = plot_labels(page)
    assert {"R0001", "R0006", "Has an alert about this"} <= set(severity)
    assert "Has an alert about this" not in centrality
    assert {"ideas", "style", "With the expert", "Without"} <= set(by_domain)
    assert {"Optimum", "Step 4"} <= set(thresholds)
    assert "Discrimination without the expert" in compared
    assert "Thresholds against the optimum: style" in page
    assert not re.search("[α-ωΑ-Ω]", page)


def test_pages_drawn_at_once_are_the_same_as_one_drawn_alone(untouched):
    app = create_app(lambda: untouched)
    with ThreadPoolExecutor(4) as threads:
        pages = set(threads.map(lambda _: app.test_client().get("/rater?id=R0001").text, range(4)))
    assert pages == {app.test_client().get("/rater?id=R0001").text}


def test_steps_through_the_api(context):
    client, address = client_of(context), f"/api/v1/alerts/{alert_id(context, 'R0001')}"
    until = datetime.now(UTC) + timedelta(hours=1)
    silenced = client.post(f"{address}/silence", json={"until": until.isoformat(), "who": "lead"}).json
    assert datetime.fromisoformat(silenced["alert"]["silenced_until"]) == until
    assert silenced["history"][-1]["who"] == "lead"

    for body in ({}, {"reason": " "}, {"reason": 3}, {"reason": "x", "context": "y"}, {"reason": "x", "size": "1"}, []):
        refusal = client.post(f"{address}/dismiss", json=body)
        assert (refusal.status_code, list(refusal.json)) == (400, ["error"])
    assert client.post("/api/v1/alerts/a0/dismiss", json={"reason": "x"}).status_code == 404

    assert client.get("/api/v1/rater?id=R0001").json["hold"]["state"] == "held"
    assert client.post("/api/v1/rater/release?id=R0001", json={"reason": "Needed"}).json["hold"] is None
    assert len(client.post("/api/v1/rater/retrained?id=R0001", json={}).json["retrainings"]) == 1
    assert client.post(f"{address}/dismiss", json={"reason": "A bad batch"}).json["alert"]["state"] == "dismissed"
    assert client.get("/api/v1/rater?id=R0001").json["rater"]["detectors"] == []


@pytest.mark.parametrize("pool", ["", "Grade 7/8 & <i>up</i>?#"])
def test_any_text_is_an_id_and_stays_text(tmp_path, pool):
    def awkward(text):
        return f'=<b x="">$_{{/../ é漢%41\x07\n+{text}'

    context = fill(empty_context(tmp_path), raters=3, pool=pool, rename=awkward)
    raise_alerts(context, concern(awkward("R0001"), pool=pool, advice="<b x="), concern(None, "pool_drift", pool))
    client = client_of(context)
    seen, waiting = {}, ["/"]
    while waiting:
        path = waiting.pop()
        seen[path] = reply = client.get(path, follow_redirects=True)
        assert reply.status_code == 200, path
        found = re.findall(r'<a [^>]*href="(/[^"]*)"', reply.text) if reply.mimetype == "text/html" else ()
        links = {html.unescape(link) for link in found}
        waiting += {link for link in links if not re.search("R000[23]", link)} - {*seen, *waiting}
    assert {path.partition("?")[0] for path in seen} >= {
        "/rater",
        "/pool",
        "/team",
        "/feedback",
        "/daily.xlsx",
        "/scorecard.csv",
    }

    written = report(context, awkward("file"))
    for page in (written["html"], *(reply.text for reply in seen.values() if reply.mimetype == "text/html")):
        assert "<b x=" not in page
        assert "<i>" not in page
        plot_labels(page)
    for table in (*written["tables"].values(), *(r.text for r in seen.values() if r.mimetype == "text/csv")):
        cells = [cell for row in csv.reader(table.splitlines(keepends=True)) for cell in row]
        assert cells
        assert not any(cell.startswith("=") for cell in cells)


def test_the_report_stands_alone_and_its_tables_hold_the_results(untouched):
    written = report(untouched, "ratings.csv", warnings=["Three rows were set aside."])
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href|action)="([^"]*)', written["html"]))
    assert "<script" not in written["html"]
    assert "Three rows were set aside." in written["html"]
    assert "3 alerts called for action" in words(written["html"])
    assert len(plot_labels(written["html"])) == 2 + 1 + 2 * 2

    tables = {name: list(csv.DictReader(text.splitlines())) for name, text in written["tables"].items()}
    [rater] = (row for row in tables["raters"] if row["rater_id"] == "R0002")
    assert (rater["standing"], rater["severity"], rater["severity_upper"]) == ("alert", "0.02", "0.12")
    counts = {name: len(tables[name]) for name in ("alerts", "group_gaps", "estimates")}
    assert counts == {"alerts": 4, "group_gaps": 6, "estimates": 6 * 16}


def test_a_feedback_sheet_keeps_to_what_the_rater_should_see(context):
    client = client_of(context)
    client.post(f"/api/v1/alerts/{alert_id(context, 'R0001')}/acknowledge", json={"note": "Compare with R0004"})
    client.post(f"/api/v1/alerts/{alert_id(context, 'R0002')}/dismiss", json={"reason": "A bad batch"})
    sheets = {name: report(context, "", rater_id=name)["html"] for name in ("R0001", "R0002", "R0003")}
    for name, sheet in sheets.items():
        assert set(re.findall(r"R\d{4}|EXPERT", words(sheet) + str(plot_labels(sheet)))) == {name}
    assert "Your scores have become about 0.5 points lower. This began around Fri 6 Mar." in sheets["R0001"]
    given = context.store.query(
        "SELECT score::INT AS score FROM ratings WHERE (response_id, rater_id) = ('E0000042', 'R0001')"
    )
    assert "E0000042 ideas {score}, style".format(**given[0]) in words(sheets["R0001"])
    assert "talk through" not in sheets["R0002"], "a dismissed alert"
    assert "talk through" not in sheets["R0003"], "a suspicion that is only watched"


def test_showing_results_needs_no_jax():
    code = "import sys, monitor.web, monitor.web.report_command; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
