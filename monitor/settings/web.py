"""The dashboard."""

from ipaddress import ip_address
from typing import Annotated, Self
from urllib.parse import quote

from pydantic import AnyHttpUrl, Field, SecretStr, StringConstraints, field_validator, model_validator

from monitor.settings.base import Section, table

UserName = Annotated[str, StringConstraints(pattern=r"^[^:]+$")]
Password = Annotated[SecretStr, Field(min_length=12)]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class WebSettings(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8750, ge=0, le=65535)
    url: AnyHttpUrl | None = None
    """Where people reach the dashboard, when that is not `host` and `port`: a proxy, or the machine's name."""
    users: dict[UserName, Password] = table()
    """Each user's password. With any, everyone must sign in."""

    @field_validator("url")
    @classmethod
    def _is_a_whole_site(cls, url: AnyHttpUrl | None) -> AnyHttpUrl | None:
        if url and (url.path != "/" or url.query or url.fragment or url.username):
            raise ValueError("give only the scheme, host and port, such as https://raters.example.org")
        return url

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        if not self.users and not is_loopback(self.host):
            raise ValueError(
                f"host {self.host} would show raters' results to anyone on the network. "
                'Add a name = "password" line under [web.users], or listen on 127.0.0.1'
            )
        return self

    @property
    def address(self) -> str:
        """The first page's link, which ends in a slash."""
        if self.url:
            return str(self.url)
        host = "localhost" if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{self.port}/" if ":" in host else f"http://{host}:{self.port}/"

    def alert_url(self, alert_id: str) -> str:
        """Return the link to an alert's page."""
        return f"{self.address}alerts/{quote(alert_id, safe='')}"


class WebSections(Section):
    web: WebSettings = table()
