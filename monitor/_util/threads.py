"""Runs a job in a thread of its own. Python cannot stop a thread, so a job that hangs is left running."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

Result = TypeVar("Result")


class TimedOut(Exception):
    """A job is still running in `thread`, and `outcome` will hold its result."""

    def __init__(self, seconds: float, thread: threading.Thread, outcome: Future[Any]) -> None:
        super().__init__(f"no answer within {seconds:g} seconds")
        self.thread, self.outcome = thread, outcome


def in_thread(job: Callable[[], Result]) -> Future[Result]:
    """Start a job in a thread that, unlike an executor's, does not keep the process from ending."""
    return _start(job)[1]


def call_with_timeout(job: Callable[[], Result], seconds: float) -> Result:
    """Return what the job returns and raise what it raises, or raise `TimedOut`."""
    thread, outcome = _start(job)
    if not wait([outcome], seconds).done:
        raise TimedOut(seconds, thread, outcome)
    return outcome.result()


def settle(outcome: Future[Result], job: Callable[[], Result]) -> None:
    """Run a job in this thread, and put its result or its error in `outcome`."""
    try:
        outcome.set_result(job())
    except (Exception, SystemExit) as error:
        outcome.set_exception(error)


def _start(job: Callable[[], Result]) -> tuple[threading.Thread, Future[Result]]:
    outcome: Future[Result] = Future()
    thread = threading.Thread(target=settle, args=(outcome, job), daemon=True)
    thread.start()
    return thread, outcome
