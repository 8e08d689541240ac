"""The example package, the manual's examples, and the helpers for plugins' authors."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from monitor import analysis
from monitor.api import Alert, Detector
from monitor.delivery.sender import send_test_message
from monitor.intake.polling import Poller
from monitor.loading.plugins import HOOKS, Plugins
from monitor.testing import Design, Fault, simulate, try_detector
from tests.support.receivers import HttpReceiver
from tests.support.results import empty_context

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "plugins" / "example"
MANUAL = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
HOOK = "from monitor.api import hookimpl\n@hookimpl\ndef register_detectors(register):\n"


def manuals_example(folder, heading):
    """Save the first example under a heading as a plugin, and return the settings that load it."""
    (folder / "extra").mkdir()
    (folder / "extra" / "example.py").write_text(re.search(rf"\n## {heading}.*?```python\n(.*?)```", MANUAL, re.S)[1])
    return {"plugins": {"folder": "extra"}}


def test_the_example_installs_is_found_and_passes_its_own_tests(cli, tmp_path):
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", tmp_path, EXAMPLE], check=True)
    installed = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *map(os.path.abspath, sys.path)])}

    listed = json.loads(cli("plugins", "--format", "json", env=installed).stdout)["plugins"]
    [halo] = (plugin for plugin in listed if plugin["name"] == "halo")
    assert (halo["kind"], halo["origin"], halo["version"]) == ("detector", "rater-monitor-halo", "0.1.0")
    assert {"name": "tolerance", "required": False, "default": 0.25} in halo["settings"]
    assert {plugin["kind"] for plugin in listed} == {"model", "detector", "channel", "source"}
    assert not any(plugin["error"] for plugin in listed)

    subprocess.run([sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLE], check=True, env=installed)


def test_the_manual_shows_the_example_as_it_is_and_names_every_hook():
    source = (EXAMPLE / "rater_monitor_halo.py").read_text()
    assert source in MANUAL
    assert len(source.splitlines()) < 30
    assert all(f"`{hook}`" in MANUAL for hook in HOOKS)


def test_the_manuals_channel_delivers(tmp_path):
    with HttpReceiver() as chat:
        channels = {"team": {"kind": "chat", "url": chat.url}}
        context = empty_context(tmp_path, channels=channels, **manuals_example(tmp_path, "Channels"))
        assert send_test_message(context.settings, context.plugins, "team") is None
        assert len(chat.accepted) == 1


def test_the_manuals_source_takes_each_row_once(tmp_path):
    source = {"kind": "sqlite", "path": "platform.db"}
    context = empty_context(tmp_path, source=source, **manuals_example(tmp_path, "Sources"))
    with closing(sqlite3.connect(tmp_path / "platform.db", isolation_level=None)) as platform:
        platform.execute("CREATE TABLE ratings (response_id, rater_id, score)")
        for added in ([("e1", "007", 3), ("e1", "7", 4)], [], [("e2", "007", 2)]):
            platform.executemany("INSERT INTO ratings VALUES (?, ?, ?)", added)
            polled = Poller(context).poll(datetime.now(UTC))
            assert (polled.taken, polled.problem) == (len(added), None)


def test_the_manuals_model_is_fitted(tmp_path):
    manuals_example(tmp_path, "Models")
    (tmp_path / "monitor.toml").write_text('[plugins]\nfolder = "extra"')
    scores = {"often": [3, 3, 2, 1], "seldom": [3, 2, 2, 2, 2, 1, 1, 1, 1, 1]}
    lines = [f"{n},{rater},{cycle[n % len(cycle)]}" for rater, cycle in scores.items() for n in range(200)]
    (tmp_path / "ratings.csv").write_text("\n".join(["response_id,rater_id,score", *lines]))
    fit = analysis.fit(
        analysis.load(tmp_path / "ratings.csv", config=tmp_path / "monitor.toml"), "top-score", logit_sd=3
    )
    shares = {estimate.rater_id: estimate.mean for estimate in fit.estimates}
    assert shares == pytest.approx({"often": 0.5, "seldom": 0.1}, abs=0.01)


def test_plugins_lists_a_broken_one_even_when_the_settings_name_it(cli_json, tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra" / "broken.py").write_text("print('loading')\nundefined")
    (tmp_path / "extra" / "sound.py").write_text(f"{HOOK}    register('sound', print)")
    (tmp_path / "monitor.toml").write_text('[plugins]\nfolder = "extra"\n[detectors.broken]\nlimit = 3')
    listed = {
        plugin["name"]: plugin for plugin in cli_json("plugins", "--config", tmp_path / "monitor.toml")["plugins"]
    }
    assert listed["broken"]["error"] == "NameError: name 'undefined' is not defined (line 2)"
    assert (listed["sound"]["origin"], listed["sound"]["error"]) == (str(tmp_path / "extra" / "sound.py"), None)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("def register_detectors(register): pass", "@hookimpl"),
        (HOOK.replace("detectors", "detector") + "    pass", "register_detector is not one of the hooks"),
        (f"{HOOK}    register('drf_severity', print)", "already taken by rater-monitor"),
        (f"{HOOK}    register('mine', print, dict)", "pydantic model"),
        (f"{HOOK}    register(print, 'mine')", "a name first"),
    ],
)
def test_a_mistake_in_a_plugin_is_named_and_harms_no_other(tmp_path, source, reason):
    (tmp_path / "faulty.py").write_text(source)
    (tmp_path / "_helpers.py").write_text("not a plugin")
    plugins = Plugins(tmp_path)
    assert plugins.of("detector")["drf_severity"].origin.name == "rater-monitor"
    [failure] = plugins.failures
    assert reason in failure.error


def test_a_trial_counts_false_alarms_and_does_not_hide_a_crash():
    def accuses_two(evidence, settings):
        return Alert("Guilty.", level="act") if evidence.rater_id in ("R0001", "R0003") else None

    def crashes(evidence, settings):
        return evidence.reads.scores.fill(0)

    faults = (Fault("halo", onset=0),) * 2
    window = simulate(Design(raters=8, per_rater=40, faults=faults))
    result = try_detector(accuses_two, window)
    assert (result.sound_raters, result.false_alarms, result.caught, len(result.delays)) == (6, 1, 1, 2)
    with pytest.raises(AssertionError, match=r"crashes raised ValueError: .*read-only"):
        try_detector(Detector(crashes), window)
