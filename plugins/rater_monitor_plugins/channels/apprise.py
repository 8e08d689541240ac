"""Reaches Microsoft Teams, Google Chat, Discord and many other services through Apprise."""

import re
from importlib.util import find_spec
from typing import Any

from pydantic import SecretStr, field_validator

from monitor.api import DeliveryError, Message, Section
from rater_monitor_plugins.channels.transport import REPLY_SECONDS, CaFile

MENTION = re.compile(r"(?<=@)(?=\S)|(?<=<)(?=[A-Za-z!@#/])")
"""Where chat services' mentions can be broken: @everyone, <@123>, <!channel>, <at>name</at> and <users/all>."""


class AppriseSettings(Section):
    url: SecretStr
    ca_file: CaFile | None = None

    @field_validator("url")
    @classmethod
    def _names_a_service(cls, url: SecretStr) -> SecretStr:
        if find_spec("apprise") is None:
            raise ValueError("this channel needs Apprise. Install it with: pip install 'rater-monitor[apprise]'")
        if _service(url) is None:
            raise ValueError("Apprise knows no service with such an address")
        return url


class Apprise:
    seconds_between = 1.0
    max_notices = 10
    max_characters = 3000

    def __init__(self, settings: AppriseSettings) -> None:
        import ssl

        import apprise

        service, system = _service(settings.url), ssl.get_default_verify_paths()
        if service.verify_certificate:  # Apprise hands this to Requests, which has a list of authorities of its own
            service.verify_certificate = str(settings.ca_file or system.cafile or system.capath or "") or True
        service.socket_read_timeout = REPLY_SECONDS
        service.overflow_mode = apprise.OverflowMode.SPLIT  # or a service would refuse or cut a long message
        self._apprise = apprise.Apprise(service)

    def send(self, message: Message) -> None:
        title, body = (MENTION.sub("\N{ZERO WIDTH SPACE}", text) for text in (message.title, message.text))
        # Declared as plain text, it is escaped for the services that take Markdown or HTML.
        with self._apprise.notify(body, title, body_format="text") as result:
            if not result:
                raise DeliveryError(" ".join(entry.message for entry in result.logs()) or result.status.name)


def _service(url: SecretStr) -> Any:
    import logging

    import apprise

    logging.getLogger("apprise").propagate = False  # its log can quote parts of the address, which is a secret
    asset = apprise.AppriseAsset(app_id="rater-monitor", image_url_mask="", async_mode=False, service_timeout=0)
    return apprise.Apprise.instantiate(url.get_secret_value(), asset)
