"""Listing the second reads that have been asked for."""

from typing import Any

from monitor.commands import operation
from monitor.context import Context
from monitor.storage.rereads import all_rereads

FOR_THE_PLATFORM = {"response_id", "not_by", "requested_at", "state"}
"""A second reader must learn neither the first score nor the suspicion."""


@operation
def rereads(context: Context, waiting_only: bool = False) -> dict[str, Any]:
    found = (each for each in all_rereads(context.store) if each.state == "waiting" or not waiting_only)
    return {
        "rereads": [
            each.model_dump(mode="json", include=FOR_THE_PLATFORM) | {"pool": each.pool or None} for each in found
        ]
    }
