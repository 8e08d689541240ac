"""Sends plain-text email through an SMTP server."""

import re
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from monitor.api import DeliveryError, Message, Section, one_line
from rater_monitor_plugins.channels.transport import REPLY_SECONDS, CaFile

if TYPE_CHECKING:
    from email.message import EmailMessage
    from smtplib import SMTP

PORTS = {"starttls": 587, "tls": 465, "none": 25}
THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
MAILBOX = r"[^\s@<>,;]+@[^\s@<>,;]+"
Refusals = dict[str, tuple[int, bytes]]


def _checked_address(address: str) -> str:
    if not re.fullmatch(rf'{MAILBOX}|("[^"]*" *|[^"<>,;]*)<{MAILBOX}>', address.strip()) or not address.isprintable():
        raise ValueError("should be one address, such as leads@example.org or Team leads <leads@example.org>")
    return address.strip()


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
    ca_file: CaFile | None = None

    @model_validator(mode="after")
    def _can_sign_in_safely(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("give both username and password, or neither")
        if self.password and self.security == "none" and self.host not in THIS_MACHINE:
            raise ValueError('security = "none" would send the password unencrypted; use "starttls" or "tls"')
        return self


class Email:
    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings

    def send(self, message: Message) -> None:
        import smtplib

        recipients = [each for each in map(_mailbox, self._settings.recipients) if each not in message.reached]
        try:
            refused = self._transmit(self._compose(message), recipients) if recipients else {}
        except smtplib.SMTPRecipientsRefused as error:
            raise _refusal(error.recipients, reached=()) from None
        except smtplib.SMTPResponseException as error:
            raise DeliveryError(_reply(error.smtp_code, error.smtp_error), permanent=error.smtp_code >= 500) from None
        if refused:
            raise _refusal(refused, reached=tuple(each for each in recipients if each not in refused))

    def _compose(self, message: Message) -> "EmailMessage":
        from email.message import EmailMessage
        from email.policy import SMTP

        mail = EmailMessage(SMTP.clone(cte_type="7bit"))
        # The email package decodes anything shaped like an encoded word, which could hide a line break.
        mail["Subject"] = one_line(message.title).replace("=?", "= ?")
        mail["From"], mail["To"] = self._settings.sender, ", ".join(self._settings.recipients)
        mail["Date"] = message.created_at
        mail["Message-ID"] = f"<{message.id}@rater-monitor>"
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content(message.text, cte="quoted-printable")
        if message.table:
            table = message.table.as_csv().encode("utf-8-sig")
            mail.add_attachment(table, "text", "csv", filename="agreement.csv", params={"charset": "utf-8"})
        return mail

    def _transmit(self, mail: "EmailMessage", recipients: list[str]) -> Refusals:
        settings = self._settings
        with closing(self._connect()) as server:
            if settings.username and settings.password:
                server.login(settings.username, settings.password.get_secret_value())
            refused = server.send_message(mail, _mailbox(settings.sender), recipients)
            with suppress(OSError):  # the message has been accepted, and must not be sent again
                server.quit()
        return refused

    def _connect(self) -> "SMTP":
        import smtplib
        import ssl

        settings = self._settings
        host, port = settings.host, settings.port or PORTS[settings.security]
        if settings.security == "none":
            return smtplib.SMTP(host, port, timeout=REPLY_SECONDS)
        verified = ssl.create_default_context(cafile=settings.ca_file)  # without one, smtplib trusts any certificate
        if settings.security == "tls":
            return smtplib.SMTP_SSL(host, port, timeout=REPLY_SECONDS, context=verified)
        server = smtplib.SMTP(host, port, timeout=REPLY_SECONDS)
        try:
            server.starttls(context=verified)
        except OSError:
            server.close()
            raise
        return server


def _reply(code: int, words: bytes | str) -> str:
    return f"SMTP {code} {words.decode(errors='replace') if isinstance(words, bytes) else words}"


def _refusal(refused: Refusals, reached: tuple[str, ...]) -> DeliveryError:
    reason = "; ".join(f"{recipient} was refused: {_reply(*reply)}" for recipient, reply in refused.items())
    return DeliveryError(reason, permanent=all(code >= 500 for code, _ in refused.values()), reached=reached)
