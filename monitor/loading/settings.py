"""Reads the settings file, and reports everything wrong with it at once."""

import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from monitor.errors import SettingsError
from monitor.loading.plugins import Kind, Plugins
from monitor.loading.toml_file import read_table
from monitor.settings import PluginChoice, PluginSettings, Settings

Checked = TypeVar("Checked", bound=BaseModel)
VARIABLE = re.compile(r"\$\{(\w+)\}")


def load_settings(path: Path | None) -> tuple[Settings, Plugins]:
    """Return the settings in a TOML file, or the defaults, with the plugins that they make available."""
    if path is None:
        return Settings(), Plugins()
    return check_settings(read_table(path), path.resolve().parent, origin=str(path))


def load_plugins(path: Path | None) -> Plugins:
    """Return the plugins that a settings file makes available, whatever else is wrong with it."""
    if path is None:
        return Plugins()
    return check_settings({"plugins": read_table(path).get("plugins", {})}, path.resolve().parent, str(path))[1]


def with_changes(settings: Settings, changes: Mapping[str, Mapping[str, Any]], origin: str) -> Settings:
    """Return the settings with some keys of some sections replaced."""
    checker, sections = _Checker(Path.cwd()), {}
    for name, keys in changes.items():
        section = getattr(settings, name)
        sections[name] = checker.check(type(section), section.model_dump() | dict(keys), (name,))
    if checker.problems:
        raise checker.error(origin)
    return settings.model_copy(update=sections)


def check_settings(table: dict[str, Any], folder: Path, origin: str = "The settings") -> tuple[Settings, Plugins]:
    """Check settings given as a table, in which relative paths start at `folder`."""
    checker = _Checker(folder)
    table = checker.expand(table, ())
    chosen = checker.check(PluginSettings, table.get("plugins", {}), ("plugins",))
    plugins = Plugins(chosen.folder if chosen else None)

    if "source" in table:
        table["source"] = checker.choose(plugins, "source", table["source"], ("source",))
    channels = {
        name: checker.choose(plugins, "channel", keys, ("channels", name))
        for name, keys in checker.subtables(table, "channels").items()
    }
    # A faulty channel keeps its name, so that a route to it is not reported as a second fault.
    table["channels"] = {name: choice or PluginChoice("", PluginSettings()) for name, choice in channels.items()}
    detectors = {
        name: checker.configure(plugins, "detector", name, keys, ("detectors", name))
        for name, keys in checker.subtables(table, "detectors").items()
    }
    table["detectors"] = {name: checked for name, checked in detectors.items() if checked is not None}

    settings = checker.check(Settings, table, (), plugins)
    if settings is None or checker.problems:
        raise checker.error(origin)
    return settings, plugins


class _Checker:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problems: list[str] = []

    def report(self, key: tuple[str | int, ...], problem: str) -> None:
        self.problems.append(f"{'.'.join(map(str, key))}: {problem}" if key else problem)

    def error(self, origin: str) -> SettingsError:
        return SettingsError("\n  ".join([f"{origin} cannot be used:", *dict.fromkeys(self.problems)]))

    def expand(self, value: Any, key: tuple[str | int, ...]) -> Any:
        """Replace each `${NAME}` in a string by that environment variable."""
        if isinstance(value, dict):
            return {name: self.expand(item, (*key, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*key, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        for name in VARIABLE.findall(value):
            if name not in os.environ:
                self.report(key, f"the environment variable {name} is not set")
        return VARIABLE.sub(lambda match: os.environ.get(match[1], match[0]), value)

    def check(
        self, model: type[Checked], keys: Any, key: tuple[str, ...], plugins: Plugins | None = None
    ) -> Checked | None:
        try:
            return model.model_validate(keys, extra="forbid", context={"folder": self.folder, "plugins": plugins})
        except ValidationError as error:
            for problem in error.errors():
                unknown = problem["type"] == "extra_forbidden"
                message = _unknown(model, problem["loc"]) if unknown else problem["msg"].removeprefix("Value error, ")
                self.report((*key, *problem["loc"]), message)
            return None

    def subtables(self, table: dict[str, Any], name: str) -> dict[str, Any]:
        tables = table.get(name, {})
        if isinstance(tables, dict):
            return tables
        self.report((name,), f"should hold tables, such as [{name}.NAME]")
        return {}

    def choose(self, plugins: Plugins, kind: Kind, keys: Any, key: tuple[str, ...]) -> PluginChoice | None:
        if not isinstance(keys, dict) or not isinstance(keys.get("kind"), str):
            self.report((*key, "kind"), f"name one of: {', '.join(plugins.of(kind))}")
            return None
        rest = {name: value for name, value in keys.items() if name != "kind"}
        checked = self.configure(plugins, kind, keys["kind"], rest, key)
        return None if checked is None else PluginChoice(keys["kind"], checked)

    def configure(self, plugins: Plugins, kind: Kind, name: str, keys: Any, key: tuple[str, ...]) -> BaseModel | None:
        if name not in plugins.of(kind):
            failed = "".join(f"; {each.origin.name} failed to load ({each.error})" for each in plugins.failures)
            self.report(key, f"there is no {kind} called {name!r}; installed: {', '.join(plugins.of(kind))}{failed}")
            return None
        return self.check(plugins.of(kind)[name].settings, keys, key)


def _unknown(model: type[BaseModel], key: tuple[str | int, ...]) -> str:
    """Say that a key is unknown, and name the one that was probably meant."""
    for name in key[:-1]:
        inner = model.model_fields[name].annotation if name in model.model_fields else None
        if not (isinstance(inner, type) and issubclass(inner, BaseModel)):
            return "unknown key"
        model = inner
    meant = get_close_matches(str(key[-1]).lower(), model.model_fields, n=1)
    return f"unknown key; did you mean {meant[0]}?" if meant else "unknown key"
