"""Puts the real service through kills, outages, a full disk and broken plugins, and counts what was lost.

    python -m benchmarks.faults [--kills 50] [--seed 0]

Linux only: the full disk is a limit on the size of the service's files, set from outside while it runs.
"""

import argparse
import random
import resource
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np

from monitor.cli.demo.platform import as_table
from monitor.simulation.windows import Design, Fault, simulate
from monitor.storage import outbox
from monitor.storage.alerts import find_alerts
from monitor.storage.store import Store
from tests.support.receivers import SECRET_PATH, HttpReceiver, Reply, SmtpReceiver
from tests.support.service import Site

UNRULY_DETECTORS = """
import time
from monitor.api import DetectorSettings
from monitor.api import hookimpl

def raises(evidence, settings):
    raise RuntimeError("out of order")

def hangs(evidence, settings):
    time.sleep(86400)

@hookimpl
def register_detectors(register):
    for detector in (raises, hangs):
        register(detector.__name__, detector, DetectorSettings)
"""


@dataclass(frozen=True)
class Outcome:
    kills: int
    ratings_fed: int
    ratings_lost: int
    ratings_stored_twice: int
    alerts: int
    alerts_not_delivered: int
    """Counted once for each channel."""
    alerts_announced_twice: int
    """In messages with different ids, which a receiver could not tell for repeats."""
    messages: int
    messages_not_delivered: int
    messages_repeated: int
    """With the same id. A kill between sending and recording causes one for each channel at most."""
    secrets_leaked: int

    @property
    def is_sound(self) -> bool:
        lost = self.ratings_lost, self.alerts_not_delivered, self.messages_not_delivered
        doubled = self.ratings_stored_twice, self.alerts_announced_twice
        return not any((*lost, *doubled, self.secrets_leaked)) and self.messages_repeated <= 2 * self.kills


class Ordeal:
    """Each fault feeds ratings while it lasts, and waits for the service to show that it has met the fault."""

    def __init__(self, folder: Path, slack: HttpReceiver, smtp: SmtpReceiver, raters: int, seed: int) -> None:
        self.slack, self.smtp, self.random = slack, smtp, random.Random(seed)
        self.site = Site(
            folder,
            channels={"slack": {"kind": "slack", "webhook_url": slack.url}, "email": smtp.settings},
            health={"unreadable_seconds": 1},
        )
        # A third of the raters go wrong, one after another, so that there are alerts to lose all the way through.
        onsets = np.linspace(0, 0.75, raters // 3).tolist()
        faults = tuple(Fault("drf_severity" if n % 2 else "severity_drift", 1.2, at) for n, at in enumerate(onsets))
        self.ratings = as_table(simulate(Design(raters=raters, per_rater=200, faults=faults), seed).rows)
        self.fed = self.batch_size = self.kills = 0

    def run(self, faults: list[Callable[[], None]], report: Callable[[str], None]) -> None:
        self.feed(len(self.ratings) // 8)
        self.batch_size = (len(self.ratings) - self.fed) // len(faults)
        self.site.start()
        self.site.settle(self.fed)
        for fault in faults:
            start = time.monotonic()
            fault()
            report(f"{fault.__name__:<16} {time.monotonic() - start:5.1f} s, {self.fed:,} ratings fed")
        self.feed(len(self.ratings))
        self.site.settle(self.fed)
        self.site.stop()

    def feed(self, size: int | None = None) -> None:
        batch = self.ratings[self.fed : self.fed + (size or self.batch_size)]
        self.site.feed(batch)
        self.fed += len(batch)

    def kill(self) -> None:
        """Kill at a random moment of starting, taking in, refitting or sending, with ratings on their way."""
        site, moment = self.site, self.random.choice(["starting", "taking in", "refitting", "sending"])
        if moment == "starting":
            site.wait_until(lambda: site.get("/healthz"))
            site.stop()
            site.start()
        else:
            site.settle(self.fed)
        sent = len(self.slack.requests)
        if moment == "sending":  # Slack has the message, and is slow to say so
            self.slack.awake.clear()
        self.feed()
        if moment == "refitting":
            site.wait_until(lambda: site.metric("ratings") == self.fed)
        elif moment == "sending":
            site.wait_until(lambda: site.metric("ratings") == self.fed)
            site.wait_for_runs("cycle")
            site.wait_until(lambda: len(self.slack.requests) > sent or site.metric("refits_pending") == 0)
        time.sleep(self.random.uniform(0, 3 if moment == "starting" else 0.6))
        site.kill()
        self.kills += 1
        self.slack.awake.set()
        site.start()

    def channel_outage(self) -> None:
        """Both channels are down. A refused reload makes sure that there is something to send."""
        self.site.settle(self.fed)
        self.slack.reply = Reply(503, "down")
        self.smtp.stop()
        self.feed()
        self.site.reload("the settings were not reloaded", no_such_section={})
        self._wait_for_log("not delivered", "channel='slack'")
        self._wait_for_log("not delivered", "channel='email'")
        self.site.wait_until(lambda: self.site.metric("ratings") == self.fed)
        self.site.wait_for_runs("cycle")
        self.slack.script.append(Reply(429, "slow down", {"Retry-After": "1"}))
        self.slack.reply = Reply()
        self.smtp.start()
        self.site.reload("reloaded the settings", no_such_section=None)

    def full_disk(self) -> None:
        site = self.site
        site.settle(self.fed)
        self.feed()
        site.wait_until(lambda: site.metric("ratings") == self.fed)  # the cycle now has results to save
        resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        site.wait_until(lambda: site.get("/healthz").status_code == 503)
        site.wait_until(lambda: any(b"cannot be written" in request.body for request in self.slack.accepted))
        resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        site.wait_until(lambda: site.get("/healthz").status_code == 200)

    def open_source(self) -> None:
        with duckdb.connect(self.site.platform) as platform:
            self.feed()
            platform.execute("UPDATE ratings SET score = score")
            self.site.wait_until(lambda: self.site.metric("ratings") == self.fed)

    def replaced_source(self) -> None:
        """The file vanishes, and one with the same rows in another order takes its place."""
        site, aside = self.site, self.site.folder / "aside.duckdb"
        shutil.move(site.platform, aside)
        site.wait_until(lambda: site.metric("source_readable") == 0)
        with duckdb.connect(aside) as platform:
            platform.execute("CREATE OR REPLACE TABLE ratings AS FROM ratings ORDER BY rater_id DESC")
        shutil.copy(aside, aside.with_suffix(".new")).replace(site.platform)
        self.feed()

    def second_copy(self) -> None:
        self.site.wait_until(lambda: self.site.get("/healthz"))
        self.feed()
        assert "already running" in self.site.command("run", status=2).stderr

    def broken_plugins(self) -> None:
        self.site.settle(self.fed)
        self.site.add_plugin(UNRULY_DETECTORS)
        self.site.reload("reloaded the settings")
        self.feed()
        self._wait_for_log("alarm", "detector:raises")
        self._wait_for_log("alarm", "detector:hangs")
        self.site.reload("reloaded the settings", plugins=None)

    def _wait_for_log(self, *parts: str) -> None:
        self.site.wait_until(lambda: any(all(part in line for part in parts) for line in self.site.log.splitlines()))

    def outcome(self) -> Outcome:
        received = {
            "slack": [(each.headers["Idempotency-Key"], each.body.decode()) for each in self.slack.accepted],
            "email": [
                (each["Message-ID"].strip("<").partition("@")[0], each.get_body(["plain"]).get_content())
                for each in self.smtp.messages
            ],
        }
        arrivals = Counter(message_id for messages in received.values() for message_id, _ in messages)
        with Store(self.site.store) as store:
            lost, twice = self._compare_ratings(store)
            alerts = [alert for alert in find_alerts(store) if alert.level == "act" and not alert.concern.good_news]
            queued = outbox.deliveries(store, ["waiting", "sent", "failed"])
        announcements = {each.message.id for each in queued if each.message.event == "alert"}
        times_told = [
            len({message_id for message_id, text in messages if message_id in announcements and alert.id in text})
            for alert in alerts
            for messages in received.values()
        ]
        files = self.site.store, self.site.output
        return Outcome(
            kills=self.kills,
            ratings_fed=self.fed,
            ratings_lost=lost,
            ratings_stored_twice=twice,
            alerts=len(alerts),
            alerts_not_delivered=times_told.count(0),
            alerts_announced_twice=sum(times > 1 for times in times_told),
            messages=len(queued),
            messages_not_delivered=sum(each.message.id not in arrivals for each in queued),
            messages_repeated=arrivals.total() - len(arrivals),
            secrets_leaked=sum(file.read_bytes().count(SECRET_PATH.encode()) for file in files),
        )

    def _compare_ratings(self, store: Store) -> tuple[int, int]:
        cursor, columns = store.cursor(), "response_id, rater_id, domain, score"
        cursor.register("fed", self.ratings)
        lost = cursor.sql(f"SELECT {columns} FROM fed EXCEPT ALL SELECT {columns} FROM ratings")
        twice = cursor.sql(f"SELECT {columns} FROM rating_versions EXCEPT ALL SELECT {columns} FROM fed")
        return len(lost), len(twice)


def run_ordeal(
    folder: Path, kills: int, raters: int, seed: int, plugins: bool = True, report: Callable[[str], None] = print
) -> Outcome:
    with HttpReceiver() as slack, SmtpReceiver(folder) as smtp:
        ordeal = Ordeal(folder, slack, smtp, raters, seed)
        faults = [ordeal.kill] * kills + [ordeal.broken_plugins] * plugins
        faults += [ordeal.channel_outage, ordeal.full_disk, ordeal.open_source, ordeal.replaced_source]
        faults += [ordeal.second_copy]
        ordeal.random.shuffle(faults)
        try:
            ordeal.run(faults, report)
        finally:
            ordeal.site.kill()
        return ordeal.outcome()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--raters", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is kept with the service's log")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        outcome = run_ordeal(folder.resolve(), options.kills, options.raters, options.seed)
    for name, count in vars(outcome).items():
        print(f"{name.replace('_', ' '):<24}{count:>8,}")
    raise SystemExit(0 if outcome.is_sound else 1)


if __name__ == "__main__":
    main()
