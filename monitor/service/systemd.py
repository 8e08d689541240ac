"""Tells systemd that the service is ready and still working, as sd_notify(3) describes. Elsewhere it does nothing."""

import os
import socket
from typing import Literal

PINGS_PER_TIMEOUT = 4


def notify(state: Literal["READY=1", "WATCHDOG=1"]) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(state.encode(), f"\0{address[1:]}" if address.startswith("@") else address)


def watchdog_interval() -> float | None:
    """Return the seconds between the pings that the unit's `WatchdogSec` calls for, if it has one."""
    return int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 / PINGS_PER_TIMEOUT or None
