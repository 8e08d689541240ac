"""The service: it takes the store, starts its jobs, and keeps going until it is asked to stop."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty
from typing import Self

import structlog

from monitor._util.logs import configure_logs, describe_error, keep_secret
from monitor.commands.control import PATIENCE_SECONDS, attempts, store_if_free
from monitor.context import Context
from monitor.errors import SettingsError, StoreBusyError
from monitor.loading.plugins import Plugins
from monitor.loading.settings import load_settings
from monitor.service import systemd
from monitor.service.commands import answering_commands
from monitor.service.signals import Signals
from monitor.service.work import Work
from monitor.settings import Settings
from monitor.storage.locks import run_folder, try_lock
from monitor.storage.store import Store

STOP_SECONDS = 7
"""How long a delivery or a command that is under way may delay a stop."""

log = structlog.get_logger()


class Service:
    """Use it in a `with` block, and end the process with `exit_now` afterwards: a fit may still be running."""

    def __init__(self, config: Path, signals: Signals, *, once: bool = False) -> None:
        self._config, self._signals, self._once = config, signals, once
        self._reloading = threading.Lock()
        self._kept_to_the_end, self._stopping = ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        configure_logs()
        settings, plugins = _load(self._config)
        _apply_to_logs(settings)
        store = self._kept_to_the_end.enter_context(_sole_use_of(settings.store.path))
        self.work = Work(Context(settings, plugins, store), once=self._once)
        self._stopping.enter_context(_own_temporary_folder(settings.store.path))
        self._stopping.callback(store.seal)
        self._stopping.enter_context(answering_commands(lambda: self.work.context, self.work.wake))
        self._stopping.callback(self.work.stop)
        self._signals.stop_in_order()
        if self._once:
            threading.Thread(target=self._run_once, name="once", daemon=True).start()
        else:
            self.work.start()
            systemd.notify("READY=1")
            log.info("started", store=str(settings.store.path))
        return self

    def __exit__(self, *_: object) -> None:
        closing = threading.Thread(target=self._stopping.close, name="stop", daemon=True)
        closing.start()
        closing.join(STOP_SECONDS)
        if not self._once:
            log.info("stopped")

    def wait(self, seconds: float | None = None) -> bool:
        """Attend to signals until none has come for this long, or for ever. Return whether a stop was asked for."""
        with suppress(Empty):
            while self._signals.requests.get(timeout=seconds) == "reload":
                threading.Thread(target=self._reload, name="reload", daemon=True).start()
            return True
        return False

    def _run_once(self) -> None:
        try:
            self.work.run_once()
        finally:
            self._signals.requests.put("stop")

    def _reload(self) -> None:
        with self._reloading:
            context = self.work.context
            try:
                settings, plugins = _load(self._config)
                _refuse_what_needs_a_restart(context.settings, settings)
                if broken := plugins.broken_since(context.plugins):
                    raise SettingsError(" ".join(f"{failure}." for failure in broken))
            except Exception as error:
                log.error("the settings were not reloaded; the old ones stay in force", error=describe_error(error))
                self.work.alarms.settings_problem = describe_error(error)
            else:
                _apply_to_logs(settings)
                self.work.alarms.settings_problem = None
                self.work.reconfigure(replace(context, settings=settings, plugins=plugins))
                log.info("reloaded the settings")


def _load(config: Path) -> tuple[Settings, Plugins]:
    settings, plugins = load_settings(config)
    keep_secret(settings)
    return settings, plugins


def _apply_to_logs(settings: Settings) -> None:
    configure_logs(settings.logs.level, settings.logs.format)


def _refuse_what_needs_a_restart(old: Settings, new: Settings) -> None:
    pairs = {
        "store.path": (old.store.path, new.store.path),
        "web.host": (old.web.host, new.web.host),
        "web.port": (old.web.port, new.web.port),
    }
    if changed := [key for key, (before, after) in pairs.items() if before != after]:
        raise SettingsError(f"A change to {' or '.join(changed)} takes a restart.")


@contextmanager
def _own_temporary_folder(store: Path) -> Iterator[None]:
    """Temporary files can hold ratings. Keep them beside the store, where those that a kill leaves are cleared away."""
    folder = run_folder(store) / "tmp"
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # on a full disk, the system's folder will do
        folder.mkdir()
        tempfile.tempdir = str(folder)
    yield
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _sole_use_of(path: Path) -> Iterator[Store]:
    """Refuse to run beside another service, but wait for a command that has the store for the moment."""
    with try_lock(path, "service") as alone:
        if not alone:
            raise StoreBusyError(f"Another copy of the service is already running on the store {path}.")
        for _ in attempts(path):
            with store_if_free(path) as store:
                if store:
                    yield store
                    return
    raise StoreBusyError(f"Another rater-monitor command has had the store {path} for {PATIENCE_SECONDS} seconds.")
