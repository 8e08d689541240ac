"""The running service: its jobs, its own health, and what it listens on."""
