"""The dashboard, its JSON API and the reports. They show stored results, and never refit."""

from monitor.web.app import create_app

__all__ = ["create_app"]
