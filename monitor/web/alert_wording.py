"""Puts alerts in the words that their detectors have declared."""

from collections.abc import Iterable
from math import exp

from monitor.detection.evidence import Detector
from monitor.loading.plugins import Plugins
from monitor.records.alerts import StoredAlert
from monitor.records.wording import Phrase, Wording
from monitor.web.wording import by_sign, group_name, number, points, words

ANY_FEEDBACK = "Your team lead has a point about your scoring to go through with you."
UNINSTALLED = Wording(unit="")
"""A store keeps the alerts of a detector that has been removed, and nothing then says what their sizes are in."""


class AlertWording:
    def __init__(self, plugins: Plugins) -> None:
        given = {name: plugin.implementation for name, plugin in plugins.of("detector").items()}
        self._detectors = {name: each if isinstance(each, Detector) else Detector(each) for name, each in given.items()}

    def of(self, alert: StoredAlert) -> Wording:
        detector = self._detectors.get(alert.key.detector)
        return detector.wording if detector else UNINSTALLED

    def headline(self, alert: StoredAlert) -> str:
        key = alert.key
        headline = _filled(self.of(alert).headline, alert) or words(key.detector)
        if key.group is not None and (group := group_name(key.attribute, key.group)) not in headline:
            headline = f"{headline}: {group}"
        return f"{headline}: {key.subject}" if key.subject else headline

    def feedback(self, alert: StoredAlert) -> str:
        return _filled(self.of(alert).feedback, alert) or ANY_FEEDBACK

    def size(self, alert: StoredAlert) -> tuple[str, str] | None:
        """Return an alert's size in its own unit, and the interval. It keeps its sign if no headline gives that."""
        if (size := alert.concern.size) is None:
            return None
        wording, ends = self.of(alert), (size.mean, size.lower, size.upper)
        if wording.size_is == "log_ratio":
            figures = [f"{exp(end):.1f}" for end in ends]
        else:
            if size.mean < 0 and wording.headline:
                ends = -size.mean, -size.upper, -size.lower
            figures = [f"{100 * end:.0f}" if wording.size_is == "share" else number(end) for end in ends]
        return f"{figures[0]} {wording.unit}".strip(), f"({figures[1]} to {figures[2]})"

    def topics(self, names: Iterable[str]) -> str:
        """Say what some detectors look for."""
        finds = {name: detector.finds for name, detector in self._detectors.items()}
        return ", ".join(finds.get(name) or name.replace("_", " ") for name in names)


def _filled(phrase: Phrase, alert: StoredAlert) -> str:
    """Return the phrase for an alert, or nothing if it needs a size that the alert lacks."""
    key, size = alert.key, alert.concern.size
    text = phrase if isinstance(phrase, str) else by_sign(phrase, size)
    if size:
        text = text.replace("{points}", points(size.mean))
    elif "{points}" in text:
        return ""
    return text.replace("{group}", "one group" if key.group is None else group_name(key.attribute, key.group))
