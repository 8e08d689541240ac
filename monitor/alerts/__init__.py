"""Everything between a concern and a person: alerts, holds, probation, the audit trail and the digest."""

from monitor.alerts.timers import housekeeping

__all__ = ["housekeeping"]
