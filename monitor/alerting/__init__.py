"""Everything between a concern and a person: alerts, holds, routes, the outbox and delivery."""

from monitor.alerting.timers import housekeeping

__all__ = ["housekeeping"]
