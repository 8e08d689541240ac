"""Whose responses the monitor has read again."""

import re
from collections import Counter

import numpy as np

from monitor.commands.alerts import alerts
from monitor.commands.holds import retrained
from monitor.commands.rereads import rereads
from monitor.detection.rereads import EARLY_READS
from monitor.ratings.rows import Rows
from monitor.simulation.windows import Fault
from monitor.storage.rereads import all_rereads
from tests.support.monitoring import Monitor, small_window


class Platform:
    """Makes a second read only when it has been asked for."""

    def __init__(self, window):
        self.first, self._second = (window.rows[window.rows.read_type == kind] for kind in ("first", "second"))

    def play(self, monitor, start, end, step=0.05, answers=True):
        """Feed a stretch of the window, given in shares of it, and yield after each step."""
        for share in np.arange(start, end - step / 2, step):
            begin, stop = (round(each * len(self.first) / 4) * 4 for each in (share, share + step))
            waiting = [each["response_id"] for each in rereads(monitor.context, waiting_only=True)["rereads"]]
            made = self._second[np.isin(self._second.response_id, waiting) & answers]
            monitor.feed(Rows.joined([made, self.first[begin:stop]]), batch=10**6)
            yield share + step


def asked_about(monitor):
    return Counter(each.name for each in all_rereads(monitor.store))


def test_a_suspicion_says_how_many_reads_it_has_had(tmp_path):
    platform = Platform(small_window(Fault("severity_drift", 0.6, onset=0.25), per_rater=700, checked=0.0))
    with Monitor(tmp_path, rereads={"share": 0.15}) as monitor:
        said = []
        list(platform.play(monitor, 0, 0.25))
        for _ in platform.play(monitor, 0.25, 0.55, step=0.03, answers=False):
            for alert in alerts(monitor.context)["alerts"]:
                now = alert["current"]
                if (now["level"], alert["state"]) == ("watch", "open") and "To settle it" in now["message"]:
                    count = int(re.search(r"(\d+) second reads? ha", now["message"])[1])
                    said.append((count, asked_about(monitor)[alert["rater_id"]]))
        assert said
        assert all(0 < count <= asked for count, asked in said)
        list(platform.play(monitor, 0.55, 0.65))
        assert monitor.states() == [("R0001", "severity_drift", "open")]


def test_a_probation_gets_the_reads_for_its_verdict(tmp_path):
    platform = Platform(small_window(Fault("severity_drift", 0.5, onset=0.25, end=0.6), per_rater=700, checked=0.0))
    with Monitor(tmp_path, rereads={"share": 0.15}) as monitor:
        list(platform.play(monitor, 0, 0.6, step=0.02))
        assert monitor.states() == [("R0001", "severity_drift", "open")]
        retrained(monitor.context, "R0001", "lead")
        before = len(all_rereads(monitor.store))
        resolved = "R0001", "severity_drift", "resolved"
        next(share for share in platform.play(monitor, 0.6, 1, step=0.03) if resolved in monitor.states())
        directed = [each for each in all_rereads(monitor.store)[before:] if each.name]
    since = platform.first[int(0.6 * len(platform.first)) :]
    new_work = set(since.response_id[since.rater_id == "R0001"])
    assert sum(each.response_id in new_work for each in directed) > 0.6 * len(directed)


def test_last_windows_scorecard_directs_the_first_reads_and_a_restart_does_not_add_to_them(tmp_path):
    (tmp_path / "spring.csv").write_text(
        "key,responses,unresolved,recovered,about_groups\nid:R0003,500,,drf_severity,drf_severity\nid:R0004,500,,,\n"
    )
    platform = Platform(small_window(per_rater=400, checked=0.0))
    for start, end in ((0, 0.1), (0.1, 0.2)):
        with Monitor(tmp_path, rereads={"share": 0.2}, scorecard={"past": "spring.csv"}) as monitor:
            list(platform.play(monitor, start, end, step=0.02))
            theirs = [each for each in all_rereads(monitor.store) if each.name == "R0003" and each.about_fairness]
            assert asked_about(monitor)["R0004"] < EARLY_READS / 2
    own = list(dict.fromkeys(platform.first.response_id[platform.first.rater_id == "R0003"]))
    assert len({each.response_id for each in theirs} & set(own[: EARLY_READS + 5])) == EARLY_READS


def test_part_of_the_share_is_kept_back_until_a_suspicion_is_pressing(tmp_path):
    window = small_window(Fault("severity_drift", 1.0, onset=0.5), per_rater=500, checked=0.0)
    platform, unspent = Platform(window), []
    with Monitor(tmp_path, rereads={"share": 0.1}) as monitor:
        for share in platform.play(monitor, 0, 0.7, step=0.02):
            unspent.append(0.1 * share * len(platform.first) / 4 - len(all_rereads(monitor.store)))
    assert max(unspent[15:25]) >= 5
    assert -1 < min(unspent[25:]) < 2
