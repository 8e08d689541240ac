"""A third party's detector, from ratings through the cycle to a message, the dashboard and a feedback sheet."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from monitor.loading.plugins import Plugins
from monitor.storage import outbox
from monitor.testing import Fault
from monitor.web.report_command import report
from tests.support.alerting import CONSOLE, write_plugin
from tests.support.monitoring import Monitor, small_window
from tests.support.pages import alert_id, client_of, words
from tests.support.results import concern, empty_context, fill, raise_alerts

ROOT = Path(__file__).parents[2]
HALO = (ROOT / "plugins/example/rater_monitor_halo.py").read_text()
[DECLARED] = re.findall(r"```python\n(wording = .*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
OTHERS = """
    from monitor.api import Detector, Wording, hookimpl

    @hookimpl
    def register_detectors(register):
        register("bare_function", print)
        register("slow", Detector(print, wording=Wording("Is slow {x}", unit="times as long", size_is="log_ratio")))
        register("vague", Detector(print, wording=Wording(("Vague", "Sharp"), measure="discrimination")))
        register("unfair", Detector(print, wording=Wording("Unfair to {group}", measure="centrality")))
"""


def test_the_manuals_wording_is_used_until_the_detector_is_removed(tmp_path):
    declared = "".join(
        f"    {line}\n" for line in ["from monitor.api import Detector, Wording", *DECLARED.splitlines()]
    )
    write_plugin(tmp_path, "halo", HALO.replace('    register("halo", halo, HaloSettings)\n', declared))
    window = small_window(Fault("halo", 0.9, onset=0))
    rater_id = window.faults[0].rater_id
    with Monitor(tmp_path, plugins={"folder": "plugins"}, channels={"leads": CONSOLE}) as monitor:
        monitor.feed(window.rows, batch=len(window.rows))
        messages = [each.message for each in outbox.deliveries(monitor.store, ("waiting",))]
        [notice] = (notice for each in messages for notice in each.notices if notice.facts.get("detector") == "halo")
        assert f"{rater_id} gives nearly the same score in every domain" in notice.text
        assert "Responses to go through" in notice.text

        client, path = client_of(monitor.context), f"/alerts/{alert_id(monitor.context, rater_id, 'halo')}"
        assert re.search(r"Scores every domain alike .* Size [\d.]+ points \(", words(client.get(path).text))
        assert "Alert about: domains scored alike" in words(client.get("/scorecard").text)
        sheet = words(client.get(f"/feedback?id={rater_id}").text)
        assert re.search(r"Your domain scores are about [\d.]+ points? closer together", sheet)

        without = replace(monitor.context, plugins=Plugins())
        assert re.search(r"Halo .* Size [\d.]+ \(", words(client_of(without).get(path).text))
        assert "has a point about your scoring" in report(without, "", rater_id)["html"]


@pytest.fixture
def context(tmp_path):
    write_plugin(tmp_path, "others", OTHERS)
    return fill(empty_context(tmp_path, plugins={"folder": "plugins"}))


def test_sizes_are_in_the_declared_unit_and_keep_their_sign_without_a_headline(context):
    raise_alerts(
        context,
        concern("R0001", "bare_function", size=-0.5, group="B"),
        concern("R0002", "slow", size=0.7),
        concern("R0003", "vague", size=-0.5),
    )
    page = words(client_of(context).get("/alerts").text)
    assert re.search(r"Bare function: group B [^(]* −0.50 points \(−0.60 to −0.40\)", page)
    assert re.search(r"Is slow \{x\} [^(]* 2.0 times as long \(1.8 to 2.2\)", page)
    assert re.search(r"Sharp [^(]* 0.50 points \(0.40 to 0.60\)", page)


def test_a_pools_plots_mark_the_raters_with_an_alert_about_their_measure(context):
    raise_alerts(context, concern("R0001", "slow"), concern("R0002", "vague"), concern("R0003", "unfair", group="B"))
    page = words(client_of(context).get("/pool").text)
    assert re.findall(r"With an alert about this: (R\d+)(?!,)", page) == ["R0003", "R0002"]


def test_the_core_names_no_built_in_detector():
    """Parameters of the models, and the faults that the simulator plants, share some of their names."""
    names = set(Plugins().of("detector")) - {"severity", "centrality", "drf_severity", "drf_centrality"}
    exempt = re.compile("simulation|demo|migrations|settings/scorecard")
    files = [file for file in (ROOT / "monitor").rglob("*") if file.suffix in (".py", ".html")]
    files = [file for file in files if not exempt.search(str(file.relative_to(ROOT)))]
    assert [(file.name, name) for file in files for name in names if f'"{name}"' in file.read_text()] == []
