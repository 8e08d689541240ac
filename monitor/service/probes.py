"""/healthz and /metrics. Neither names a rater, and /metrics counts only the alerts that its user may see."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from flask import Blueprint, Response, g
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.registry import Collector

from monitor.context import Context
from monitor.delivery.alarms import active_alarms
from monitor.records.vitals import Vitals
from monitor.storage import outbox, ratings, results
from monitor.storage.service import load_feed


def probes(get_context: Callable[[], Context]) -> Blueprint:
    blueprint = Blueprint("probes", __name__)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Metrics(get_context))

    @blueprint.get("/healthz")
    def healthz() -> tuple[dict[str, object], int]:
        context = get_context()
        failing = list((context.vitals or Vitals()).faults(context.settings.health.stuck_seconds))
        return {"status": "failing" if failing else "ok", "failing_jobs": failing}, 503 if failing else 200

    @blueprint.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    return blueprint


@dataclass(eq=False)
class _Metrics(Collector):
    get_context: Callable[[], Context]

    def collect(self) -> Iterator[Metric]:
        context = self.get_context()
        store, vitals = context.store, context.vitals or Vitals()
        latest, refits = load_feed(store), results.refit_counts(store)
        active = Counter((alert.key.detector, alert.level) for alert in g.access.alerts if alert.is_active)
        holds = Counter((hold.state,) for hold in g.access.holds)
        deliveries = {(row["channel"], row["state"]): row["deliveries"] for row in outbox.delivery_counts(store)}

        yield _metric("ratings", "Ratings in the store.", {(): ratings.count(store)})
        yield _metric("alerts", "Alerts that stand.", active, "detector", "level")
        yield _metric("holds", "Holds that have not been released.", holds, "state")
        yield _metric("deliveries", "Messages in the outbox, past and present.", deliveries, "channel", "state")
        yield _metric("troubles", "The monitor's own alarms that stand.", {(): len(active_alarms(store))})
        yield _metric("refits_total", "Refits.", {(of,): refits[of] for of in ("rater", "pool")}, "of")
        yield _metric("refits_pending", "Whether refits are still to be done.", {(): vitals.refits_pending})
        yield _metric("source_readable", "Whether the latest poll read the source.", {(): not latest.problem})
        for name, meaning, at in (
            ("last_poll", "When the source was last polled.", latest.last_poll_at),
            ("last_rows", "When the source last brought ratings.", latest.last_rows_at),
        ):
            yield _metric(f"{name}_timestamp_seconds", meaning, {(): at.timestamp()} if at else {})
        for name, meaning, field in (
            ("job_runs_total", "Runs of each job.", "runs"),
            ("job_failures_total", "Runs that failed.", "failures"),
            ("job_seconds_total", "Time spent in runs that have ended.", "seconds"),
            ("job_busy_seconds", "How long the present run has taken.", "busy_seconds"),
        ):
            # Prometheus keeps the label `job` for itself.
            yield _metric(name, meaning, {(task,): getattr(job, field) for task, job in vitals.jobs.items()}, "task")


def _metric(name: str, meaning: str, samples: Mapping[Any, float], *labels: str) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"rater_monitor_{name}", meaning, labels=labels)
    for values, value in samples.items():
        family.add_metric(values, float(value))
    return family
