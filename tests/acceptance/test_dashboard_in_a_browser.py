"""The dashboard in real Chromium, served on loopback."""

import os
import re
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from monitor.storage.alerts import audit_trail, current_holds, find_alerts
from monitor.web import create_app
from monitor.web.report_command import report
from tests.support.results import concern, empty_context, fill, raise_alerts

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def context(tmp_path):
    context = fill(empty_context(tmp_path, retraining={"detectors": ["severity_drift"]}), pool="Grade 7/8")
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
        page.get_by_role("link", name="Download the rescore list").click()
    assert '"\'=E1"' in Path(download.value.path()).read_text(encoding="utf-8-sig")

    take_step(page, "Acknowledge", note="<b>Calling now</b>", name="Team lead; 3é")
    expect(page.get_by_role("article")).to_contain_text("<b>Calling now</b>")
    take_step(page, "Silence")
    take_step(page, "Mark as retrained")
    expect(page.get_by_role("heading", level=1)).to_contain_text(re.compile(r"On hold\s+On probation"))
    take_step(page, "Dismiss", reason="A bad batch")
    expect(page.get_by_role("article")).to_have_count(0)

    assert find_alerts(context.store)[0].state == "dismissed"
    assert not current_holds(context.store)
    steps = {event.action for event in audit_trail(context.store) if event.who == "Team lead; 3é"}
    assert steps >= {"acknowledged", "silenced", "retrained", "dismissed"}, "the name is typed once"


def test_the_keyboard_is_enough(page, context):
    page.goto(f"/alerts/{find_alerts(context.store)[0].id}")
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab", "Enter"):  # skip to the content, pass two links, open the form
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="Acknowledge")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.type("lead\n")
    expect(page.get_by_role("article")).to_contain_text("Acknowledged")


def test_every_page_fits_a_phone_and_loads_only_its_own_files(page, server, context):
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    alert, rater = find_alerts(context.store)[0].id, "id=R0001&pool=Grade+7/8"
    for path in ("/", "/alerts", f"/alerts/{alert}", f"/rater?{rater}", "/pools", f"/feedback?{rater}"):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt)"), path
    assert complaints == []
    assert all(url.startswith((f"http://127.0.0.1:{server.port}/", "data:")) for url in requests)


def test_the_first_page_keeps_up_and_says_when_it_cannot(page, server, context):
    page.clock.install()
    page.goto("/")
    raise_alerts(context, concern("R0005", "drf_severity", "Grade 7/8"))
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("article")).to_have_count(2)
    expect(page.get_by_role("alert")).to_be_hidden()

    page.route("**/*", lambda route: route.abort())
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_be_visible()


def test_a_full_feedback_sheet_prints_on_one_page(page, context):
    more = ("drf_severity", "drf_centrality", "discrimination_drop")
    raise_alerts(context, *(concern("R0001", name, "Grade 7/8", message="Some long words. " * 18) for name in more))
    page.set_content(report(context, "", rater_id="R0001")["html"])
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
