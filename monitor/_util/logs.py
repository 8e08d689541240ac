"""Logs go to standard error, one line an event, with every known secret masked."""

import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

import structlog
from pydantic import BaseModel, Secret, SecretStr
from structlog.typing import EventDict, Processor

from monitor.errors import MonitorError

MASK = "**********"
SHORTEST_SECRET = 4
"""Masking anything shorter would garble the logs, and so give it away."""

_secrets: frozenset[str] = frozenset()


def configure_logs(level: str = "warning", style: Literal["text", "json"] = "text") -> None:
    """Send our events at `level` or above, and other libraries' warnings, to standard error."""
    stamp: list[Processor] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso", utc=True)]
    # The default traceback shows local variables, which may hold secrets.
    text = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback, repr_native_str=True
    )
    render: list[Processor] = [
        structlog.processors.format_exc_info,
        _mask_event,
        structlog.processors.JSONRenderer() if style == "json" else text,
    ]
    structlog.configure(
        processors=[*stamp, *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StandardError(),
    )
    handler = logging.StreamHandler()
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *render], foreign_pre_chain=stamp))
    # Below this level, HTTP clients log each URL, and a webhook's URL is its password.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def keep_secret(settings: object) -> None:
    """From now on, mask the value of every secret field in these settings."""
    global _secrets
    found = [secret for secret in _find_secrets(settings) if len(secret) >= SHORTEST_SECRET]
    _secrets |= {spelling for secret in found for spelling in (secret, repr(secret)[1:-1])}


def mask(text: str) -> str:
    if not _secrets:
        return text
    return re.sub("|".join(map(re.escape, sorted(_secrets, key=len, reverse=True))), MASK, text)


def describe_error(error: BaseException) -> str:
    """Return an error as text that is safe to show, store and send."""
    return mask(str(error) if isinstance(error, MonitorError) else f"{type(error).__name__}: {error}")


class _StandardError:
    def msg(self, line: str) -> None:
        # A log on a full disk, or a closed pipe, must not stop the work that is being logged.
        with suppress(OSError):
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = msg


def _mask_event(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {key: value if isinstance(value, int | float | None) else mask(str(value)) for key, value in event.items()}


def _find_secrets(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr | Secret):
        secret = str(value.get_secret_value())
        yield secret
        if secret.startswith(("http://", "https://")) and len(path := urlsplit(secret).path) > 12:
            yield path  # errors often quote a URL's path alone
    elif isinstance(value, BaseModel) or is_dataclass(value):
        yield from _find_secrets(vars(value))
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _find_secrets(item)
