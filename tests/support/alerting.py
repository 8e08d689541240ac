"""Drives the life cycle of alerts with made-up concerns, so that no model need be fitted."""

import textwrap
from datetime import UTC, datetime, timedelta

import numpy as np

from monitor.alerts import housekeeping, lifecycle
from monitor.commands import alerts as alert_operations
from monitor.context import Context
from monitor.loading.settings import check_settings
from monitor.ratings.rows import Rows
from monitor.records.concerns import Concern, ConcernKey, Conclusions, ProbationVerdict, Verdict
from monitor.records.results import Interval, PoolSummary, RaterSummary
from monitor.storage import fits, outbox, ratings
from monitor.storage.store import Store

CONSOLE = {"kind": "console"}
DETECTORS = """
    from monitor.api import hookimpl

    @hookimpl
    def register_detectors(register):
        for name in ("lapse", "slide", "bias"):
            register(name, lambda evidence, settings: None)
"""


def write_plugin(folder, name, source):
    (folder / "plugins").mkdir(exist_ok=True)
    (folder / "plugins" / f"{name}.py").write_text(textwrap.dedent(source))


def key(rater_id="R1", detector="lapse", pool="", group=None):
    """Without a rater, it is about the pool."""
    about, name = ("pool", pool) if rater_id is None else ("person", rater_id)
    return ConcernKey(about=about, name=name, detector=detector, attribute=group and "group", group=group)


def concern(rater_id="R1", detector="lapse", level="act", size=0.4, pool="", group=None, **fields):
    usual = {
        "key": key(rater_id, detector, pool, group),
        "pools": (pool,),
        "message": f"{rater_id} is off by {size} points.",
        "advice": "Talk to them.",
        "size": Interval(mean=size, lower=size - 0.2, upper=size + 0.2),
        "about_fairness": detector == "bias",
        "fit_id": "fit-1",
    }
    return Concern(level=level, **usual | fields)


def verdict(outcome, rater_id="R1", detector="lapse", group=None, **fields):
    fields = {"outcome": outcome, "message": outcome} | fields
    if outcome in ("resolved", "withdrawn"):
        return Verdict(**{"key": key(rater_id, detector, group=group)} | fields)
    return ProbationVerdict(rater_id=rater_id, **fields)


def add_pool(store, pool="", raters=8, domains=("",), scale=(1, 2, 3, 4)):
    summary = PoolSummary(
        pool=pool, raters=raters, responses=0, domains=domains, groups=(), scales=(scale,) * len(domains), notes=()
    )
    fits.Changes([{"pool": pool, "summary": summary.model_dump_json(), "refits": 0}]).save(store)


def add_raters(store, count, pool=""):
    """Let the store know of the raters R1, R2 and so on."""
    raters = (
        RaterSummary(pool=pool, rater_id=f"R{number + 1}", responses=0, compared=0, status="not enough evidence yet")
        for number in range(count)
    )
    rows = [
        {"pool": pool, "rater_id": each.rater_id, "summary": each.model_dump_json(), "state": ""} for each in raters
    ]
    fits.Changes(raters=rows).save(store)


def add_scores(store, scores, pool="", day="2027-03-01", independent=True):
    """Store (response, rater, score) triples. The rater E is the expert."""
    response, rater, score = zip(*scores, strict=True)

    def text(values):
        return np.array(np.broadcast_to(np.array(values, str), len(score)), object)

    rows = Rows.of(
        pool=text(pool),
        response_id=text(response),
        rater_id=text(rater),
        read_id=text(""),
        domain=text(""),
        score=np.array(score, float),
        team=text(""),
        rated_at=np.full(len(score), day, "datetime64[us]"),
        is_criterion=text(rater) == "E",
        is_independent=np.full(len(score), independent),
        arrival=np.arange(len(score)),
    )
    ratings.add_rows(store, rows)


class Office:
    """A store and its settings, with a clock that moves only when told."""

    def __init__(self, folder, store=None, **table):
        self.folder, self.store = folder, store or Store(None)
        self.now, self.ratings_seen = datetime.now(UTC), 0
        self._read = 0
        write_plugin(folder, "made_up_detectors", DETECTORS)
        self.configure(**table)

    def configure(self, **table):
        table = {"plugins": {"folder": "plugins"}, "channels": {"leads": CONSOLE}, "digest": {"enabled": False}} | table
        self.context = Context(*check_settings(table, self.folder), self.store)

    def report(self, *findings, rescore_lists=()):
        self.ratings_seen += 100
        kinds = ([each for each in findings if type(each) is kind] for kind in (Concern, Verdict, ProbationVerdict))
        conclusions = Conclusions(*kinds, dict(rescore_lists))
        lifecycle.record(self.context, conclusions, now=self.now, ratings_seen=self.ratings_seen)

    def wait(self, **time):
        self.now += timedelta(**time)
        housekeeping(self.context, self.now)

    def alerts(self, **options):
        return alert_operations.alerts(self.context, **options)["alerts"]

    def alert_id(self, rater_id="R1", detector="lapse"):
        return [entry["id"] for entry in self.alerts(rater_id=rater_id) if entry["detector"] == detector][-1]

    def deliveries(self):
        return outbox.deliveries(self.store, ("waiting", "sent", "failed", "superseded", "given_up"))

    def post(self):
        """Return the deliveries queued since the last look."""
        new = self.deliveries()[self._read :]
        self._read += len(new)
        return new

    def news(self):
        return [(delivery.channel, delivery.message.event) for delivery in self.post()]
