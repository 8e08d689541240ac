"""What a source plugin is given and must provide."""

from monitor.errors import IntakeError
from monitor.records.batches import Batch, DatabaseTable, Holds, RemoteTable, Source, SourceLockedError

__all__ = ["Batch", "DatabaseTable", "Holds", "IntakeError", "RemoteTable", "Source", "SourceLockedError"]
