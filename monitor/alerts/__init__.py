"""Everything between a concern and a person: alerts, holds, routes, the outbox and delivery."""

from monitor.alerts.timers import housekeeping

__all__ = ["housekeeping"]
