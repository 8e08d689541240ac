"""The service's end of `monitor.commands.control`: it runs other processes' operations on its store."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer
from typing import Any

import structlog

from monitor._util.logs import describe_error
from monitor.commands import find_operation
from monitor.commands.control import decode, encode, socket_address
from monitor.context import Context
from monitor.errors import MonitorError, StoreError
from monitor.storage.locks import run_folder

log = structlog.get_logger()


@contextmanager
def answering_commands(get_context: Callable[[], Context], afterwards: Callable[[], None]) -> Iterator[None]:
    """Answer commands, each in its own thread. On leaving, wait for those that have been taken on."""

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):  # the command was interrupted
                self.wfile.write(b"\n")
                if (request := self.rfile.readline()).endswith(b"\n"):
                    reply = _answer(get_context(), decode(request))
                    afterwards()
                    self.wfile.write(reply)

    class Server(ThreadingUnixStreamServer):
        request_queue_size = 128

    store = get_context().settings.store.path
    socket_file = run_folder(store) / "socket"
    socket_file.unlink(missing_ok=True)
    try:
        with socket_address(store) as address:
            server = Server(address, Handler)
    except OSError as error:
        raise StoreError(f"The socket {socket_file} cannot be made: {error}. Keep the store on a local disk.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], name="commands", daemon=True).start()
        try:
            yield
        finally:
            socket_file.unlink(missing_ok=True)
            server.shutdown()


def _answer(context: Context, request: dict[str, Any]) -> bytes:
    try:
        return encode({"result": find_operation(request["operation"])(context, **request["arguments"])})
    except MonitorError as error:
        return encode({"error": type(error).__name__, "message": describe_error(error)})
    except Exception as error:
        log.exception("a command failed", operation=request["operation"])
        message = f"The service could not do this ({describe_error(error)}). Its log has the details."
        return encode({"error": MonitorError.__name__, "message": message})
