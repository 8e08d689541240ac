"""The built-in detectors."""

from monitor.api import Register, hookimpl
from rater_monitor_plugins.detectors import conduct, criterion, discrimination, drf, drift, pool, standing, team


@hookimpl
def register_detectors(register: Register) -> None:
    for module in (drf, drift, discrimination, standing, criterion, conduct, team, pool):
        for detector, settings in module.DETECTORS:
            register(detector.function.__name__, detector, settings)
