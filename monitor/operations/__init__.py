"""Everything that a command or the dashboard can ask of the store.

An operation takes a `Context` and keyword arguments that JSON can carry, and returns what JSON can carry.
`monitor.control.call` runs it here, or inside the service when that has the store open. There it has the
service's settings and working folder, and perhaps no right to read the caller's files.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

from monitor.errors import MonitorError
from monitor.plugin_loader import Plugins
from monitor.service.vitals import Vitals
from monitor.settings import Settings
from monitor.storage.store import Store


@dataclass(frozen=True)
class Context:
    settings: Settings
    plugins: Plugins
    store: Store
    vitals: Vitals | None = None
    """How the service's jobs are doing; None when no service is running."""


Operation = Callable[..., dict[str, Any]]
Function = TypeVar("Function", bound=Operation)
OPERATIONS: dict[str, Operation] = {}


def operation(function: Function) -> Function:
    """Let other processes call `function` through the service."""
    OPERATIONS[operation_name(function)] = function
    return function


def operation_name(function: Operation) -> str:
    return f"{function.__module__}:{function.__name__}"


def find_operation(name: str) -> Operation:
    module = name.partition(":")[0]
    if module.startswith(f"{__name__}."):
        with suppress(ModuleNotFoundError):
            import_module(module)
    if name not in OPERATIONS:
        raise MonitorError(f"The running service does not know {name}. After an upgrade, restart it.")
    return OPERATIONS[name]
