import threading
from datetime import datetime, timedelta

import pytest

from monitor.records.vitals import Vitals
from monitor.service.jobs import Jobs
from tests.support.receivers import wait_until

HOUR = 3600


@pytest.fixture
def start():
    started = []

    def start(seconds, **work):
        vitals = Vitals()
        started.append(jobs := Jobs(vitals, work))
        for name in work:
            jobs.repeat(name, seconds)
        jobs.start()
        return jobs, vitals.jobs

    yield start
    for jobs in started:
        jobs.stop()


def test_a_busy_job_holds_up_no_other_and_never_runs_twice_at_once(start):
    done, entries = threading.Event(), []
    _, vitals = start(0.01, slow=lambda: (entries.append(1), done.wait(60)), quick=lambda: None)
    wait_until(lambda: entries and vitals["quick"].runs > 5)
    assert entries == [1]
    done.set()


def test_a_job_woken_while_it_runs_goes_round_again(start):
    done = threading.Event()
    jobs, vitals = start(HOUR, cycle=lambda: done.wait(60))
    wait_until(lambda: vitals["cycle"].busy_since)
    jobs.wake("cycle")
    done.set()
    wait_until(lambda: vitals["cycle"].runs >= 2)


def test_a_job_that_fails_is_tried_again(start):
    errors = [SystemExit("a plugin gave up")]

    def work():
        if errors:
            raise errors.pop()

    _, vitals = start(0.01, poll=work)
    wait_until(lambda: vitals["poll"].runs >= 2)
    assert (vitals["poll"].failures, vitals["poll"].error) == (1, None)


def test_jobs_go_on_when_the_clock_is_put_back(start, monkeypatch):
    class AnHourEarlier(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(hours=1)

    _, vitals = start(0.05, poll=lambda: None)
    wait_until(lambda: vitals["poll"].runs)
    for module in ("apscheduler.schedulers.base", "monitor.service.jobs"):
        monkeypatch.setattr(f"{module}.datetime", AnHourEarlier)
    runs = vitals["poll"].runs
    wait_until(lambda: vitals["poll"].runs > runs + 5)
