"""The options that say how a ratings file is laid out."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.settings import Settings

Reading = Callable[["Settings"], "Settings"]


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which is given `reading`: a function that lays them over its settings."""

    @wraps(command)
    def with_reading(**arguments: Any) -> None:
        command(reading=lambda settings: settings, **arguments)

    return with_reading
