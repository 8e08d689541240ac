import threading

import pytest

from monitor._util.threads import TimedOut, call_with_timeout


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
