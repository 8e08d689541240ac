"""How ratings are read."""

from monitor.settings.base import Section, table


class ScaleSettings(Section):
    cut_score: float | None = None
    """The lowest passing score, as a mean over the domains."""


class GroupSettings(Section):
    reference: str | None = None


class IntakeSections(Section):
    scale: ScaleSettings = table()
    groups: GroupSettings = table()
