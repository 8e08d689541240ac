"""Listing the second reads that have been asked for."""

from typing import Any

from monitor.commands import operation
from monitor.context import Context
from monitor.storage.rereads import blind_requests


@operation
def rereads(context: Context, waiting_only: bool = False) -> dict[str, Any]:
    return {"rereads": blind_requests(context.store, waiting_only)}
