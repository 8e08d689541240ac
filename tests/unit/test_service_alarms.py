import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from monitor.commands.health import health
from monitor.context import Context
from monitor.delivery.alarms import active_alarms
from monitor.intake.polling import PollResult
from monitor.loading.settings import check_settings
from monitor.records.vitals import ESSENTIAL_JOBS, JobVitals, Vitals
from monitor.service.alarms import Alarms, send_heartbeat
from monitor.service.feed import FeedReader
from monitor.storage.store import Store
from tests.support.alerting import DETECTORS, write_plugin
from tests.support.receivers import HttpReceiver

START = datetime(2026, 3, 2, 8, tzinfo=UTC)
ROWS, NOTHING, LOCKED = PollResult(taken=4), PollResult(), PollResult(problem="It is locked.", locked=True)


@pytest.fixture
def receiver():
    with HttpReceiver() as receiver:
        yield receiver


@pytest.fixture
def make_context(tmp_path, receiver):
    def make(plugins=None, **health):
        table = {
            "plugins": {"folder": plugins},
            "source": {"kind": "duckdb", "path": "platform.duckdb"},
            "channels": {"leads": {"kind": "slack", "webhook_url": receiver.url}},
            "health": {"min_free_megabytes": 0} | health,
        }
        vitals = Vitals({name: JobVitals(runs=1) for name in (*ESSENTIAL_JOBS, "dashboard")})
        return Context(*check_settings(table, tmp_path), Store(None), vitals)

    return make


def active_after(context, result, **elapsed):
    """Poll and review as a new process would, since `run --once` must reach the same alarms."""
    now = START + timedelta(**elapsed)
    FeedReader(context).record(result, now)
    Alarms(context.vitals).review(context, now)
    return [alarm.key for alarm in active_alarms(context.store)]


def test_a_feed_that_goes_quiet_is_stale_until_rows_come(make_context):
    context = make_context()
    assert active_after(context, ROWS, minutes=0) == []
    assert active_after(context, NOTHING, minutes=59) == []
    assert active_after(context, NOTHING, minutes=61) == ["feed:stale"]
    assert active_after(context, LOCKED, minutes=62) == ["feed:stale"]
    assert active_after(context, ROWS, minutes=63) == []


def test_the_stale_alarm_can_be_turned_off_and_needs_a_source(make_context):
    usual = make_context()
    without_source = replace(usual, settings=usual.settings.model_copy(update={"source": None}))
    for context in (make_context(stale_minutes=0), without_source):
        active_after(context, NOTHING, minutes=0)
        assert active_after(context, NOTHING, days=9) == []


def test_a_lock_raises_the_alarm_only_when_it_lasts(make_context):
    context = make_context()
    for seconds, result in ((0, LOCKED), (100, LOCKED), (110, NOTHING), (130, LOCKED), (240, LOCKED)):
        assert active_after(context, result, seconds=seconds) == []
    assert active_after(context, LOCKED, seconds=251) == ["feed:unreadable"]
    assert health(context)["feed"]["state"] == "locked"
    assert active_after(context, ROWS, seconds=260) == []


def test_a_clock_that_is_put_back_does_not_delay_the_feeds_alarms(make_context):
    context = make_context()
    active_after(context, ROWS, hours=9)
    active_after(context, LOCKED, hours=9)
    assert active_after(context, LOCKED, minutes=0) == []
    assert active_after(context, LOCKED, minutes=3) == ["feed:unreadable"]
    assert active_after(context, NOTHING, minutes=61) == ["feed:stale"]


def test_a_missing_source_is_never_called_fresh(make_context):
    context = make_context()
    FeedReader(context).record(PollResult(problem="There is no such file."), datetime.now(UTC))
    assert health(context)["feed"]["state"] == "unreachable"


def test_no_heartbeat_is_sent_while_the_feed_is_unreadable(make_context, receiver):
    context = make_context(heartbeat_url=receiver.url)
    for result, beats in ((LOCKED, 0), (ROWS, 1)):
        active_after(context, result)
        send_heartbeat(context, context.vitals)
        assert len(receiver.requests) == beats


@pytest.mark.parametrize("fault", ["import no_such_module", "@hookimpl\ndef register_detectors(register): 1 / 0"])
def test_a_plugin_that_does_not_load_raises_the_alarm_until_it_is_mended(make_context, tmp_path, fault):
    write_plugin(tmp_path, "ours", f"from monitor.api import hookimpl\n{fault}")
    context = make_context(plugins="plugins")
    assert active_after(context, ROWS) == ["plugins"]
    assert "ours.py" in active_alarms(context.store)[0].message
    write_plugin(tmp_path, "ours", DETECTORS)
    assert active_after(replace(make_context(plugins="plugins"), store=context.store), ROWS) == []


def test_a_disk_that_is_nearly_full_raises_the_alarm(make_context):
    assert active_after(make_context(min_free_megabytes=1e12), ROWS) == ["disk"]


@pytest.mark.parametrize("fault", [{"error": "KeyError: 7"}, {"busy_since": time.monotonic() - 1e4}, {"due_by": -1e9}])
def test_a_failing_or_stuck_job_raises_the_alarm_and_stops_the_heartbeat(make_context, receiver, fault):
    context = make_context(heartbeat_url=receiver.url)
    context.vitals.jobs["cycle"] = JobVitals(runs=1, **fault)
    assert active_after(context, ROWS) == ["job:cycle"]
    send_heartbeat(context, context.vitals)
    assert not receiver.requests

    context.vitals.jobs["cycle"] = JobVitals(runs=2)
    assert active_after(context, ROWS, seconds=5) == []
    send_heartbeat(context, context.vitals)
    assert len(receiver.requests) == 1


def test_a_store_that_cannot_be_written_is_announced_once_without_the_store(make_context, receiver):
    context = make_context()
    alarms = Alarms(context.vitals)
    context.vitals.jobs["poll"] = JobVitals(runs=1, error="No space left on device", store_at_fault=True)
    for seconds in range(3):
        alarms.review(context, START + timedelta(seconds=seconds))
    assert "No space left" in health(context)["troubles"][0]["message"]
    context.vitals.jobs["poll"] = JobVitals(runs=2)
    alarms.review(context, START + timedelta(seconds=5))
    began, ended = (request.body for request in receiver.requests)
    assert b"No space left" in began
    assert b"can be written again" in ended
