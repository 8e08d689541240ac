"""What a detector plugin is given and must provide."""

from monitor.detection.evidence.findings import Finding
from monitor.detection.evidence.pool import PoolDetector, PoolEvidence
from monitor.detection.evidence.rater import Alert, Evidence, posterior_interval
from monitor.detection.evidence.signals import Signal
from monitor.settings.detection import DetectorSettings

__all__ = [
    "Alert",
    "DetectorSettings",
    "Evidence",
    "Finding",
    "PoolDetector",
    "PoolEvidence",
    "Signal",
    "posterior_interval",
]
