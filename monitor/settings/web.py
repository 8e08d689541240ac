"""The dashboard."""

from pydantic import Field

from monitor.settings.base import Section, table


class WebSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(default=8750, ge=0, le=65535)

    def alert_url(self, alert_id: str) -> str:
        """Return the link to an alert's page."""
        return f"http://{self.host}:{self.port}/alerts/{alert_id}"


class WebSections(Section):
    web: WebSettings = table()
