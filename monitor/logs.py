"""Logs go to standard error."""

import sys

import structlog


def configure_logs() -> None:
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
