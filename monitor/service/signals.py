"""Turns signals into requests that the service takes up when it is ready."""

import os
import signal
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Literal, NoReturn

Request = Literal["stop", "reload"]


class Signals:
    """At first SIGTERM and SIGINT end the process at once, which is safe because every write is a transaction."""

    def __init__(self, hangup: Request = "reload") -> None:
        self.requests: SimpleQueue[Request] = SimpleQueue()
        self._in_order = False
        self._meanings: dict[int, Request] = {signal.SIGTERM: "stop", signal.SIGINT: "stop", signal.SIGHUP: hangup}
        # A Python handler runs only when the main thread is free, so a thread listens to the wake-up pipe instead.
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing)
        for number in self._meanings:
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._listen, args=[reading], name="signals", daemon=True).start()

    def stop_in_order(self) -> None:
        """From now on, a stop is a request like any other."""
        self._in_order = True

    def _listen(self, pipe: int) -> None:
        while True:
            request = self._meanings.get(os.read(pipe, 1)[0])
            if request == "stop" and not self._in_order:
                exit_now(0)
            if request:
                self.requests.put(request)


def exit_now(status: int) -> NoReturn:
    """End the process without waiting for its threads: nothing can interrupt a fit, or a plugin that hangs."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
