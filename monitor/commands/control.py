"""Runs an operation on the store, whether or not the service has it open.

DuckDB lets one process at a time open the store. A running service answers on a Unix socket in a folder that only
its user can enter: it greets with an empty line, reads one line of JSON, and replies with another.
"""

import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import structlog
from pydantic_core import from_json, to_json

from monitor import errors
from monitor.commands import Operation, operation_name
from monitor.context import Context
from monitor.loading.plugins import Plugins
from monitor.settings import Settings
from monitor.storage.locks import run_folder, try_lock
from monitor.storage.store import Store

PATIENCE_SECONDS = 300
"""How long to wait for another command to finish with the store."""
GREETING_SECONDS = 5
LONGEST_SOCKET_PATH = 100

log = structlog.get_logger()


def call(settings: Settings, plugins: Plugins, operation: Operation, /, **arguments: Any) -> dict[str, Any]:
    """Return the operation's result. It and the arguments pass through JSON even when no service is running."""
    path = settings.store.path
    request = encode({"operation": operation_name(operation), "arguments": arguments})
    for _ in attempts(path):
        with store_if_free(path) as store:
            if store:
                return decode(encode(operation(Context(settings, plugins, store), **decode(request)["arguments"])))
        if reply := _ask_service(path, request):
            if "error" in reply:
                raise getattr(errors, reply["error"], errors.MonitorError)(reply["message"])
            return dict(reply["result"])
    raise errors.StoreBusyError(
        f"Another rater-monitor process has had the store {path} for {PATIENCE_SECONDS} seconds, and does not answer."
    )


@contextmanager
def store_if_free(path: Path) -> Iterator[Store | None]:
    """Yield the open store, or None if another rater-monitor process has it."""
    with try_lock(path, "store") as held, ExitStack() as stack:
        yield stack.enter_context(_open(path)) if held else None


def attempts(store: Path, patience: float | None = None) -> Iterator[None]:
    """Yield at short intervals until patience runs out, and say once that we are waiting."""
    start, said = time.monotonic(), False
    while (waited := time.monotonic() - start) < (patience or PATIENCE_SECONDS):
        yield
        if waited > 3 and not said:
            log.warning("waiting for another rater-monitor process to finish with the store", store=str(store))
            said = True
        time.sleep(0.03)


def encode(message: object) -> bytes:
    return to_json(message) + b"\n"


def decode(line: bytes) -> dict[str, Any]:
    return dict(from_json(line))


@contextmanager
def socket_address(store: Path) -> Iterator[str]:
    """Yield a name for the service's socket. Such names are limited in length, so a deep folder is linked to."""
    address = run_folder(store) / "socket"
    if len(bytes(address)) <= LONGEST_SOCKET_PATH:
        yield str(address)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as shallow:
        link = Path(shallow, "run")
        link.symlink_to(address.parent)
        yield str(link / address.name)


def _open(path: Path) -> Store:
    """DuckDB's own lock outlasts ours for a moment when a process dies, and another program may be taking a look."""
    for _ in attempts(path, patience=2):
        with suppress(errors.StoreBusyError):
            return Store(path)
    return Store(path)


def _ask_service(store: Path, request: bytes) -> dict[str, Any] | None:
    """Return the service's reply, or None if no service took the request."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        try:
            connection.settimeout(GREETING_SECONDS)
            with socket_address(store) as address:
                connection.connect(address)
            if not replies.readline():
                return None
        except OSError:
            return None
        try:
            connection.settimeout(None)
            connection.sendall(request)
            return decode(replies.readline())
        except (OSError, ValueError):
            raise errors.StoreError(
                "The service stopped before it answered. What you asked for was done in full or not at all: "
                "check, and repeat the command if need be."
            ) from None
