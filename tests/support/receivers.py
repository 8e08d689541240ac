"""A real HTTP server and a real SMTP server on loopback, which keep what they receive and can be made to fail."""

import base64
import email
import email.policy
import json
import socket
import ssl
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

HOST = "127.0.0.1"
SECRET_PATH = "/services/T0000/B0000/s3cr3tT0ken"


def wait_until(condition, seconds=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def issue_certificate(ca_file, name=HOST):
    """Return a server's TLS context, and write the authority that vouches for it to `ca_file`."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    authority.cert_pem.write_to_path(ca_file)
    return context


@dataclass
class Reply:
    status: int = 200
    body: str = "ok"
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes
    status: int
    at: float

    @property
    def json(self):
        return json.loads(self.body)


class HttpReceiver:
    """Stands in for Slack or a platform. It answers from `script` while that lasts, and then with `reply`.

    `reply` may be a function of the body. Clear `awake` to make it hang.
    """

    def __init__(self, tls=None):
        self.requests, self.script, self.reply = [], deque(), Reply()
        self.awake = threading.Event()
        self.awake.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                length = int(self.headers.get("Content-Length", 0))
                if len(body := self.rfile.read(length)) < length:
                    return
                reply = receiver.script.popleft() if receiver.script else receiver.reply
                reply = reply(body) if callable(reply) else reply
                receiver.requests.append(Request(self.path, self.headers, body, reply.status, time.monotonic()))
                receiver.awake.wait()
                self.send_response(reply.status)
                for name, value in {"Content-Length": len(reply.body.encode()), **reply.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body.encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self._server.handle_error = lambda *_: None  # senders are killed in the middle of a request
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self._server.server_port}{SECRET_PATH}"

    @property
    def accepted(self):
        return [request for request in self.requests if request.status < 300]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()


class SmtpReceiver:
    """Keeps `messages`, each with its `envelope` recipients. `stop` and `start` make an outage.

    `refusals` maps a recipient to a reply such as "550 No such user", and `reply` is the answer to the message.
    """

    def __init__(self, folder, security="starttls", login=None, certified_name=HOST, **options):
        self.options = {"enable_SMTPUTF8": False} | options
        self.messages, self.refusals, self.reply = [], {}, "250 OK"
        self.port, self.security, self.login = free_port(), security, login
        self.ca_file = folder / f"smtp-{self.port}.pem"
        self._tls = issue_certificate(self.ca_file, certified_name)
        self._controller = None

    @property
    def settings(self):
        """The channel's table in the settings."""
        return {
            "kind": "email",
            "host": HOST,
            "port": self.port,
            "security": self.security,
            "sender": "monitor@example.org",
            "recipients": ["director@example.org"],
            "ca_file": str(self.ca_file),
        }

    def start(self):
        options = {
            "starttls": {"tls_context": self._tls, "require_starttls": True},
            "tls": {"ssl_context": self._tls},
            "none": {},
        }[self.security]
        options |= self.options
        if self.login:
            options |= {"authenticator": self._authenticate, "auth_required": True}
        self._controller = Controller(self, HOST, self.port, ready_timeout=60, server_hostname="mail.test", **options)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login.decode(), given.password.decode()) == self.login, handled=False)

    async def auth_XOAUTH2(self, server, arguments):
        """`login` is the user and the token. Like Gmail, refuse any other with a challenge first."""
        accepted = base64.b64decode(arguments[1]).decode() == "user={}\1auth=Bearer {}\1\1".format(*self.login)
        if not accepted:
            await server.challenge_auth('{"status":"401"}')
        return AuthResult(success=accepted, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.reply.startswith("2"):
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            message.envelope = envelope.rcpt_tos
            self.messages.append(message)
        return self.reply
