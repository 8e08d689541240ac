"""What `check` looks at. It takes no ratings and leaves the store as it is."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import get_args

from monitor._util.logs import describe_error, keep_secret
from monitor._util.threads import TimedOut, call_with_timeout, in_thread
from monitor.context import Context
from monitor.delivery.sender import send_test_message
from monitor.errors import MonitorError
from monitor.intake.polling import Poller
from monitor.loading.plugins import Kind, Plugins
from monitor.settings import Settings
from monitor.storage.locks import try_lock
from monitor.storage.store import Store, latest_format, read_format


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def run_checks(settings: Settings, plugins: Plugins, send: bool) -> list[Check]:
    """A check that hangs is failed and left running, so end the process with `exit_now`."""
    keep_secret(settings)
    limit = settings.health.poll_timeout_seconds
    checks = [Check("settings", True, "They are valid."), _attempt("plugins", partial(_plugins, plugins), limit)]
    probes = {
        "store": partial(_store, settings),
        "source": partial(_source, settings, plugins),
        **{f"channel {name}": partial(_channel, settings, plugins, name, send) for name in settings.channels},
    }
    running = [in_thread(partial(_attempt, name, probe, limit)) for name, probe in probes.items()]
    checks += [each.result() for each in running]
    if not settings.channels:
        checks.append(Check("channels", True, "None is set, so alerts are shown but sent to nobody."))
    return checks


def _attempt(name: str, probe: Callable[[], str], seconds: float) -> Check:
    try:
        return Check(name, True, call_with_timeout(probe, seconds))
    except TimedOut:
        return Check(name, False, f"No answer in {seconds:g} seconds.")
    except (Exception, SystemExit) as error:
        return Check(name, False, describe_error(error))


def _plugins(plugins: Plugins) -> str:
    counts = ", ".join(f"{len(plugins.of(kind))} {kind}s" for kind in get_args(Kind))
    if plugins.failures:
        raise MonitorError("; ".join(map(str, plugins.failures)))
    return f"Loaded {counts}."


def _store(settings: Settings) -> str:
    path = settings.store.path
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise MonitorError(f"This user cannot write to {nearest}.")
    if nearest != path or not path.stat().st_size:
        return f"{path} will be created."
    with try_lock(path, "store") as held:
        if not held:
            return f"{path} is in use by rater-monitor."
        version = read_format(path)
    upgrade = f", and will be brought to {latest_format()}" if version < latest_format() else ""
    return f"{path} has format {version}{upgrade}."


def _source(settings: Settings, plugins: Plugins) -> str:
    with Store(None) as store:
        found = Poller(Context(settings, plugins, store)).check()
    return found or "None is set, so ratings come only from `ingest`."


def _channel(settings: Settings, plugins: Plugins, name: str, send: bool) -> str:
    if not send:
        return "Not tried. Add --send to send it a test message."
    if problem := send_test_message(settings, plugins, name):
        raise MonitorError(problem)
    return "It accepted a test message."
