"""Who hears about an alert, and what follows from it."""

from monitor.settings.base import Section


class AlertingSections(Section):
    pass
