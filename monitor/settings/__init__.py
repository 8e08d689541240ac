"""The settings, checked. `monitor.loading.settings` reads them from a file."""

from dataclasses import dataclass

from pydantic import BaseModel, InstanceOf

from monitor.settings.alerting import AlertingSections
from monitor.settings.base import LocalPath, Section, table
from monitor.settings.detection import DetectionSections
from monitor.settings.intake import IntakeSections
from monitor.settings.service import ServiceSections
from monitor.settings.web import WebSections


@dataclass(frozen=True)
class PluginChoice:
    """A table that names a plugin with `kind`; its other keys are checked by that plugin's own model."""

    kind: str
    settings: BaseModel


class PluginSettings(Section):
    folder: LocalPath | None = None
    """Each Python file here is loaded as a plugin."""


class Settings(ServiceSections, IntakeSections, DetectionSections, AlertingSections, WebSections):
    plugins: PluginSettings = table()
    source: InstanceOf[PluginChoice] | None = None
    channels: dict[str, InstanceOf[PluginChoice]] = table()
    detectors: dict[str, InstanceOf[BaseModel]] = table()
    """The settings of each detector that has a table of its own."""

    @property
    def has_cut_score(self) -> bool:
        cuts = (each.cut_score for each in (self.scale, *self.scale.pools.values()))
        return any(cut is not None for cut in (self.rescoring.total_cut_score, *cuts))
