"""What a channel plugin is given and must provide."""

from monitor._util.connections import http_client, is_loopback, tls_context
from monitor.records.messages import Channel, DeliveryError, Event, Message, Notice, Table, one_line

__all__ = [
    "Channel", "DeliveryError", "Event", "Message", "Notice", "Table",
    "http_client", "is_loopback", "one_line", "tls_context",
]  # fmt: skip
