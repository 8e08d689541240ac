"""The hooks that a plugin implements. They register things, and do no work of their own."""

from typing import Any, Protocol

import pluggy
from pydantic import BaseModel

from monitor.settings.base import Section

PROJECT = "rater_monitor"
"""The name of the entry point group."""

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


class Register(Protocol):
    def __call__(self, name: str, implementation: Any, settings: type[BaseModel] = Section) -> None:
        """Make `implementation` available as `name`. `settings` checks its table in the settings file."""


@hookspec
def register_detectors(register: Register) -> None:
    """Register functions that take evidence and their settings, and return an alert or None."""


@hookspec
def register_channels(register: Register) -> None:
    """Register classes that are built from their settings and deliver messages."""


@hookspec
def register_sources(register: Register) -> None:
    """Register classes that are built from their settings and supply ratings."""


@hookspec
def register_models(register: Register) -> None:
    """Register models. Import JAX inside this hook, so that commands that need no model stay quick."""
