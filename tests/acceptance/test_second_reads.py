"""The service asks a platform for second reads over HTTP, and the platform answers some, late, or not at all."""

import csv
import io
from collections import Counter
from datetime import UTC, datetime

import numpy as np

from monitor.delivery.rereads import queue_rereads
from monitor.delivery.routing import digest_channels
from monitor.records.rereads import Reread
from monitor.simulation.tables import as_table
from monitor.simulation.windows import Fault
from rater_monitor_plugins.channels.slack import Slack
from tests.support.alerting import CONSOLE, Office
from tests.support.monitoring import small_window
from tests.support.receivers import HttpReceiver, Reply
from tests.support.service import Site

SHARE, DOMAINS = 0.2, 2


def test_requests_are_blind_sent_once_across_a_restart_and_matched_or_given_up(tmp_path):
    fault = Fault("severity_drift", 0.5, onset=0.3)
    rows = small_window(fault, raters=6, per_rater=200, checked=0.0, domains=DOMAINS).rows
    first, second = rows[rows.read_type == "first"], rows[rows.read_type == "second"]
    first_reader, half = dict(zip(first.response_id, first.rater_id, strict=True)), len(first) // 4 * DOMAINS

    with HttpReceiver() as platform:
        rereads = {"share": SHARE, "channel": "platform"}
        site = Site(tmp_path, channels={"platform": {"kind": "webhook", "url": platform.url}}, rereads=rereads)

        def bodies():
            return [each.json for each in platform.accepted if each.json["event"] == "reread"]

        def sent():
            return [item["response_id"] for body in bodies() for item in body["items"]]

        def states():
            return {each["response_id"]: each["state"] for each in site.ask("rereads")["rereads"]}

        def answer(response_ids):
            site.feed(as_table(second[np.isin(second.response_id, response_ids)], every_column=True))

        # The platform is down when the first requests are made, and the service stops before it is back.
        platform.reply = Reply(503)
        site.feed(as_table(first[:half], every_column=True))
        with site.running():
            site.wait_until(lambda: platform.requests)
        early = list(states())
        assert early
        assert not sent()

        platform.reply = Reply()
        prompt, late = early[:10], early[10:15]
        answer(prompt)
        site.feed(as_table(first[half:], every_column=True))
        with site.running():
            site.settle(len(first) + len(prompt) * DOMAINS)
            before = states()
            site.reload("reloaded", rereads=rereads | {"lapse_hours": 1e-4})
            site.wait_until(lambda: not site.ask("rereads", "--waiting")["rereads"])
            answer(late)
            site.settle(len(first) + len(prompt + late) * DOMAINS)

    assert {name for name, state in before.items() if state != "waiting"} == set(prompt)
    listed = list(csv.DictReader(io.StringIO(site.command("rereads", "--format", "csv").stdout)))
    assert {each["response_id"] for each in listed if each["state"] == "answered"} == set(prompt + late)
    assert all(each["state"] == "lapsed" for each in listed if each["response_id"] in set(before) - {*prompt, *late})
    assert Counter(sent()) == Counter(each["response_id"] for each in listed)
    assert len(early) < len(sent()) == len(set(sent())) <= SHARE * len(first_reader)
    assert f"{len(prompt + late)} answered" in site.command("rereads").stdout

    assert list(listed[0]) == ["response_id", "pool", "not_by", "requested_at", "state"]
    for body in bodies():
        assert set(body) == {"event", "id", "created_at", "title", "items"}
        assert "R00" not in body["title"]
        for item in body["items"]:
            assert item == {
                "response_id": item["response_id"],
                "pool": None,
                "not_by": [first_reader[item["response_id"]]],
            }


def test_a_long_list_reaches_slack_whole(tmp_path):
    now = datetime.now(UTC)
    requests = [Reread(pool="story", response_id=f"E{n:07d}", not_by=("R0001",), requested_at=now) for n in range(300)]
    with HttpReceiver() as slack:
        channels = {"desk": {"kind": "slack", "webhook_url": slack.url}, "leads": CONSOLE}
        office = Office(tmp_path, channels=channels, rereads={"share": 0.1, "channel": "desk"})
        queue_rereads(office.context, requests, now)
        channel = Slack(office.context.settings.channels["desk"].settings)
        for delivery in office.post():
            channel.send(delivery.message)
    shown = "".join(each.json["text"] for each in slack.accepted)
    assert all(f"{each.response_id} in story (not by R0001)" in shown for each in requests)
    assert digest_channels(office.context.settings) == ["leads"]
