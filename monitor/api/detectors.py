"""What a detector plugin is given and must provide."""

from monitor.detection.evidence import Alert, Detector, Evidence, PoolDetector
from monitor.detection.sequential.findings import Finding
from monitor.detection.sequential.series import Events, Signal
from monitor.records.results import posterior_interval
from monitor.records.wording import Wording
from monitor.settings.detection import DetectorSettings

PoolEvidence = Evidence
"""What a `PoolDetector` is given."""

__all__ = [
    "Alert",
    "Detector",
    "DetectorSettings",
    "Events",
    "Evidence",
    "Finding",
    "PoolDetector",
    "PoolEvidence",
    "Signal",
    "Wording",
    "posterior_interval",
]
