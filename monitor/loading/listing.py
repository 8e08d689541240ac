"""Describes the plugins that are available. It gives their settings' defaults, and never a configured value."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from monitor.loading.plugins import KINDS, Kind, Plugins
from monitor.records.results import Record


class Setting(Record):
    name: str
    required: bool
    default: Any = None

    def __str__(self) -> str:
        if self.required:
            return f"{self.name}*"
        return self.name if self.default is None else f"{self.name}={to_json(self.default).decode()}"


class Listed(Record):
    name: str
    kind: Kind | None
    """None for a module that failed before it could register anything."""
    origin: str
    version: str | None
    settings: tuple[Setting, ...] = ()
    error: str | None = None


def list_plugins(plugins: Plugins) -> list[Listed]:
    """Return the working plugins by kind, and then the failures."""
    working = [
        Listed(
            name=plugin.name,
            kind=kind,
            origin=plugin.origin.name,
            version=plugin.origin.version,
            settings=tuple(_settings(plugin.settings)),
        )
        for kind in KINDS
        for plugin in plugins.of(kind).values()
    ]
    return working + [
        Listed(name=each.name, kind=each.kind, origin=each.origin.name, version=each.origin.version, error=each.error)
        for each in plugins.failures
    ]


def _settings(model: type[BaseModel]) -> Iterator[Setting]:
    for name, field in model.model_fields.items():
        is_plain = not field.is_required() and field.default_factory is None
        default = to_jsonable_python(field.default, fallback=str) if is_plain else None
        yield Setting(name=field.alias or name, required=field.is_required(), default=default)
