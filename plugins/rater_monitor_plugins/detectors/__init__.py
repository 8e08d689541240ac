"""The built-in detectors."""

from monitor.api import PoolDetector, Register, hookimpl
from rater_monitor_plugins.detectors import criterion, discrimination, drf, drift, pool, standing


@hookimpl
def register_detectors(register: Register) -> None:
    register("drf_severity", drf.drf_severity, drf.Settings)
    register("drf_centrality", drf.drf_centrality, drf.CentralitySettings)
    register("severity_drift", drift.severity_drift, drift.SeveritySettings)
    register("centrality_drift", drift.centrality_drift, drift.CentralitySettings)
    register("discrimination_drop", discrimination.discrimination_drop, discrimination.DropSettings)
    register("discrimination_gain", discrimination.discrimination_gain, discrimination.GainSettings)
    register("severity", standing.severity, standing.Settings)
    register("centrality", standing.centrality, standing.Settings)
    register("low_discrimination", standing.low_discrimination, standing.Settings)
    register("criterion_discrepancy", criterion.criterion_discrepancy, criterion.Settings)
    register("pool_drift", PoolDetector(pool.pool_drift), pool.Settings)
    register("suspect_check_paper", PoolDetector(pool.suspect_check_paper), pool.KeySettings)
