"""Everything that a command or the dashboard can ask of the store.

An operation takes a `Context` and keyword arguments that JSON can carry, and returns what JSON can carry.
`monitor.control.call` runs it here, or inside the service when that has the store open.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from monitor.plugin_loader import Plugins
from monitor.settings import Settings
from monitor.storage.store import Store


@dataclass(frozen=True)
class Context:
    settings: Settings
    plugins: Plugins
    store: Store


Operation = Callable[..., dict[str, Any]]
Function = TypeVar("Function", bound=Operation)
OPERATIONS: dict[str, Operation] = {}


def operation(function: Function) -> Function:
    """Let other processes call `function` through the service."""
    OPERATIONS[function.__name__] = function
    return function
