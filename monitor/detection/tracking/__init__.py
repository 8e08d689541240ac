"""Keeps the monitored models up to date: the pool as it grows, and each rater as they score."""
