"""Runs an operation on the store, whether or not the service has it open."""

from typing import Any

from monitor.operations import Context, Operation
from monitor.plugin_loader import Plugins
from monitor.settings import Settings
from monitor.storage.store import Store


def call(settings: Settings, plugins: Plugins, operation: Operation, /, **arguments: Any) -> dict[str, Any]:
    with Store(settings.store.path) as store:
        return operation(Context(settings, plugins, store), **arguments)
