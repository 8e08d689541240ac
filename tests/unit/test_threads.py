import threading
import time
from concurrent.futures import CancelledError

import pytest

from monitor._util.threads import TimedOut, call_with_timeout
from monitor._util.workers import Workers


def test_a_job_that_is_late_goes_on_and_its_result_can_still_be_had():
    go = threading.Event()
    with pytest.raises(TimedOut, match=r"no answer within 0\.01 seconds") as late:
        call_with_timeout(lambda: go.wait(60) and threading.current_thread(), 0.01)
    go.set()
    assert late.value.outcome.result(60) is late.value.thread


@pytest.mark.parametrize("error", [TimeoutError, SystemExit])
def test_a_jobs_own_error_is_raised_as_it_is(error):
    def job():
        raise error

    with pytest.raises(error):
        call_with_timeout(job, 60)


def test_draining_waits_for_the_running_job_and_starts_no_other():
    workers, has_begun, done = Workers(None, background=True), threading.Event(), []
    workers.submit(lambda: (has_begun.set(), time.sleep(0.2), done.append("running")))
    assert has_begun.wait(10)
    waiting = workers.submit(lambda: done.append("waiting"))
    workers.drain()
    assert done == ["running"]
    assert isinstance(waiting.exception(10), CancelledError)
