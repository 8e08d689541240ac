"""The dashboard, and who may use it."""

from typing import Annotated, Literal, Self
from urllib.parse import quote

from pydantic import AnyHttpUrl, Field, PositiveInt, SecretStr, StringConstraints, field_validator, model_validator

from monitor._util.connections import is_loopback
from monitor.settings.base import Section, table
from monitor.settings.intake import Texts
from monitor.settings.reports import DailyReportSettings
from monitor.settings.scorecard import ScorecardSettings

Role = Literal["director", "lead", "viewer"]
UserName = Annotated[str, StringConstraints(pattern=r"^[^:]+$")]
Password = Annotated[SecretStr, Field(min_length=12)]


class UserSettings(Section, coerce_numbers_to_str=True):
    password: Password | None = None
    """Someone without one can sign in only through the proxy."""
    role: Role = "viewer"
    teams: Texts = ()

    @model_validator(mode="before")
    @classmethod
    def _a_password_alone_is_a_director(cls, given: object) -> object:
        return {"password": given, "role": "director"} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _only_a_lead_has_teams(self) -> Self:
        if self.role == "lead" and not self.teams:
            raise ValueError('name the teams that this lead may see, such as teams = ["T1"]')
        if self.role != "lead" and self.teams:
            raise ValueError(f'a {self.role} sees every team. Set role = "lead", or leave out teams')
        return self


class ProxySettings(Section):
    secret: Password
    """The proxy sends this as X-Proxy-Secret. Without it, what a request says of its user or address is ignored."""
    user_header: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9-]+$")] | None = None
    """The header in which the proxy names the person whom it has signed in."""
    sign_out_url: AnyHttpUrl | None = None


class WebSettings(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8750, ge=0, le=65535)
    url: AnyHttpUrl | None = None
    """Where people reach the dashboard, when that is not `host` and `port`: a proxy, or the machine's name."""
    users: dict[UserName, UserSettings] = table()
    """With any, everyone must sign in."""
    proxy: ProxySettings | None = None
    session_hours: float = Field(default=12, gt=0, le=24 * 90)
    max_sign_in_attempts: PositiveInt = 5
    """Wrong passwords for one name from one address in five minutes."""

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

    @model_validator(mode="after")
    def _everyone_can_sign_in(self) -> Self:
        if self.proxy and self.proxy.user_header:
            if not self.users:
                raise ValueError("list under [web.users] the people whom the proxy signs in, each with their role")
        elif names := [name for name, user in self.users.items() if user.password is None]:
            raise ValueError(f"give {', '.join(names)} a password, or set user_header under [web.proxy]")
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
    daily_report: DailyReportSettings = table()
    scorecard: ScorecardSettings = table()
