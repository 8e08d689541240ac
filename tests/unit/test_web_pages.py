import csv
import html
import re
import subprocess
import sys
from base64 import b64decode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

from monitor.commands import holds
from monitor.storage.alerts import find_alerts
from monitor.web import create_app
from monitor.web.report_command import report
from tests.support.results import START, concern, empty_context, fill, raise_alerts

RETRAINING = {"retraining": {"detectors": ["severity_drift"]}}


def client_of(context):
    return create_app(lambda: context).test_client()


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def plot_labels(page):
    """Return the text in each plot, which must be well-formed SVG."""
    plots = (ElementTree.fromstring(b64decode(plot)) for plot in re.findall(r'base64,([^"]+)"', page))
    return [[text.text for text in plot.iterfind(".//{*}text")] for plot in plots]


def alert_id(context, rater_id):
    return find_alerts(context.store, rater_id=rater_id)[0].id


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
    assert page.index("R0002 · More lenient with one group") < page.index("R0001 · Has become harsher On hold")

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
    assert listed("sort=-severity&page=2")[-2:] == ["R01", "EXPERT"], "what is not known comes last"
    assert listed("page=99") == listed("page=2") != listed("page=nonsense") == listed("")
    assert listed("search=+r6") == ["R60"]
    assert len(listed("search=EVEN")) == 30
    assert "No rater matches" in client.get("/?search=%25").text
    assert client.get("/?sort=shoe_size").status_code == 400


def test_ids_sort_as_people_count(tmp_path):
    context = fill(empty_context(tmp_path), raters=11, per_rater=4, rename=lambda text: text.lstrip("R0"))
    raters = client_of(context).get("/api/v1/raters?sort=rater").json["raters"]
    assert [rater["rater_id"] for rater in raters] == [*map(str, range(1, 12)), "EXPERT"]


def test_score_use_agrees_with_counting_by_hand(untouched):
    rows = untouched.store.query("FROM ratings")
    key = {(row["response_id"], row["domain"]): row["score"] for row in rows if row["is_criterion"]}
    own = [row for row in rows if row["rater_id"] == "R0002"]
    pairs = Counter((key.get((row["response_id"], row["domain"])), row["score"]) for row in own)
    others = Counter(row["score"] for row in rows if row["rater_id"] not in ("R0002", "EXPERT"))

    [use] = client_of(untouched).get("/api/v1/rater?id=R0002").json["score_use"]
    assert use["own"] == [sum(row["score"] == point for row in own) for point in use["points"]]
    assert use["others"] == [others[point] for point in use["points"]]
    assert use["confusion"] == [[pairs[expert, given] for given in use["points"]] for expert in use["points"]]
    assert sum(map(sum, use["confusion"])) > 20


def test_a_scale_with_labels_is_shown_by_them(tmp_path):
    context = fill(empty_context(tmp_path, scale={"labels": ["A1", "A2", "B1", "B2", "C1"]}))
    assert "Expert gave A1 A2 B1 B2 C1" in words(client_of(context).get("/rater?id=R0001").text)


def test_a_raters_plots_mark_the_onset_and_the_retraining(context):
    holds.retrained(context, "R0001", "lead", at=(START + timedelta(days=7)).isoformat())
    *trends, curves = plot_labels(client_of(context).get("/rater?id=R0001").text)
    assert len(trends) == 3
    assert all({"Estimated onset", "Retrained"} <= set(labels) for labels in trends)
    assert {"Group A", "Group B", "Typical rater"} <= set(curves)


def test_a_pools_page_has_the_papers_figures(untouched):
    page = client_of(untouched).get("/pool?domain=style").text
    severity, centrality, by_domain, thresholds, compared = plot_labels(page)
    assert {"R0001", "R0006", "Has an alert about this"} <= set(severity)
    assert "Has an alert about this" not in centrality
    assert {"ideas", "style", "With the expert", "Without"} <= set(by_domain)
    assert {"Optimum", "Step 4"} <= set(thresholds)
    assert "Discrimination without the expert" in compared
    assert "Thresholds against the optimum: style" in page
    assert "2026-03-05" in page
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
        links = {html.unescape(link) for link in re.findall(r'<a [^>]*href="(/[^"]*)"', reply.text)}
        waiting += {link for link in links if not re.search("R000[23]", link)} - {*seen, *waiting}
    assert {path.partition("?")[0] for path in seen} >= {"/rater", "/pool", "/feedback", "/alerts"}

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
    assert len(plot_labels(written["html"])) == 2 + 1 + 2 * 4

    tables = {name: list(csv.DictReader(text.splitlines())) for name, text in written["tables"].items()}
    [rater] = (row for row in tables["raters"] if row["rater_id"] == "R0002")
    assert (rater["standing"], rater["severity"], rater["severity_upper"]) == ("alert", "0.02", "0.12")
    counts = {name: len(tables[name]) for name in ("alerts", "group_gaps", "estimates", "agreement_by_rater")}
    assert counts == {"alerts": 4, "group_gaps": 6, "estimates": 6 * 28, "agreement_by_rater": 12}


def test_a_feedback_sheet_keeps_to_what_the_rater_should_see(context):
    client = client_of(context)
    client.post(f"/api/v1/alerts/{alert_id(context, 'R0001')}/acknowledge", json={"note": "Compare with R0004"})
    client.post(f"/api/v1/alerts/{alert_id(context, 'R0002')}/dismiss", json={"reason": "A bad batch"})
    sheets = {name: report(context, "", rater_id=name)["html"] for name in ("R0001", "R0002", "R0003")}
    for name, sheet in sheets.items():
        assert set(re.findall(r"R\d{4}|EXPERT", words(sheet) + str(plot_labels(sheet)))) == {name}
    assert "0.5 points lower" in sheets["R0001"]
    assert "E0000042" in sheets["R0001"]
    assert "talk through" not in sheets["R0002"], "a dismissed alert"
    assert "talk through" not in sheets["R0003"], "a suspicion that is only watched"


def test_showing_results_needs_no_jax():
    code = "import sys, monitor.web, monitor.web.report_command; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
