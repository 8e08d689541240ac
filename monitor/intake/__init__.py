"""Reads ratings as scoring platforms export them.

formats (a table) -> layout and entries (one entry a score) -> checking (accepted and rejected rows), and from there
into memory (reading) or the store (taking, polling).
"""

from monitor.intake.reading import Reading, read_ratings

__all__ = ["Reading", "read_ratings"]
