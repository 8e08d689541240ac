"""Everything that a command or the dashboard can ask of the store.

An operation takes a `Context` and keyword arguments that JSON can carry, and returns what JSON can carry.
`monitor.commands.control.call` runs it here, or inside the service when that has the store open. There it has the
service's settings and working folder, and perhaps no right to read the caller's files.
"""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar

from monitor.errors import MonitorError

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
    if module.startswith("monitor."):
        with suppress(ModuleNotFoundError):
            import_module(module)
    if name not in OPERATIONS:
        raise MonitorError(f"The running service does not know {name}. After an upgrade, restart it.")
    return OPERATIONS[name]
