"""Takes messages to channels: routes, the outbox and retries. The monitor's own alarms go the same way."""
