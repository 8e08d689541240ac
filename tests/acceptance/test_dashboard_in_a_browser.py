"""The dashboard in real Chromium, served on loopback."""

import re
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from monitor.commands import alerts
from monitor.records.results import Example
from monitor.storage.alerts import audit_trail, current_holds, find_alerts
from monitor.web import create_app
from monitor.web.report_command import report
from tests.support.browser import PATIENCE_MS, chromium
from tests.support.results import ask_again, concern, empty_context, fill, raise_alerts

ZONE, LONG_ID = "America/Chicago", "a.long.name.with.no.spaces@scoring.example.org"
A4_TEXT_WIDTH = 688
CUT_OFF = """[document.documentElement, ...document.querySelectorAll(".scroll")]
    .filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.ariaLabel)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def settings():
    return {"retraining": {"detectors": ["severity_drift"]}, "detection": {"time_zone": ZONE}}


@pytest.fixture
def context(tmp_path, settings):
    context = empty_context(tmp_path, **settings)
    for pool in ("Grade 7/8", "Grade 9"):
        fill(
            context,
            pool=pool,
            rename=lambda text: text.replace("R0006", LONG_ID),
        )
    raise_alerts(context, concern("R0001", pool="Grade 7/8"))
    return context


@pytest.fixture
def server(context):
    server = make_server("127.0.0.1", 0, create_app(lambda: context), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


@pytest.fixture
def page(browser, server):
    page = browser.new_page(base_url=f"http://127.0.0.1:{server.port}")
    page.set_default_timeout(PATIENCE_MS)
    yield page
    page.context.close()


def take_step(page, name, /, **fields):
    page.get_by_role("button", name=f"{name}…").click()
    dialog = page.get_by_role("dialog", name=name)
    for label, text in fields.items():
        dialog.get_by_label(label).fill(text)
    with page.expect_navigation():
        dialog.get_by_role("button", name=name).click()


def test_a_lead_works_through_an_alert(page, context):
    page.goto("/")
    page.get_by_role("article").get_by_role("link", name="R0001").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Rescore list as CSV").click()
    assert '"\'=E1"' in Path(download.value.path()).read_text(encoding="utf-8-sig")

    take_step(page, "Acknowledge", note="<b>Calling now</b>", name="Team lead; 3é")
    expect(page.get_by_role("article")).to_contain_text("<b>Calling now</b>")
    tomorrow = datetime.now(ZoneInfo(ZONE)).replace(hour=23, minute=30) + timedelta(days=1)
    take_step(page, "Silence", until=f"{tomorrow:%Y-%m-%dT%H:%M}")
    expect(page.get_by_role("article")).to_contain_text("Silenced by Team lead; 3é")
    expect(page.get_by_role("article")).to_contain_text(f"23:30 {tomorrow:%Z}")
    assert "UTC" not in page.content()
    take_step(page, "Mark as retrained")
    expect(page.get_by_role("heading", level=1)).to_contain_text(re.compile(r"On hold\s+On probation"))
    take_step(page, "Dismiss", reason="A bad batch")
    expect(page.get_by_role("article")).to_have_count(0)

    assert find_alerts(context.store)[0].state == "dismissed"
    assert not current_holds(context.store)
    steps = {event.action for event in audit_trail(context.store) if event.who == "Team lead; 3é"}
    assert steps >= {"acknowledged", "silenced", "retrained", "dismissed"}, "the name is typed once"


def test_a_step_from_a_stale_page_is_refused_and_a_repeated_one_is_not(page, context):
    [alert] = find_alerts(context.store)
    page.goto(f"/alerts/{alert.id}")
    alerts.silence(context, alert.id, "a colleague", (datetime.now(UTC) + timedelta(days=1)).isoformat())
    take_step(page, "Acknowledge", name="lead")
    expect(page.get_by_role("main")).to_contain_text("a colleague")
    page.get_by_role("link", name="Go back").click()
    expect(page.get_by_role("article")).to_contain_text("Silenced by a colleague")

    alerts.dismiss(context, alert.id, "lead", "A bad batch")  # the first of two clicks
    take_step(page, "Dismiss", reason="A bad batch", name="lead")
    expect(page.get_by_role("article")).to_contain_text("Dismissed by lead")


def test_the_keyboard_is_enough(page, context):
    page.goto(f"/alerts/{find_alerts(context.store)[0].id}")
    for key in ("Tab", "Enter", "Tab", "Tab", "Enter"):  # skip to the content, pass a link, open the form
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="Acknowledge")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.type("lead\n")
    expect(page.get_by_role("article")).to_contain_text("Acknowledged")


def test_nothing_is_cut_off_on_a_laptop_or_a_phone_and_pages_load_only_their_own_files(page, server, context):
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    paths = ["/", "/alerts", f"/alerts/{find_alerts(context.store)[0].id}", "/rater?id=R0001", "/feedback?id=R0001"]
    paths += ["/teams", "/team?name=Team 2", "/pools", "/pool?name=Grade 9", "/daily?by=rater", "/scorecard"]
    ask_again(context, 1, LONG_ID, "Grade 9", about="person", name=LONG_ID, state="answered", answered_by=LONG_ID)
    for path in [*paths, "/second-reads"]:
        assert page.goto(path).ok
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 740})
            assert page.evaluate(CUT_OFF) == [], (path, width)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt)"), path
    assert complaints == []
    assert all(url.startswith((f"http://127.0.0.1:{server.port}/", "data:")) for url in requests)


@pytest.mark.parametrize("settings", [{"scale": {"cut_score": 3}}])
def test_the_rescoring_queue_appears_when_it_is_ready_and_follows_the_number_given(page):
    page.goto("/rescoring")
    page.get_by_label("How many rescores?").fill("7")
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="The rescoring queue").get_by_role("row")).to_have_count(1 + 7)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 740})
        assert page.evaluate(CUT_OFF) == []


def test_the_first_page_keeps_up_and_says_when_it_cannot(page, server, context):
    page.clock.install()
    page.goto("/")
    page.get_by_role("searchbox").fill("half a na")
    raise_alerts(context, concern("R0005", "drf_severity", "Grade 7/8"))
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("article")).to_have_count(2)
    expect(page.get_by_role("searchbox")).to_have_value("half a na")

    table = page.get_by_role("region", name="Raters")
    table.focus()
    raise_alerts(context, concern("R0004", "drf_severity", "Grade 9"))
    page.clock.fast_forward(10_000)
    expect(table.get_by_role("row", name="R0004")).to_contain_text("Alert")
    expect(table).to_be_focused()
    expect(page.get_by_role("alert")).to_be_hidden()

    page.route("**/*", lambda route: route.abort())
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_be_visible()
    page.unroute("**/*")
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_nothing_in_the_report_is_cut_off_on_a_screen_or_on_paper(page, context):
    page.set_content(report(context, "ratings.csv", pool="Grade 9")["html"])
    for media, width in (("screen", 1280), ("print", A4_TEXT_WIDTH)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 740})
        assert page.evaluate(CUT_OFF) == [], media


def test_a_full_feedback_sheet_prints_on_one_page(page, context):
    examples = [Example(response_id=f"E{6 * n:07d}", group=None, score=2.75, expected=4) for n in range(8)]
    more = (
        "drf_severity",
        "drf_centrality",
        "discrimination_drop",
        "centrality_drift",
        "code_rate",
        "severity",
        "pace",
    )
    raise_alerts(context, *(concern("R0001", name, "Grade 7/8", group="B", examples=examples) for name in more))
    page.set_content(report(context, "", rater_id="R0001")["html"])
    expect(page.get_by_role("row")).to_have_count(6)
    expect(page.get_by_role("main")).not_to_contain_text("2.75")
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
