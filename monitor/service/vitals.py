"""How the service's jobs are doing. This is kept in memory, so it is known even when the store cannot be written."""

import time
from dataclasses import dataclass, field


@dataclass
class JobVitals:
    runs: int = 0
    failures: int = 0
    seconds: float = 0.0
    """Spent in all runs so far."""
    error: str | None = None
    """Why the latest run failed, if it did."""
    busy_since: float | None = None
    """On the monotonic clock."""

    @property
    def busy_seconds(self) -> float:
        since = self.busy_since
        return 0.0 if since is None else time.monotonic() - since


@dataclass
class Vitals:
    jobs: dict[str, JobVitals] = field(default_factory=dict)
