"""Turns signals into requests that the main thread takes up when it is ready."""

import os
import signal
import sys
from contextlib import suppress
from queue import SimpleQueue
from typing import Literal, NoReturn

Request = Literal["stop", "reload"]


class Signals:
    """At first SIGTERM and SIGINT end the process at once, which is safe because every write is a transaction."""

    def __init__(self) -> None:
        self.requests: SimpleQueue[Request] = SimpleQueue()
        signal.signal(signal.SIGHUP, lambda *_: self.requests.put("reload"))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: exit_now(0))

    def stop_in_order(self, also_on_hangup: bool = False) -> None:
        """From now on, SIGTERM and SIGINT ask for a stop."""
        for number in (signal.SIGTERM, signal.SIGINT, *([signal.SIGHUP] if also_on_hangup else [])):
            signal.signal(number, lambda *_: self.requests.put("stop"))


def exit_now(status: int) -> NoReturn:
    """End the process without waiting for its threads: nothing can interrupt a fit, or a plugin that hangs."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, RuntimeError):
            stream.flush()
    os._exit(status)
