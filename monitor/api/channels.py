"""What a channel plugin is given and must provide."""

from monitor.records.messages import Channel, DeliveryError, Event, Message, Notice, Table, one_line

__all__ = ["Channel", "DeliveryError", "Event", "Message", "Notice", "Table", "one_line"]
