"""Finds plugins in installed packages and in a folder. One that fails takes no other with it."""

import importlib.util
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, get_args

import pluggy
import structlog
from pydantic import BaseModel

from monitor.loading import hooks
from monitor.settings.base import Section

Kind = Literal["model", "detector", "channel", "source"]
KINDS: tuple[Kind, ...] = get_args(Kind)
HOOKS = tuple(f"register_{kind}s" for kind in KINDS)

log = structlog.get_logger()


@dataclass(frozen=True)
class Origin:
    """The package or file that a plugin came from."""

    name: str
    version: str | None = None


@dataclass(frozen=True)
class Plugin:
    name: str
    implementation: Any
    settings: type[BaseModel]
    origin: Origin


@dataclass(frozen=True)
class Failure:
    name: str
    kind: Kind | None
    origin: Origin
    error: str

    def __str__(self) -> str:
        return f"The plugin {self.name} ({self.origin.name}) failed to load: {self.error}"


class Plugins:
    """Every available plugin. A kind's hook is called the first time that kind is asked for."""

    def __init__(self, folder: Path | None = None) -> None:
        self.failures: list[Failure] = []
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        self._modules: dict[str, tuple[str, Origin]] = {}
        self._registered: dict[Kind, dict[str, Plugin]] = {}
        self._lock = threading.Lock()
        # Built-ins come first, so that a clash of names is the newcomer's failure.
        points = sorted(
            entry_points(group=hooks.PROJECT), key=lambda p: not p.module.startswith("rater_monitor_plugins")
        )
        for point in points:
            origin = Origin(point.dist.name, point.dist.version) if point.dist else Origin(point.module)
            self._load(point.name, origin, point.load)
        if folder and not folder.is_dir():
            self._fail(Failure(folder.name, None, Origin(str(folder)), "this folder does not exist"))
        for file in sorted(folder.glob("[!._]*.py")) if folder else ():
            self._load(file.stem, Origin(str(file)), partial(_import_file, file))

    def of(self, kind: Kind) -> dict[str, Plugin]:
        """Return the plugins of one kind, by name."""
        if kind not in self._registered:
            with self._lock:
                if kind not in self._registered:
                    self._registered[kind] = self._gather(kind)
        return self._registered[kind]

    def failures_in_service(self) -> list[Failure]:
        """Return the failures that bear on monitoring. Models are left out, since loading them imports JAX."""
        for kind in KINDS:
            if kind != "model":
                self.of(kind)
        return [failure for failure in self.failures if failure.kind != "model"]

    def broken_since(self, earlier: "Plugins") -> list[Failure]:
        """Return the failures of the modules that loaded earlier."""
        failed = {(each.name, each.origin.name) for each in earlier.failures_in_service()}
        worked = {(name, origin.name) for name, origin in earlier._modules.values()} - failed
        return [each for each in self.failures_in_service() if (each.name, each.origin.name) in worked]

    def add(self, kind: Kind, name: str, implementation: Any, settings: type[BaseModel] = Section) -> None:
        """Add a plugin that is not installed, in place of any with the same name."""
        self.of(kind)[name] = Plugin(name, implementation, settings, Origin("added in Python"))

    def _fail(self, failure: Failure) -> None:
        log.warning("a plugin failed to load", plugin=failure.name, origin=failure.origin.name, error=failure.error)
        self.failures.append(failure)

    def _gather(self, kind: Kind) -> dict[str, Plugin]:
        found: dict[str, Plugin] = {}
        for hook in getattr(self._manager.hook, f"register_{kind}s").get_hookimpls():
            name, origin = self._modules[hook.plugin_name]
            try:
                hook.function(partial(_register, found, origin))
            except (Exception, SystemExit) as error:
                self._fail(Failure(name, kind, origin, _describe(error, origin)))
        return found

    def _load(self, name: str, origin: Origin, load: Callable[[], object]) -> None:
        key = f"{origin.name}:{name}"
        self._modules[key] = name, origin
        try:
            module = load()
            self._manager.register(module, key)
            _check_hooks({hook.name for hook in self._manager.get_hookcallers(module) or ()})
        except (Exception, SystemExit) as error:
            self._fail(Failure(name, None, origin, _describe(error, origin)))


def _check_hooks(implemented: set[str]) -> None:
    """A forgotten decorator or a misspelt hook would leave a detector silently idle."""
    if unknown := implemented.difference(HOOKS):
        raise ValueError(f"{', '.join(sorted(unknown))} is not one of the hooks: {', '.join(HOOKS)}")
    if not implemented:
        raise ValueError(f"no function is marked @hookimpl; the hooks are {', '.join(HOOKS)}")


def _register(
    found: dict[str, Plugin], origin: Origin, name: str, implementation: Any, settings: type[BaseModel] = Section
) -> None:
    if not isinstance(name, str) or not name:
        raise TypeError("register takes a name first, and then what it names")
    if not (isinstance(settings, type) and issubclass(settings, BaseModel)):
        raise TypeError(f"the settings of {name!r} must be a pydantic model class")
    if name in found:
        raise ValueError(f"the name {name!r} is already taken by {found[name].origin.name}")
    found[name] = Plugin(name, implementation, settings, origin)


def _import_file(file: Path) -> object:
    spec = importlib.util.spec_from_file_location(f"rater_monitor_file_{file.stem}", file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python module")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(error: BaseException, origin: Origin) -> str:
    """Name the error and, for a plugin that is one file, the line in it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == origin.name]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
