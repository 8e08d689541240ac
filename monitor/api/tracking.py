"""What the two monitored models use to be refitted one rater at a time. Importing this loads JAX."""

from monitor.live_fit.protocol import OwnReads, PoolFit, Tracker

__all__ = ["OwnReads", "PoolFit", "Tracker"]
