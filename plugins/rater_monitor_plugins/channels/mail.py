"""Sends plain-text email through an SMTP server."""

import re
from base64 import b64encode
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from monitor.api import DeliveryError, Message, Section, is_loopback, one_line, tls_context
from rater_monitor_plugins.channels.oauth import AccessTokens, OAuthSettings
from rater_monitor_plugins.channels.transport import REPLY_SECONDS, CaFile

if TYPE_CHECKING:
    from email.message import EmailMessage
    from smtplib import SMTP

PORTS = {"starttls": 587, "tls": 465, "none": 25}
MAILBOX = r"[^\s@<>,;]+@[^\s@<>,;]+"
NEEDS_SMTPUTF8 = 553, b"The server takes no address with letters outside ASCII before the @"
Refusals = dict[str, tuple[int, bytes]]


def _checked_address(address: str) -> str:
    """Return an address with its domain in the ASCII form that every server takes."""
    if not re.fullmatch(rf'{MAILBOX}|("[^"]*" *|[^"<>,;]*)<{MAILBOX}>', address.strip()) or not address.isprintable():
        raise ValueError("should be one address, such as leads@example.org or Team leads <leads@example.org>")
    name, _, rest = address.strip().rpartition("@")
    domain = rest.removesuffix(">")
    if not domain.isascii():
        import idna  # Python's own codec follows an older standard, and would turn ß into ss

        rest = rest.replace(domain, idna.encode(domain, uts46=True).decode())
    return f"{name}@{rest}"


def _mailbox(address: str) -> str:
    return address.rpartition("<")[2].removesuffix(">")


Address = Annotated[str, AfterValidator(_checked_address)]
Addresses = Annotated[list[Address], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class EmailSettings(Section):
    host: str = Field(min_length=1)
    port: int | None = Field(default=None, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] = "starttls"
    sender: Address
    recipients: Addresses = Field(min_length=1)
    username: str | None = None
    password: SecretStr | None = None
    oauth: OAuthSettings | None = None
    ca_file: CaFile | None = None

    @model_validator(mode="after")
    def _can_sign_in_safely(self) -> Self:
        if self.oauth and self.password:
            raise ValueError("give either password or oauth, not both")
        if not self.oauth and (self.username is None) != (self.password is None):
            raise ValueError("give both username and password, or neither")
        if (self.password or self.oauth) and self.security == "none" and not is_loopback(self.host):
            raise ValueError('security = "none" would sign in unencrypted; use "starttls" or "tls"')
        return self


class Email:
    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._tokens = settings.oauth and AccessTokens(settings.oauth, settings.ca_file)

    def send(self, message: Message) -> None:
        import smtplib

        # A message with a name outside ASCII before an @ needs SMTPUTF8 all the way, so those recipients get their own.
        everyone = self._settings.recipients
        groups = [[each for each in everyone if _mailbox(each).isascii() == plain] for plain in (True, False)]
        reached: list[str] = []
        refused: Refusals = {}
        for group in groups:
            if not (waiting := [each for each in map(_mailbox, group) if each not in message.reached]):
                continue
            try:
                refused |= self._transmit(self._compose(message, group), waiting)
            except smtplib.SMTPRecipientsRefused as error:
                refused |= dict.fromkeys(waiting, (421, b"Not tried")) | error.recipients
            except smtplib.SMTPResponseException as error:
                reason, permanent = _reply(error.smtp_code, error.smtp_error), error.smtp_code >= 500
                raise DeliveryError(reason, permanent=permanent, reached=tuple(reached)) from None
            except OSError as error:
                raise DeliveryError(f"{type(error).__name__}: {error}", reached=tuple(reached)) from None
            reached += [each for each in waiting if each not in refused]
        if refused:
            raise _refusal(refused, tuple(reached))

    def _compose(self, message: Message, recipients: list[str]) -> "EmailMessage":
        from email.message import EmailMessage
        from email.policy import SMTP

        mail = EmailMessage(SMTP.clone(cte_type="7bit"))
        # The email package decodes anything shaped like an encoded word, which could hide a line break.
        mail["Subject"] = one_line(message.title).replace("=?", "= ?")
        mail["From"], mail["To"] = self._settings.sender, ", ".join(recipients)
        mail["Date"] = message.created_at
        mail["Message-ID"] = f"<{message.id}@{_mailbox(self._settings.sender).rpartition('@')[2]}>"
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content(message.text, cte="quoted-printable")
        if table := message.attachment or message.table:
            name = "daily-report.csv" if message.attachment else "agreement.csv"
            content = table.as_csv().encode("utf-8-sig")
            mail.add_attachment(content, "text", "csv", filename=name, params={"charset": "utf-8"})
        return mail

    def _transmit(self, mail: "EmailMessage", recipients: list[str]) -> Refusals:
        sender = _mailbox(self._settings.sender)
        with closing(self._connect()) as server:
            server.ehlo_or_helo_if_needed()
            if not "".join([sender, *recipients]).isascii() and not server.has_extn("smtputf8"):
                return dict.fromkeys(recipients, NEEDS_SMTPUTF8)
            self._sign_in(server, self._settings.username or sender)
            refused = server.send_message(mail, sender, recipients)
            with suppress(OSError):  # the message has been accepted, and must not be sent again
                server.quit()
        return refused

    def _sign_in(self, server: "SMTP", user: str) -> None:
        if self._tokens:
            credentials = b64encode(f"user={user}\1auth=Bearer {self._tokens.current()}\1\1".encode()).decode()
            try:
                # Gmail refuses a token with a challenge, and expects an empty answer.
                _authenticate(server, f"XOAUTH2 {credentials}", "")
            except OSError:
                self._tokens.forget()
                raise
        elif self._settings.password:
            password = self._settings.password.get_secret_value()
            if (user + password).isascii():
                server.login(user, password)
            elif "PLAIN" in server.esmtp_features.get("auth", "").upper().split():
                _authenticate(server, "PLAIN", f"\0{user}\0{password}")
            else:
                _authenticate(server, "LOGIN", user, password)

    def _connect(self) -> "SMTP":
        import smtplib

        settings = self._settings
        host, port = settings.host, settings.port or PORTS[settings.security]
        if settings.security == "none":
            return smtplib.SMTP(host, port, timeout=REPLY_SECONDS)
        verified = tls_context(settings.ca_file)  # without one, smtplib trusts any certificate
        if settings.security == "tls":
            return smtplib.SMTP_SSL(host, port, timeout=REPLY_SECONDS, context=verified)
        server = smtplib.SMTP(host, port, timeout=REPLY_SECONDS)
        try:
            server.starttls(context=verified)
        except OSError:
            server.close()
            raise
        return server


def _authenticate(server: "SMTP", mechanism: str, *answers: str) -> None:
    """Answer the server's challenges in UTF-8, as RFC 4616 has it. `SMTP.auth` can send only ASCII."""
    import smtplib

    code, words = server.docmd("AUTH", mechanism)
    for answer in answers:
        if code == 334:
            code, words = server.docmd(b64encode(answer.encode()).decode())
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, words)


def _reply(code: int, words: bytes | str) -> str:
    return f"SMTP {code} {words.decode(errors='replace') if isinstance(words, bytes) else words}"


def _refusal(refused: Refusals, reached: tuple[str, ...]) -> DeliveryError:
    reason = "; ".join(f"{recipient} was refused: {_reply(*reply)}" for recipient, reply in refused.items())
    return DeliveryError(reason, permanent=all(code >= 500 for code, _ in refused.values()), reached=reached)
